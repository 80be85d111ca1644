"""Reads calls out of JSON: an object with a name and arguments, alone, listed or wrapped."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tercet.json_text import MAX_DEPTH
from tercet.parser.description import NAME_KEYS, Envelope
from tercet.parser.reading.calls import CallWriter
from tercet.parser.reading.json_values import (
    NOT_JSON,
    read_json,
    read_json_arguments,
    write_arguments,
)
from tercet.parser.reading.source import MalformedError, Source, Wait

_ARGUMENT_KEYS = frozenset({"arguments", "parameters", "args"})
_ID_KEYS = frozenset({"id", "type", "tool_call_id", "index"})
_NO_CALL = "it holds no tool name with arguments"


@lru_cache(maxsize=256)
def _keys(envelope: Envelope) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The keys of the name, of the arguments, and of all that a call may hold."""
    names = frozenset(NAME_KEYS).union(re.findall(r'"([^"]+)"\s*:\s*"\{name\}"', envelope.head))
    arguments = _ARGUMENT_KEYS.union(re.findall(r'"([^"]+)"\s*:\s*\Z', envelope.head))
    others = re.findall(r'"([^"]+)"\s*:', envelope.head + envelope.tail)
    return names, arguments, names.union(arguments, _ID_KEYS, others)


@dataclass(slots=True)
class _Members:
    """What the members of one object have shown so far.

    Attributes:
        early_arguments: Arguments that came before the name, as a value and as text.
        is_call: Its call has begun.
        wraps_call: A call was nested in it.
        has_others: It has members that no call has, which could be arguments in a shape of its own.
        is_definition: It describes a tool, as a model does when asked which it has.
    """

    name: str | None = None
    early_arguments: tuple[Any, str] | None = None
    is_call: bool = False
    wraps_call: bool = False
    has_others: bool = False
    is_definition: bool = False


class EnvelopeReader:
    """Reads one JSON value, and reports each call in it.

    Args:
        marked: A marker announced the value, so a name with no arguments is a call too.
        unwraps: Calls may be nested in an object that is no call itself.
    """

    def __init__(
        self, source: Source, calls: CallWriter, envelope: Envelope, *, marked: bool, unwraps: bool
    ) -> None:
        self._source = source
        self._calls = calls
        self._name_keys, self._argument_keys, self._call_keys = _keys(envelope)
        self._marked = marked
        self._unwraps = unwraps

    def read(self) -> Wait[None]:
        first = yield from self._source.skip_space()
        if first not in ("{", "["):
            raise MalformedError(NOT_JSON)
        if not (yield from self._value(0)):
            raise MalformedError(_NO_CALL)

    def _value(self, depth: int) -> Wait[bool]:
        """Read any value, and say whether there was a call in it."""
        if depth > MAX_DEPTH:
            raise MalformedError(f"it nests more than {MAX_DEPTH} levels deep")
        first = yield from self._source.skip_space()
        if first == "{":
            return (yield from self._object(depth))
        if first == "[":
            return (yield from self._list(depth))
        yield from read_json(self._source)
        return False

    def _list(self, depth: int) -> Wait[bool]:
        source, found = self._source, False
        source.take()
        while (yield from source.skip_space()) != "]":
            if (yield from self._value(depth + 1)):
                found = True
            elif found or (depth == 0 and self._marked):
                self._calls.begin("")
                self._calls.spoil(_NO_CALL)
                self._calls.complete()
            elif depth == 0:
                raise MalformedError(_NO_CALL)
            following = yield from source.skip_space()
            if following == ",":
                source.take()
                self._calls.settle()
            elif not following and not source.cut_off and depth == 0:
                return found
            elif following != "]":
                raise MalformedError(NOT_JSON)
        source.take()
        self._calls.settle_if_runnable()
        return found

    def _object(self, depth: int) -> Wait[bool]:
        source, calls, seen = self._source, self._calls, _Members()
        source.take()
        more = (yield from source.skip_space()) != "}"
        while more:
            name = yield from self._member(seen, depth)
            if name is not None:
                calls.begin(name)
                seen.is_call = True
                yield from read_json_arguments(source, calls)
            more = yield from self._comma()
        source.take()
        if seen.name is not None and not (seen.is_call or seen.wraps_call or seen.is_definition):
            takes_no_arguments = self._marked and not seen.has_others
            if seen.early_arguments or takes_no_arguments:
                calls.begin(seen.name)
                seen.is_call = True
                write_arguments(calls, *(seen.early_arguments or (None, "")))
        if seen.is_call:
            calls.complete()
        return seen.is_call or seen.wraps_call

    def _member(self, seen: _Members, depth: int) -> Wait[str | None]:
        """Read a member or, where a call's arguments come next, stop and give its tool's name."""
        source, calls = self._source, self._calls
        key, first = yield from self._key()
        if first == "{" and seen.name is None and not seen.wraps_call and self._is_name(key):
            if seen.is_call:  # One such object may hold several calls.
                calls.complete()
            return key
        if key in self._name_keys and first == '"':
            name, _ = yield from read_json(source)
            if seen.name not in (None, name):
                raise MalformedError("it has two names")
            seen.name = name
        elif key in self._argument_keys and not seen.wraps_call and not seen.is_definition:
            if seen.is_call or seen.early_arguments:
                raise MalformedError("it has two sets of arguments")
            if seen.name is not None:
                return seen.name
            seen.early_arguments = yield from read_json(source)
        else:
            if key not in self._call_keys and not self._unwraps:
                raise MalformedError(_NO_CALL)
            seen.has_others |= key not in self._call_keys or first in ("{", "[")
            seen.is_definition |= key == "description" and not self._marked
            if seen.is_call and seen.is_definition:
                calls.spoil("it is the definition of a tool")
            if seen.is_call:
                yield from read_json(source)
            else:
                seen.wraps_call |= yield from self._value(depth + 1)
        return None

    def _is_name(self, key: str) -> bool:
        """Whether a key is itself a tool's name, in the formats that write it so."""
        return "{name}" in self._argument_keys and (
            key not in self._call_keys or self._calls.offers(key)
        )

    def _key(self) -> Wait[tuple[str, str]]:
        """Consume a key and its colon. Gives the key and the first character of its value."""
        if (yield from self._source.skip_space()) == '"':
            key, _ = yield from read_json(self._source)
            if (yield from self._source.skip_space()) == ":":
                self._source.take()
                return key, (yield from self._source.skip_space())
        raise MalformedError(NOT_JSON)

    def _comma(self) -> Wait[bool]:
        """Consume a comma, or stop before the closing brace."""
        following = yield from self._source.skip_space()
        if following == ",":
            self._source.take()
        elif following != "}":
            raise MalformedError(NOT_JSON)
        return following == ","
