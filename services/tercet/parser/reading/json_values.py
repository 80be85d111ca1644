"""Finds the end of JSON values in a stream. Whether they are valid is checked once, at the end."""

import re
from typing import Any

from tercet.errors import InvalidInputError
from tercet.json_text import load_json
from tercet.parser.reading.calls import CallWriter
from tercet.parser.reading.source import MalformedError, Sink, Source, Wait, discard

_STRING_TEXT = r'(?:[^"\\\x00-\x1f]++|\\[^\x00-\x1f])*+'
_skip_string_text = re.compile(_STRING_TEXT)
# Anything else between brackets ends the value at once, so a marker is never swallowed.
_skip_to_bracket = re.compile(rf'(?:[ \t\r\n,:0-9.+\-Eaeflnrstu]++|"{_STRING_TEXT}")*+')
_SCALAR_END = re.compile(r"[^\w.+-]")

NOT_JSON = "it is not valid JSON"


def copy_json(source: Source, sink: Sink) -> Wait[None]:
    """Pass on the object, list or string at the reading position, but for its last character."""
    in_string = source.text[source.position] == '"'
    depth = 0 if in_string else 1
    start, position = source.position, source.position + 1
    while True:
        text = source.text
        while position < len(text):
            skipped = (_skip_string_text if in_string else _skip_to_bracket).match(text, position)
            position = skipped.end() if skipped else position
            character = text[position : position + 1]
            if not character or (in_string and character == "\\" and position + 1 == len(text)):
                break
            if character == '"':
                in_string = not in_string
            elif character in "{[":
                depth += 1
            elif character in "}]":
                depth -= 1
            else:
                source.position = position
                if position > start:
                    sink(text[start:position])
                raise MalformedError(NOT_JSON)
            if not depth:
                source.position = position + 1
                if position > start:
                    sink(text[start:position])
                return
            position += 1
        source.position = position
        if position > start:
            sink(text[start:position])
        if source.ended:
            source.position = len(text)
            raise MalformedError(NOT_JSON)
        yield
        start = position = source.position


def read_json(source: Source) -> Wait[tuple[Any, str]]:
    """Consume any JSON value, and give it with its text."""
    first = yield from source.skip_space()
    start = source.offset
    if first and first in '{["':
        yield from copy_json(source, discard)
    else:
        yield from source.read_until(_SCALAR_END)
    text = source.slice(start, source.offset)
    try:
        return load_json(text, field="call"), text
    except InvalidInputError:
        raise MalformedError(NOT_JSON) from None


def read_json_arguments(source: Source, calls: CallWriter) -> Wait[None]:
    """Read a call's arguments, streaming them if they are written as an object."""
    if (yield from source.skip_space()) == "{":
        yield from copy_json(source, calls.write)
    else:
        write_arguments(calls, *(yield from read_json(source)))


def write_arguments(calls: CallWriter, value: Any, text: str) -> None:
    """Write arguments that were read whole: an object, a string that holds one, or null."""
    if value is None or isinstance(value, str):
        text = (value or "").strip() or "{}"
    if text.startswith("{") and text.endswith("}"):
        calls.write(text[:-1])
    else:
        calls.spoil("its arguments are not a JSON object")
