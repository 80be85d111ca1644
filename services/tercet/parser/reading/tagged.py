"""Reads arguments that are tagged one by one, and writes them as JSON."""

import re
from functools import lru_cache

from tercet.json_text import MAX_DEPTH, quote
from tercet.parser.description import Tagged
from tercet.parser.reading.bare_values import typed_json
from tercet.parser.reading.calls import CallWriter
from tercet.parser.reading.pattern import Pattern, pattern, scanner
from tercet.parser.reading.source import MalformedError, Sink, Source, Wait
from tercet.parser.reading.value_schema import ValueSchema

_ONLY_TEXT = frozenset({"string"})
_LONGEST_SCALAR = 64


@lru_cache(maxsize=256)
def _closers(close: str) -> tuple[tuple[Pattern, ...], re.Pattern[str]]:
    """A value's closer with and without its frame, and a scanner for both."""
    frame = close[: len(close) - len(close.lstrip())]
    closers = (pattern(close, frame), pattern(close)) if close.strip() else (pattern("", frame),)
    return closers, scanner(closers)


class TaggedReader:
    """Reads the arguments of one call, and stops before its closer.

    Args:
        enders: What may follow the last argument.
    """

    def __init__(
        self, source: Source, calls: CallWriter, body: Tagged, enders: tuple[Pattern, ...]
    ) -> None:
        self._source = source
        self._calls = calls
        self._body = body
        self._enders = enders
        self._opener = pattern(body.open)
        self._frame = body.open[len(body.open.rstrip()) :]
        self._closers, self._scanner = _closers(body.close)
        self._followers = (*enders, self._opener, *(self._closers if body.item_key else ()))
        self._keys_within_values: set[str] = set()

    def read(self) -> Wait[None]:
        schema = self._calls.schema
        prefix, given = "{", set()
        while tag := (yield from self._next_tag(self._enders)):
            self._calls.write(f"{prefix}{quote(tag['key'])}: ")
            yield from self._value(tag, schema.child(tag["key"]), 1)
            prefix = ", "
            given.add(tag["key"])
        # A value may quote a tag, but not one for an argument that the call then goes without.
        if any(map(schema.declares, self._keys_within_values - given)):
            raise MalformedError("a value is not closed before the next argument")
        if not given:
            self._calls.write(prefix)

    def _next_tag(self, enders: tuple[Pattern, ...]) -> Wait[re.Match[str] | None]:
        """Consume the next opener, unless an ender comes first."""
        yield from self._source.skip_space()
        if (yield from self._source.looks_at(enders)):
            return None
        if tag := (yield from self._source.match(self._opener)):
            return tag
        raise MalformedError("an argument or the end of the call was expected")

    def _value(self, tag: re.Match[str], schema: ValueSchema, depth: int) -> Wait[None]:
        yield from self._skip_frame()
        types = self._types(tag, schema)
        if self._body.item_key and (yield from self._elements(tag["key"], schema, depth)):
            return
        if self._body.verbatim and (
            yield from self._verbatim(tag["key"], *self._body.verbatim, types)
        ):
            return
        value = _Value(self._calls, types)
        yield from self._copy_value(tag["key"], value.write)
        is_empty = not value.text if "string" in types else value.is_blank
        if value.text in schema.listed_strings:
            value.close(_ONLY_TEXT)
        elif self._body.item_key and is_empty and schema.empty_container:
            self._calls.write(schema.empty_container)
        else:
            value.close(types)

    def _skip_frame(self) -> Wait[None]:
        """Consume the whitespace before a value. If its lines end in CRLF, so do the closer's."""
        close = self._body.close
        if not (yield from self._source.accept(self._frame)) and (
            yield from self._source.accept(self._frame.replace("\n", "\r\n"))
        ):
            close = close.replace("\n", "\r\n")
        self._closers, self._scanner = _closers(close)

    def _types(self, tag: re.Match[str], schema: ValueSchema) -> frozenset[str]:
        """The types that the tag declares or, failing that, the schema allows."""
        word = tag.groupdict().get("type")
        declared = frozenset(kind for kind, each in self._body.type_words if each == word)
        return declared or schema.types

    def _verbatim(self, key: str, opener: str, closer: str, types: frozenset[str]) -> Wait[bool]:
        """Read a value that is marked as free of markup, if this one is."""
        if not (yield from self._source.accept(opener)):
            return False
        value = _Value(self._calls, types)
        yield from self._source.copy_through(closer, value.write)
        yield from self._source.skip_space()
        if not (yield from self._close(key)):
            raise MalformedError("a value is not closed")
        value.close(types)
        return True

    def _elements(self, key: str, schema: ValueSchema, depth: int) -> Wait[bool]:
        """Read a value that is made of tags, if this one is."""
        source, start = self._source, self._source.offset
        yield from source.skip_space()
        tag = None
        if not (yield from source.looks_at(self._closers)):
            tag = yield from source.match(self._opener)
        if tag is None:
            source.seek(start)
            return False
        if depth >= MAX_DEPTH:
            raise MalformedError(f"it nests more than {MAX_DEPTH} levels deep")
        is_list = "array" in schema.types and (
            tag["key"] == self._body.item_key or "object" not in schema.types
        )
        prefix, index = "[" if is_list else "{", 0
        while tag:
            self._calls.write(prefix if is_list else f"{prefix}{quote(tag['key'])}: ")
            member = schema.item(index) if is_list else schema.child(tag["key"])
            yield from self._value(tag, member, depth + 1)
            tag, prefix, index = (yield from self._next_tag(self._closers)), ", ", index + 1
        if not (yield from self._close(key)):
            raise MalformedError("a nested value is not closed")
        self._calls.write("]" if is_list else "}")
        return True

    def _copy_value(self, key: str, sink: Sink) -> Wait[None]:
        first = self._source.offset
        while (yield from self._source.copy_until(self._scanner, sink)):
            start = self._source.offset
            if (yield from self._close(key)):
                self._check_open_tag(first, start)
                return
            # What was consumed is text, but for the whitespace that may frame the real closer.
            count = max(self._source.offset - start - len(self._body.close), 1)
            self._source.seek(start)
            sink(self._source.take(count))
        raise MalformedError("a value is not closed")

    def _check_open_tag(self, start: int, end: int) -> None:
        """If a value ends inside a tag that it opened, its own closer may be missing."""
        text = self._source.slice(start, end)
        tag = max(self._opener.whole.finditer(text), key=re.Match.start, default=None)
        if not tag or self._closers[-1].whole.search(text, tag.end()):
            return
        before = text[: tag.start()]
        in_a_sentence = self._body.close.endswith("\n") and before.rpartition("\n")[2].strip()
        if in_a_sentence or self._source.is_quotation(self._opener, tag, start):
            return
        if any(ender.whole.search(before) for ender in self._enders):
            raise MalformedError("a value is not closed before the next call")
        self._keys_within_values.add(tag["key"])

    def _close(self, key: str) -> Wait[bool]:
        """Consume a closer. Values are not escaped, so it counts only before more markup."""
        closer = yield from self._source.match(*self._closers)
        if closer is None or closer.groupdict().get("key", key) != key:
            return False
        following = yield from self._source.skip_space()
        return not following or (yield from self._source.looks_at(self._followers))


class _Value:
    """Streams a bare value once it can only be a string, and holds it until then."""

    def __init__(self, calls: CallWriter, types: frozenset[str]) -> None:
        self._calls = calls
        self._types = types
        self._held: list[str] = []
        self._length = 0
        self._first = ""
        self._streaming = types == _ONLY_TEXT
        if self._streaming:
            calls.write('"')

    @property
    def is_blank(self) -> bool:
        return not self._first

    @property
    def text(self) -> str:
        return "".join(self._held)

    def write(self, text: str) -> None:
        if self._streaming:
            self._calls.write_text(text)
            return
        self._held.append(text)
        self._length += len(text)
        self._first = self._first or text.lstrip()[:1]
        if self._length > _LONGEST_SCALAR and self._is_text():
            self._streaming = True
            self._calls.write(quote(self.text)[:-1])

    def close(self, types: frozenset[str]) -> None:
        self._calls.write('"' if self._streaming else typed_json(self.text, types))

    def _is_text(self) -> bool:
        container = {"[": "array", "{": "object"}.get(self._first)
        return bool(self._first) and "string" in self._types and container not in self._types
