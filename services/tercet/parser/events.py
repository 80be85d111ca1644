"""What goes into a parser and what comes out. Offsets count code points of the output."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

Schema = dict[str, Any]
Span = tuple[int, int]


@dataclass(frozen=True)
class Context:
    """What a parser must know about the request behind an output.

    Attributes:
        tools: The JSON Schema of each offered tool's arguments, by the tool's name.
        prompt_tail: The end of the prompt, which decides the starting state.
        constrained_answer: The answer is bound by a constraint, so it holds no markers.
        earlier_call_count: How many calls the conversation already holds.
        control_tokens: The texts of the vocabulary's control tokens.
    """

    tools: Mapping[str, Schema] = field(default_factory=dict)
    prompt_tail: str = ""
    constrained_answer: bool = False
    earlier_call_count: int = 0
    control_tokens: frozenset[str] = frozenset()


@dataclass(slots=True)
class Reasoning:
    """More reasoning, verbatim."""

    text: str
    end_offset: int


@dataclass(slots=True)
class Content:
    """More of the answer, verbatim."""

    text: str
    end_offset: int


@dataclass(slots=True)
class CallStart:
    """A call to an offered tool began. A CallEnd or CallAborted with its index will follow."""

    index: int
    id: str
    name: str
    end_offset: int


@dataclass(slots=True)
class CallArguments:
    """More of a call's JSON arguments, never their closing brace."""

    index: int
    fragment: str
    end_offset: int


@dataclass(slots=True)
class CallEnd:
    """The call is well formed and may be run. The fragment closes its arguments."""

    index: int
    fragment: str
    end_offset: int


@dataclass(slots=True)
class CallAborted:
    """Text that began as a call and must not be run. It has an index if its start was sent."""

    index: int | None
    raw_text: str
    reason: str
    end_offset: int


Event = Reasoning | Content | CallStart | CallArguments | CallEnd | CallAborted


class Parser(Protocol):
    """Reads one output. Where the text is cut never changes the folded events."""

    def feed(self, text: str, control_spans: Sequence[Span] | None = None) -> list[Event]:
        """Read more text. `control_spans`, if known, are all the control tokens in this text."""

    def finish(self, *, cut_off: bool = False) -> list[Event]:
        """Settle what is still undecided. `cut_off` says that a limit ended the output."""


@dataclass(frozen=True)
class ToolCall:
    """A complete call to an offered tool."""

    id: str
    name: str
    arguments_json: str


@dataclass(frozen=True)
class Reply:
    """A whole output, read."""

    reasoning: str
    content: str
    tool_calls: list[ToolCall]
    invalid_calls: list[CallAborted]


def fold(events: Iterable[Event]) -> Reply:
    """Join a stream of events into the reply that they spell."""
    reasoning: list[str] = []
    content: list[str] = []
    started: dict[int, tuple[CallStart, list[str]]] = {}
    calls: list[ToolCall] = []
    invalid_calls: list[CallAborted] = []
    for event in events:
        match event:
            case Reasoning():
                reasoning.append(event.text)
            case Content():
                content.append(event.text)
            case CallStart():
                started[event.index] = (event, [])
            case CallArguments():
                started[event.index][1].append(event.fragment)
            case CallEnd():
                start, fragments = started.pop(event.index)
                calls.append(ToolCall(start.id, start.name, "".join(fragments) + event.fragment))
            case CallAborted():
                invalid_calls.append(event)
    return Reply("".join(reasoning), "".join(content), calls, invalid_calls)
