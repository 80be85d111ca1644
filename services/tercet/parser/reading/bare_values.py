"""Gives a JSON type to values that were written as bare text."""

import ast
import json
import warnings

from tercet.errors import InvalidInputError
from tercet.json_text import load_json, quote
from tercet.parser.reading.source import MalformedError

CONSTANTS = {"true": "true", "false": "false", "null": "null", "none": "null"}
"""The JSON for each of JSON's and Python's constants, in lower case."""

# Python's own parser is slow and hungry on large input, and no model writes this much.
_MAX_PYTHON_CHARACTERS = 100_000

JSON_TYPE_OF = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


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
        return JSON_TYPE_OF[type(load_json(spelling, field="value"))]
    except InvalidInputError as error:
        if error.reason == "LIMIT_EXCEEDED":
            raise
        return None
