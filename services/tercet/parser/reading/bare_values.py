"""Gives a JSON type to values that were written as bare text, from the tool's schema."""

import ast
import json
import warnings
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from tercet.errors import InvalidInputError
from tercet.json_text import load_json
from tercet.parser.description import JSON_TYPES
from tercet.parser.events import Schema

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
        self._children: dict[str | None, ValueSchema] = {}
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

    def child(self, key: str | None) -> "ValueSchema":
        """The schema of the member with this key or, for None, of a list's items."""
        if key not in self._children:
            schemas = [found for schema in self._branches for found in _children(schema, key)]
            self._children[key] = ValueSchema(self._root, schemas)
        return self._children[key]


def quote(text: str) -> str:
    """The text as a JSON string."""
    return json.encoder.encode_basestring(text)


def typed_json(text: str, types: frozenset[str]) -> str:
    """The JSON for a bare value. Text that fits none of the other types stays a string."""
    if types != {"string"} and (spelled := _as_json(text.strip())):
        kind, spelling = spelled
        if kind != "string" and (kind in types or "string" not in types):
            return spelling
    return quote(text)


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
    except InvalidInputError:
        return None


def _types(schema: Schema) -> list[str]:
    if values := _listed_values(schema):
        return [_JSON_TYPE_OF[type(value)] for value in values]
    declared = [name.lower() for name in _as_list(schema.get("type")) if isinstance(name, str)]
    known = [name for name in (_TYPE_SYNONYMS.get(d, d) for d in declared) if name in ANY_TYPE]
    return known or [name for keyword, name in _IMPLIED_TYPES.items() if keyword in schema]


def _listed_values(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else _as_list(schema.get("enum"))


def _children(schema: Schema, key: str | None) -> list[Any]:
    if key is None:
        return _as_list(schema.get("items")) + _as_list(schema.get("prefixItems"))
    properties, by_pattern = schema.get("properties"), schema.get("patternProperties")
    if isinstance(properties, dict) and key in properties:
        return [properties[key]]
    # A caller's regular expression is never run here, so any of them may apply.
    patterned = list(by_pattern.values()) if isinstance(by_pattern, dict) else []
    return [*patterned, schema.get("additionalProperties")]


def _resolve(root: Schema, reference: Any) -> Any:
    """The target of a reference within the same schema, or None."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        if not isinstance(target, dict):
            return None
        target = target.get(step.replace("~1", "/").replace("~0", "~"))
    return target


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
