"""Reads Python-style and brace-style arguments, and writes them as JSON."""

import codecs
import json
import re
from contextlib import suppress

from tercet.json_text import MAX_DEPTH, quote
from tercet.parser.description import Literal
from tercet.parser.reading.bare_values import CONSTANTS, python_json, typed_json
from tercet.parser.reading.calls import CallWriter
from tercet.parser.reading.source import MalformedError, Sink, Source, Wait, first_of

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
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
        self._string_starts = frozenset(body.quote[:1] or "'\"r")
        self._assign = body.assign.strip()
        self._separator = body.separator.strip()
        self._nested_assign = self._assign if body.quote else ":"
        self._nested_separator = self._separator if body.quote else ","

    def read(self) -> Wait[None]:
        source, body = self._source, self._body
        prefix, separated = "{", True
        if not (yield from self._accept(body.open.strip())):
            raise MalformedError("its arguments are missing")
        while not (yield from self._accept(body.close.strip())):
            if not separated:
                raise MalformedError(f"{self._separator} or {body.close.strip()} was expected")
            key = yield from self._key((yield from source.skip_space()), self._assign)
            self._write(f"{prefix}{key}: ")
            first = yield from source.skip_space()
            if body.quotes_any_value and (yield from source.accept(body.quote)):
                yield from self._delimited_value(self._calls.schema.child(json.loads(key)).types)
            else:
                yield from self._value(first, 1)
            prefix, separated = ", ", (yield from self._accept(self._separator))
        if prefix == "{":
            self._write(prefix)

    def _accept(self, literal: str) -> Wait[bool]:
        """Consume whitespace and then this text, if it comes next."""
        following = yield from self._source.skip_space()
        if len(literal) != 1:
            return (yield from self._source.accept(literal))
        if following != literal:
            return False
        self._source.position += 1
        return True

    def _key(self, first: str, assign: str) -> Wait[str]:
        """Consume a bare or quoted key and what follows it. Gives the key as JSON."""
        pieces: list[str] = []
        if first not in self._string_starts or not (yield from self._string(first, pieces.append)):
            bare = yield from self._source.read_until(first_of(assign[:1] + "\n,()[]{}<\"'"))
            pieces += [quote(bare.strip())] if bare else []
        if not pieces or not (yield from self._accept(assign)):
            raise MalformedError("an argument has no name")
        return "".join(pieces)

    def _value(self, first: str, depth: int) -> Wait[None]:
        if first in self._string_starts and (yield from self._string(first, self._write)):
            return
        if first in _CLOSERS:
            yield from self._container(_CLOSERS[first], depth + 1)
        else:
            self._write(_scalar((yield from self._source.read_until(_WORD_END))))

    def _container(self, closer: str, depth: int) -> Wait[None]:
        if depth > MAX_DEPTH:
            raise MalformedError(f"it nests more than {MAX_DEPTH} levels deep")
        source, separator = self._source, self._nested_separator
        source.position += 1
        self._write("{" if closer == "}" else "[")
        count, separated = 0, True
        while (first := (yield from source.skip_space())) != closer:
            if not separated:
                raise MalformedError(f"{closer} was expected")
            if count:
                self._write(", ")
            if closer == "}":
                self._write((yield from self._key(first, self._nested_assign)) + ": ")
                first = yield from source.skip_space()
            yield from self._value(first, depth)
            count, separated = count + 1, (yield from self._accept(separator))
        if closer == ")" and count == 1 and not separated:
            raise MalformedError("a value is an expression, not a literal")
        source.position += 1
        self._write("}" if closer == "}" else "]")

    def _string(self, first: str, sink: Sink) -> Wait[bool]:
        """Pass on a string as JSON, if one comes next."""
        source = self._source

        def write(text: str) -> None:
            sink(quote(text)[1:-1])

        if self._body.quote:
            if not (yield from source.accept(self._body.quote)):
                return False
            sink('"')
            yield from source.copy_through(self._body.quote, write)
        else:
            raw = first == "r"
            mark = (yield from source.peek(2))[1:] if raw else first
            if mark not in _STRING_STOPS:
                return False
            source.position += 2 if raw else 1
            sink('"')
            yield from self._copy_python_string(mark, write, None if raw else sink)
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

    def _copy_python_string(self, mark: str, write: Sink, write_json: Sink | None) -> Wait[None]:
        """Read on from the first quote. A raw string has no `write_json`, which takes escapes."""
        source = self._source
        closer = mark * 3 if (yield from source.accept(mark * 2)) else mark
        while (yield from source.copy_until(_STRING_STOPS[mark], write)):
            if source.text[source.position] == mark:
                if (yield from source.accept(closer)):
                    return
                write(source.take())
                continue
            escaped = (yield from source.peek(2))[1:]
            if write_json and escaped in _SHORT_ESCAPES:
                source.position += 2
                write(_SHORT_ESCAPES[escaped])
            elif write_json and escaped in _LONG_ESCAPE_LENGTHS:
                write_json((yield from self._long_escape(_LONG_ESCAPE_LENGTHS[escaped])))
            else:
                write(source.take(2))
        raise MalformedError("a string is not closed")

    def _long_escape(self, length: int) -> Wait[str]:
        """A numeric or named escape, as a JSON escape, so that the halves of a pair join."""
        found = _LONG_ESCAPE.match((yield from self._source.peek(length)))
        if found:
            with suppress(UnicodeDecodeError, DeprecationWarning):
                character = codecs.decode(found[0], "unicode_escape")
                self._source.take(len(found[0]))
                return json.dumps(character)[1:-1]
        raise MalformedError("a string has a broken escape")


def _scalar(word: str) -> str:
    """The JSON for a number or a constant."""
    if _JSON_NUMBER.fullmatch(word):
        return word
    if spelling := CONSTANTS.get(word.lower()) or python_json(word):
        return spelling
    raise MalformedError("a value is not a literal")
