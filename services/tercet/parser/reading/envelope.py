"""Reads calls out of JSON: an object with a name and arguments, alone, listed or wrapped."""

import re
from functools import lru_cache
from typing import Any

from tercet.json_text import MAX_DEPTH
from tercet.parser.description import Envelope
from tercet.parser.reading.calls import CallWriter
from tercet.parser.reading.json_values import (
    NOT_JSON,
    read_json,
    read_json_arguments,
    write_arguments,
)
from tercet.parser.reading.source import MalformedError, Source, Wait

_NAME_KEYS = frozenset({"name", "tool_name", "function_name", "tool", "function"})
_ARGUMENT_KEYS = frozenset({"arguments", "parameters", "args"})
_ID_KEYS = frozenset({"id", "type", "tool_call_id", "index"})
_NO_CALL = "it holds no tool name with arguments"


@lru_cache(maxsize=256)
def _keys(envelope: Envelope) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The keys of the name, of the arguments, and of all that a call may hold."""
    names = _NAME_KEYS.union(re.findall(r'"([^"]+)"\s*:\s*"\{name\}"', envelope.head))
    arguments = _ARGUMENT_KEYS.union(re.findall(r'"([^"]+)"\s*:\s*\Z', envelope.head))
    others = re.findall(r'"([^"]+)"\s*:', envelope.head + envelope.tail)
    return names, arguments, names.union(arguments, _ID_KEYS, others)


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
        source, calls = self._source, self._calls
        name: str | None = None
        early_arguments: tuple[Any, str] | None = None
        is_call = wraps_call = has_other_keys = is_definition = False
        source.take()
        more = (yield from source.skip_space()) != "}"
        while more:
            key, first = yield from self._key()
            has_arguments = is_call or early_arguments is not None
            if first == "{" and name is None and not wraps_call and self._is_name(key):
                # One such object may hold several calls.
                if is_call:
                    calls.complete()
                calls.begin(key)
                is_call = True
                yield from read_json_arguments(source, calls)
            elif key in self._name_keys and first == '"':
                again, _ = yield from read_json(source)
                if name not in (None, again):
                    raise MalformedError("it has two names")
                name = again
            elif key in self._argument_keys and not wraps_call and not is_definition:
                if has_arguments:
                    raise MalformedError("it has two sets of arguments")
                if name is None:
                    early_arguments = yield from read_json(source)
                else:
                    calls.begin(name)
                    is_call = True
                    yield from read_json_arguments(source, calls)
            else:
                has_other_keys |= key not in self._call_keys
                # A model that is asked about its tools repeats their definitions.
                is_definition |= key == "description" and not self._marked
                if has_other_keys and not self._unwraps:
                    raise MalformedError(_NO_CALL)
                if is_call and is_definition:
                    calls.spoil("it is the definition of a tool")
                if is_call:
                    yield from read_json(source)
                else:
                    wraps_call |= yield from self._value(depth + 1)
            more = yield from self._comma()
        source.take()
        if not is_call and not wraps_call and not is_definition and name is not None:
            # Other keys could be the arguments under a name that we do not know.
            is_call = early_arguments is not None or (self._marked and not has_other_keys)
            if is_call:
                calls.begin(name)
                write_arguments(calls, *(early_arguments or (None, "")))
        if is_call:
            calls.complete()
        return is_call or wraps_call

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
