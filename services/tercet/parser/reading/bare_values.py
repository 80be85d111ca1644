"""Gives a JSON type to values that were written as bare text, from the tool's schema."""

import ast
import json
import warnings
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from tercet.errors import InvalidInputError
from tercet.json_text import load_json
from tercet.parser.description import JSON_TYPES
from tercet.parser.events import Schema
from tercet.parser.reading.source import MalformedError

quote = json.encoder.encode_basestring
"""Gives text as a JSON string."""

CONSTANTS = {"true": "true", "false": "false", "null": "null", "none": "null"}
"""The JSON for each of JSON's and Python's constants, in lower case."""

ANY_TYPE = frozenset(JSON_TYPES)

# Python's own parser is slow and hungry on large input, and no model writes this much.
_MAX_PYTHON_CHARACTERS = 100_000
_JSON_TYPE_OF = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}
# Loose names that tool definitions use in practice.
_TYPE_SYNONYMS = {kind.__name__: name for kind, name in _JSON_TYPE_OF.items()} | {"tuple": "array"}
_IMPLIED_TYPES = {"properties": "object", "items": "array", "prefixItems": "array"}


class ValueSchema:
    """What a schema says of one value, with `$ref`, `anyOf`, `oneOf` and `allOf` followed.

    It errs towards allowing a type: the grammar and the tool are the ones that validate.
    """

    def __init__(self, root: Schema, schemas: Iterable[Any]) -> None:
        self._root = root
        self._branches: list[Schema] = []
        self._children: dict[str, ValueSchema] = {}
        waiting, seen = list(schemas), set()
        while waiting:
            schema = waiting.pop()
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                self._branches.append(schema)
                waiting.append(_resolve(root, schema.get("$ref")))
                for keyword in ("anyOf", "oneOf", "allOf"):
                    waiting += _as_list(schema.get(keyword))
        types = {name for schema in self._branches for name in _types(schema)}
        if "number" in types:
            types.add("integer")
        if types and any(schema.get("nullable") is True for schema in self._branches):
            types.add("null")
        self.types = frozenset(types) or ANY_TYPE
        self.listed_strings = {
            value
            for schema in self._branches
            for value in _listed_values(schema)
            if isinstance(value, str)
        }

    def child(self, key: str) -> "ValueSchema":
        """The schema of the member with this key."""
        if key not in self._declared:
            return self._undeclared
        if key not in self._children:
            self._children[key] = ValueSchema(self._root, self._declared[key])
        return self._children[key]

    @cached_property
    def item(self) -> "ValueSchema":
        """The schema of a list's items."""
        return ValueSchema(self._root, self._gather("items") + self._gather("prefixItems"))

    @cached_property
    def _declared(self) -> dict[str, list[Any]]:
        declared = defaultdict(list)
        for key, schema in self._members("properties"):
            declared[key].append(schema)
        return declared

    @cached_property
    def _undeclared(self) -> "ValueSchema":
        # A caller's regular expression is never run here, so any of them may apply.
        patterned = [schema for _, schema in self._members("patternProperties")]
        return ValueSchema(self._root, patterned + self._gather("additionalProperties"))

    def _gather(self, keyword: str) -> list[Any]:
        return [each for schema in self._branches for each in _as_list(schema.get(keyword))]

    def _members(self, keyword: str) -> list[tuple[str, Any]]:
        maps = [each for each in self._gather(keyword) if isinstance(each, dict)]
        return [member for each in maps for member in each.items()]


def typed_json(text: str, types: frozenset[str]) -> str:
    """The JSON for a bare value. Text that fits none of the other types stays a string.

    Raises:
        MalformedError: It must be JSON, and is over a limit.
    """
    try:
        spelled = None if types == {"string"} else _as_json(text.strip())
    except InvalidInputError as error:
        if "string" not in types:
            raise MalformedError(str(error).removesuffix(".")) from None
        spelled = None
    kind, spelling = spelled or ("string", "")
    is_typed = kind != "string" and (kind in types or "string" not in types)
    return spelling if is_typed else quote(text)


def python_json(text: str) -> str | None:
    """The JSON for a Python literal, if it has one."""
    if len(text) > _MAX_PYTHON_CHARACTERS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return json.dumps(ast.literal_eval(text), ensure_ascii=False, allow_nan=False)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
        return None


def _as_json(text: str) -> tuple[str, str] | None:
    """The type and the JSON of text that is JSON, a constant, or a Python list or dict."""
    spelling = CONSTANTS.get(text.lower(), text)
    kind = _type_of(spelling)
    if kind is None and text.startswith(("[", "{")):
        spelling = python_json(text) or ""
        kind = _type_of(spelling)
    return (kind, spelling) if kind else None


def _type_of(spelling: str) -> str | None:
    try:
        return _JSON_TYPE_OF[type(load_json(spelling, field="value"))]
    except InvalidInputError as error:
        if error.reason == "LIMIT_EXCEEDED":
            raise
        return None


def _types(schema: Schema) -> list[str]:
    if values := _listed_values(schema):
        return [_JSON_TYPE_OF[type(value)] for value in values]
    declared = [name.lower() for name in _as_list(schema.get("type")) if isinstance(name, str)]
    known = [name for name in (_TYPE_SYNONYMS.get(d, d) for d in declared) if name in ANY_TYPE]
    return known or [name for keyword, name in _IMPLIED_TYPES.items() if keyword in schema]


def _listed_values(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else _as_list(schema.get("enum"))


def _resolve(root: Schema, reference: Any) -> Any:
    """The target of a reference within the same schema, or None."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(target, list) and step.isascii() and step.isdigit() and len(step) < 9:
            target = target[int(step)] if int(step) < len(target) else None
            continue
        if not isinstance(target, dict):
            return None
        target = target.get(step.replace("~1", "/").replace("~0", "~"))
    return target


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
