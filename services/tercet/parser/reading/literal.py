"""Reads Python-style and brace-style arguments, and writes them as JSON."""

import codecs
import json
import re

from tercet.json_text import MAX_DEPTH
from tercet.parser.description import Literal
from tercet.parser.reading.bare_values import (
    CONSTANTS,
    ValueSchema,
    python_json,
    quote,
    typed_json,
)
from tercet.parser.reading.calls import CallWriter
from tercet.parser.reading.source import MalformedError, Sink, Source, Wait, first_of

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_WORD_END = re.compile(r"[^\w.+-]")
_STRING_STOPS = {mark: re.compile(rf"[{mark}\\]") for mark in "'\""}
_SHORT_ESCAPES = dict(zip("\n\\'\"abfnrtv", ["", *"\\'\"\a\b\f\n\r\t\v"], strict=True))
_LONG_ESCAPE = re.compile(r"\\(?:x\w{2}|u\w{4}|U\w{8}|[0-7]{1,3}|N\{[\w -]+\})", re.ASCII)
_LONG_ESCAPE_LENGTHS = {"x": 4, "u": 6, "U": 10, "N": 100} | dict.fromkeys("01234567", 4)


class LiteralReader:
    """Reads the bracketed arguments of one call."""

    def __init__(self, source: Source, calls: CallWriter, body: Literal) -> None:
        self._source = source
        self._calls = calls
        self._write = calls.write
        self._body = body
        self._assign = body.assign.strip()
        self._separator = body.separator.strip()
        self._nested_assign = self._assign if body.quote else ":"
        self._nested_separator = self._separator if body.quote else ","

    def read(self) -> Wait[None]:
        source, prefix = self._source, "{"
        schema = ValueSchema(self._calls.schema, [self._calls.schema])
        yield from self._expect(self._body.open.strip())
        while not (yield from self._accept(self._body.close.strip())):
            key = yield from self._key(self._assign)
            self._write(f"{prefix}{key}: ")
            yield from source.skip_space()
            if self._body.quotes_any_value and (yield from source.accept(self._body.quote)):
                yield from self._delimited_value(schema.child(json.loads(key)).types)
            else:
                yield from self._value(1)
            yield from self._accept(self._separator)
            prefix = ", "
        if prefix == "{":
            self._write(prefix)

    def _accept(self, literal: str) -> Wait[bool]:
        yield from self._source.skip_space()
        return (yield from self._source.accept(literal))

    def _expect(self, literal: str) -> Wait[None]:
        if not (yield from self._accept(literal)):
            raise MalformedError(f"{literal} was expected")

    def _key(self, assign: str) -> Wait[str]:
        """Consume a bare or quoted key and what follows it. Gives the key as JSON."""
        pieces: list[str] = []
        yield from self._source.skip_space()
        if not (yield from self._string(pieces.append)):
            bare = yield from self._source.read_until(first_of(assign[:1] + "\n,()[]{}<\"'"))
            pieces.append(quote(bare.strip()))
        if pieces == ['""'] or not (yield from self._accept(assign)):
            raise MalformedError("an argument has no name")
        return "".join(pieces)

    def _value(self, depth: int) -> Wait[None]:
        source = self._source
        first = yield from source.skip_space()
        if first in ("[", "(", "{") and not (
            self._body.quote and (yield from source.sees(self._body.quote))
        ):
            yield from self._container(depth + 1)
        elif first.isdigit() or not (yield from self._string(self._write)):
            self._write(_scalar((yield from source.read_until(_WORD_END))))

    def _container(self, depth: int) -> Wait[None]:
        if depth > MAX_DEPTH:
            raise MalformedError(f"it nests more than {MAX_DEPTH} levels deep")
        source, separator = self._source, self._nested_separator
        closer = {"[": "]", "(": ")", "{": "}"}[source.take()]
        self._write("{" if closer == "}" else "[")
        count, separated = 0, True
        while (yield from source.skip_space()) != closer:
            if not separated:
                raise MalformedError(f"{closer} was expected")
            if count:
                self._write(", ")
            if closer == "}":
                self._write((yield from self._key(self._nested_assign)) + ": ")
            yield from self._value(depth)
            count, separated = count + 1, (yield from self._accept(separator))
        if closer == ")" and count == 1 and not separated:
            raise MalformedError("a value is an expression, not a literal")
        source.take()
        self._write("}" if closer == "}" else "]")

    def _string(self, sink: Sink) -> Wait[bool]:
        """Pass on a string as JSON, if one comes next."""
        source = self._source
        if self._body.quote:
            if not (yield from source.accept(self._body.quote)):
                return False
            sink('"')
            yield from source.copy_through(self._body.quote, lambda text: sink(quote(text)[1:-1]))
        else:
            mark = yield from source.peek()
            raw = mark == "r" and (yield from source.peek(2))[1:] in _STRING_STOPS
            if raw:
                source.take()
                mark = yield from source.peek()
            if mark not in _STRING_STOPS:
                return False
            sink('"')
            yield from self._copy_python_string(mark, sink, raw=raw)
        sink('"')
        return True

    def _delimited_value(self, types: frozenset[str]) -> Wait[None]:
        if "string" in types:
            self._write('"')
            yield from self._source.copy_through(self._body.quote, self._calls.write_text)
            self._write('"')
        else:
            pieces: list[str] = []
            yield from self._source.copy_through(self._body.quote, pieces.append)
            self._write(typed_json("".join(pieces), types))

    def _copy_python_string(self, mark: str, sink: Sink, *, raw: bool) -> Wait[None]:
        source = self._source

        def write(text: str) -> None:
            sink(quote(text)[1:-1])

        closer = mark * 3 if (yield from source.sees(mark * 3)) else mark
        source.take(len(closer))
        while (yield from source.copy_until(_STRING_STOPS[mark], write)):
            if source.text[source.position] == mark:
                if (yield from source.accept(closer)):
                    return
                write(source.take())
                continue
            escaped = (yield from source.peek(2))[1:]
            if not raw and escaped in _SHORT_ESCAPES:
                source.take(2)
                write(_SHORT_ESCAPES[escaped])
            elif not raw and escaped in _LONG_ESCAPE_LENGTHS:
                sink((yield from self._long_escape(_LONG_ESCAPE_LENGTHS[escaped])))
            else:
                write(source.take(2))
        raise MalformedError("a string is not closed")

    def _long_escape(self, length: int) -> Wait[str]:
        """A numeric or named escape, as a JSON escape, so that the halves of a pair join."""
        found = _LONG_ESCAPE.match((yield from self._source.peek(length)))
        try:
            character = codecs.decode(found[0] if found else "\\", "unicode_escape")
        except (UnicodeDecodeError, DeprecationWarning):
            raise MalformedError("a string has a broken escape") from None
        self._source.take(len(found[0]) if found else 0)
        return json.dumps(character)[1:-1]


def _scalar(word: str) -> str:
    """The JSON for a number or a constant."""
    if _JSON_NUMBER.fullmatch(word):
        return word
    if spelling := CONSTANTS.get(word.lower()) or python_json(word):
        return spelling
    raise MalformedError("a value is not a literal")
