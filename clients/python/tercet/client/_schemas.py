"""Python functions and types as JSON Schema."""

import inspect
import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from tercet.v1.common_pb2 import Tool

# A function, a Tool, or OpenAI's description of one, with or without its "function" wrapper.
ToolLike = Callable[..., Any] | Tool | Mapping[str, Any]
_TOOL_FIELDS = {"name": str, "description": str, "parameters": dict, "strict": bool, "type": str}


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@lru_cache(maxsize=256)
def adapter(type_or_function: Any) -> TypeAdapter[Any]:
    """Validates a type's values, or validates a function's arguments and then calls it."""
    return TypeAdapter(type_or_function)


class _WithoutFieldTitles(GenerateJsonSchema):
    """A title only repeats its field's name, and the model would read it in every prompt."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


@lru_cache(maxsize=256)
def schema_json(type_or_function: Any) -> str:
    schema = adapter(type_or_function).json_schema(schema_generator=_WithoutFieldTitles)
    # Pydantic drops unknown keys, so a model that may write them only wastes tokens.
    for definition in (schema, *schema.get("$defs", {}).values()):
        if "properties" in definition:
            definition.setdefault("additionalProperties", False)
    return to_json(schema)


def to_tool(tool: ToolLike) -> Tool:
    """Describe a tool as the gateway takes it.

    Raises:
        TypeError: It is none of the forms of a tool.
    """
    if isinstance(tool, Tool):
        return tool
    if callable(tool):
        description = inspect.getdoc(tool)
        return Tool(name=tool.__name__, description=description, parameters_json=schema_json(tool))

    fields = tool.get("function", tool) if isinstance(tool, Mapping) else None
    if not isinstance(fields, Mapping) or not fields.get("name"):
        raise TypeError('A tool needs a "name", and may have a "description" and "parameters".')
    for key, value in fields.items():
        if key not in _TOOL_FIELDS:
            raise TypeError(f"A tool has no {key!r}. It can have: {', '.join(_TOOL_FIELDS)}.")
        if value is not None and not isinstance(value, _TOOL_FIELDS[key]):
            raise TypeError(f"A tool's {key!r} must be a {_TOOL_FIELDS[key].__name__}.")
    parameters = fields.get("parameters")
    return Tool(
        name=fields["name"],
        description=fields.get("description"),
        parameters_json="" if parameters is None else to_json(parameters),
        strict=bool(fields.get("strict")),
    )
