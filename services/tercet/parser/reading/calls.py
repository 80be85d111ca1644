"""Turns what the readers find into call events, and decides which calls may be run."""

import secrets
import string
from dataclasses import dataclass, field

from tercet.errors import InvalidInputError
from tercet.json_text import load_json, quote
from tercet.parser.description import IdStyle
from tercet.parser.events import CallAborted, CallArguments, CallEnd, CallStart, Context, Event
from tercet.parser.reading.source import Source
from tercet.parser.reading.value_schema import ValueSchema

_ALPHANUMERICS = string.ascii_letters + string.digits


@dataclass(slots=True)
class _Call:
    """The call being read. It has an index once its start is sent."""

    raw_start: int
    name: str = ""
    index: int | None = None
    sent: list[str] = field(default_factory=list)
    fragments: list[str] = field(default_factory=list)
    problem: str = ""
    complete: bool = False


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
        self._schemas: dict[str | None, ValueSchema] = {}
        self.attempt(held=False)

    def attempt(self, *, held: bool) -> None:
        """Start afresh at the reading position. A `held` call is announced only when settled."""
        self.committed = False
        self.names_offered_tool = False
        self._held = held
        self._invalid: list[CallAborted] = []
        self._call = _Call(self._source.offset)

    @property
    def schema(self) -> ValueSchema:
        """The schema of the current call's arguments."""
        name = self._call.name if self.offers(self._call.name) else None
        if name not in self._schemas:
            self._schemas[name] = ValueSchema.of_arguments(
                self._context.tools[name] if name else {}
            )
        return self._schemas[name]

    def offers(self, name: str) -> bool:
        return name in self._context.tools

    def begin(self, name: str) -> None:
        self.settle()
        self._call.name = name
        if self.offers(name):
            self.names_offered_tool = True
        else:
            self.spoil("it calls a tool that was not offered")

    def write(self, fragment: str) -> None:
        """Add to the arguments, as JSON, up to their closing brace."""
        call = self._call
        call.fragments.append(fragment)
        if call.index is None and not self._held and not call.problem:
            self._start()

    def write_text(self, text: str) -> None:
        """Add to a string within the arguments."""
        self._call.fragments.append(quote(text)[1:-1])

    def flush(self) -> None:
        """Send the arguments written since the last flush, as one event."""
        call = self._call
        if call.fragments and call.index is not None:
            fragment = "".join(call.fragments)
            call.fragments.clear()
            call.sent.append(fragment)
            offset = self._source.base + self._source.position
            self._events.append(CallArguments(call.index, fragment, offset))

    def spoil(self, problem: str) -> None:
        """Rule the current call out, while reading on to its end."""
        self._call.problem = self._call.problem or problem

    def complete(self) -> None:
        """Note the end of the call's body."""
        self._call.complete = True
        try:
            load_json(
                "".join([*self._call.sent, *self._call.fragments, "}"]),
                field="its arguments object",
            )
        except InvalidInputError as error:
            self.spoil(str(error).removesuffix("."))

    def settle_if_runnable(self) -> None:
        """End a good call now. A bad one waits, to take the markup after it into its raw text."""
        if not self._call.problem:
            self.settle()

    def settle(self) -> None:
        """End or abort the completed call, if there is one."""
        if not self._call.complete:
            return
        if self._call.problem:
            self.abort(self._call.problem)
            return
        index = self._start() if self._call.index is None else self._call.index
        self.flush()
        self._events.append(CallEnd(index, "}", self._source.offset))
        self._call = _Call(self._source.offset)

    def abort(self, problem: str) -> None:
        """Give up on all the text since the last settled call."""
        self.flush()
        end = self._source.offset
        raw_text = self._source.slice(max(self._call.raw_start, 0), end)
        if raw_text.strip():
            self._invalid.append(
                CallAborted(self._call.index, raw_text, self._call.problem or problem, end)
            )
        if self.committed:
            self.commit()
        self._call = _Call(self._source.offset)

    def commit(self) -> None:
        """Accept that this attempt's text is calls, valid or not."""
        self.committed = True
        self._events += self._invalid
        self._invalid.clear()

    def _start(self) -> int:
        self.commit()
        self._call.index = index = self._started_count
        self._started_count += 1
        self._events.append(
            CallStart(index, self._new_id(index), self._call.name, self._source.offset)
        )
        return index

    def _new_id(self, index: int) -> str:
        match self._id_style:
            case IdStyle.NAME_AND_INDEX:
                return f"functions.{self._call.name}:{self._context.earlier_call_count + index}"
            case IdStyle.NINE_ALPHANUMERICS:
                return "".join(secrets.choice(_ALPHANUMERICS) for _ in range(9))
            case IdStyle.FREE:
                return f"call_{secrets.token_hex(12)}"
