"""Checks the tools that a caller offers."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from tercet.errors import InvalidInputError, check_limit
from tercet.limits import MAX_TOOLS
from tercet.parser.description import Envelope, Format
from tercet.parser.events import Schema
from tercet.parser.markers import NAME_CHARACTER

MAX_NAME_CHARACTERS = 256


def check_names(names: Sequence[str], format: Format | None = None) -> None:
    """Refuse names that are missing or repeated, or that `format` has no way to write."""
    check_limit("tools", len(names), MAX_TOOLS, field="tools")
    if len(set(names)) < len(names) or "" in names:
        raise InvalidInputError("Each tool needs a name of its own.", field="tools")
    is_bare = format and format.calls and not isinstance(format.calls[0].body, Envelope)
    for name in names:
        check_limit("characters in a tool's name", len(name), MAX_NAME_CHARACTERS, field="tools")
        if is_bare and not re.fullmatch(NAME_CHARACTER + "+", name):
            raise InvalidInputError(
                f"This model cannot write the tool name {name!r}. Use letters, digits and _-.:/",
                field="tools",
            )


def tool_schemas(names: Sequence[str], schemas: Iterable[Any]) -> dict[str, Schema]:
    """Each tool's schema by its name. The schemas are not read unless the names are in order."""
    check_names(names)
    tools = dict(zip(names, schemas, strict=True))
    for name, schema in tools.items():
        if not isinstance(schema, dict):
            raise InvalidInputError(
                f"The parameters of tool {name!r} must be a JSON object.", field="tools"
            )
    return tools
