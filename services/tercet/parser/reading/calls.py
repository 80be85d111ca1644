"""Turns what the readers find into call events, and decides which calls may be run."""

import secrets
from json.encoder import encode_basestring

from tercet.errors import InvalidInputError
from tercet.json_text import load_json
from tercet.parser.description import IdStyle
from tercet.parser.events import (
    CallAborted,
    CallArguments,
    CallEnd,
    CallStart,
    Context,
    Event,
    Schema,
)
from tercet.parser.reading.source import Source

_ALPHANUMERICS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


class CallWriter:
    """Follows one attempt at reading calls at a time.

    Each call goes through `begin`, `write` and `complete`, and is settled once what follows it is
    known to be in order. Until the attempt is `committed` it has emitted nothing, and its text may
    be read again as something else.
    """

    def __init__(
        self, source: Source, events: list[Event], context: Context, id_style: IdStyle
    ) -> None:
        self._source = source
        self._events = events
        self._context = context
        self._id_style = id_style
        self._started_count = 0
        self.attempt(held=False)

    def attempt(self, *, held: bool) -> None:
        """Start afresh at the reading position. A `held` call is announced only when settled."""
        self.committed = False
        self.names_offered_tool = False
        self._held = held
        self._invalid: list[CallAborted] = []
        self._clear()

    @property
    def schema(self) -> Schema:
        """The schema of the current call's arguments."""
        return self._context.tools.get(self._name, {})

    def begin(self, name: str) -> None:
        self.settle()
        self._name = name
        if name in self._context.tools:
            self.names_offered_tool = True
        else:
            self.spoil("it calls a tool that was not offered")

    def write(self, fragment: str) -> None:
        """Add to the arguments, as JSON, up to their closing brace."""
        self._fragments.append(fragment)
        if self._index is None and not self._held and not self._problem:
            self._start()

    def write_text(self, text: str) -> None:
        """Add to a string within the arguments."""
        self._fragments.append(encode_basestring(text)[1:-1])

    def flush(self) -> None:
        """Send the arguments written since the last flush, as one event."""
        if self._index is not None and self._fragments:
            fragment = "".join(self._fragments)
            self._fragments.clear()
            self._sent.append(fragment)
            offset = self._source.base + self._source.position
            self._events.append(CallArguments(self._index, fragment, offset))

    def spoil(self, problem: str) -> None:
        """Rule the current call out, while reading on to its end."""
        self._problem = self._problem or problem

    def complete(self) -> None:
        """Note the end of the call's body."""
        self._complete = True
        try:
            load_json("".join([*self._sent, *self._fragments, "}"]), field="its arguments object")
        except InvalidInputError as error:
            self.spoil(str(error).removesuffix("."))

    def settle_if_runnable(self) -> None:
        """End a good call now. A bad one waits, to take the markup after it into its raw text."""
        if not self._problem:
            self.settle()

    def settle(self) -> None:
        """End or abort the completed call, if there is one."""
        if not self._complete:
            return
        if self._problem:
            self.abort(self._problem)
            return
        index = self._start() if self._index is None else self._index
        self.flush()
        self._events.append(CallEnd(index, "}", self._source.offset))
        self._clear()

    def abort(self, problem: str) -> None:
        """Give up on all the text since the last settled call."""
        self.flush()
        end = self._source.offset
        raw_text = self._source.slice(max(self._raw_start, 0), end)
        if raw_text.strip():
            self._invalid.append(CallAborted(self._index, raw_text, self._problem or problem, end))
        if self.committed:
            self.commit()
        self._clear()

    def commit(self) -> None:
        """Accept that this attempt's text is calls, valid or not."""
        self.committed = True
        self._events += self._invalid
        self._invalid.clear()

    def _start(self) -> int:
        self.commit()
        self._index = index = self._started_count
        self._started_count += 1
        self._events.append(CallStart(index, self._new_id(index), self._name, self._source.offset))
        return index

    def _new_id(self, index: int) -> str:
        match self._id_style:
            case IdStyle.NAME_AND_INDEX:
                return f"functions.{self._name}:{self._context.earlier_call_count + index}"
            case IdStyle.NINE_ALPHANUMERICS:
                return "".join(secrets.choice(_ALPHANUMERICS) for _ in range(9))
            case IdStyle.FREE:
                return f"call_{secrets.token_hex(12)}"

    def _clear(self) -> None:
        self._raw_start = self._source.offset
        self._name = ""
        self._index: int | None = None
        self._fragments: list[str] = []
        self._sent: list[str] = []
        self._problem = ""
        self._complete = False
