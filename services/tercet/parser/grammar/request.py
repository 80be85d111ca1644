"""What a reply may contain."""

from dataclasses import dataclass
from enum import Enum, auto

from tercet.constraints.kinds import Constraint
from tercet.errors import InvalidInputError


@dataclass(frozen=True)
class Tool:
    """An offered tool. Empty `parameters_json` means that it takes no arguments."""

    name: str
    parameters_json: str = ""
    strict: bool = False


class Mode(Enum):
    """Whether the model may, must not or must call a tool."""

    AUTO = auto()
    NONE = auto()
    REQUIRED = auto()


@dataclass(frozen=True)
class GrammarRequest:
    """The parts of a chat request that shape its reply.

    Attributes:
        named: When set, the model must call this tool once.
        parallel: Whether one reply may hold several calls.
        answer: The language of the answer. None leaves it free.
        prompt_tail: The end of the prompt, which may have opened reasoning.
        max_reasoning_tokens: The most tokens that reasoning may take before it is closed.

    Raises:
        InvalidInputError: The fields contradict each other.
    """

    tools: tuple[Tool, ...] = ()
    mode: Mode = Mode.AUTO
    named: str = ""
    parallel: bool = True
    answer: Constraint | None = None
    prompt_tail: str = ""
    max_reasoning_tokens: int | None = None

    def __post_init__(self) -> None:
        names = {tool.name for tool in self.tools}
        if self.named and self.mode is Mode.NONE:
            raise _bad_choice("names a tool and also forbids calls")
        if self.named and self.named not in names:
            raise _bad_choice(f'names "{self.named[:100]}", which is not among the tools')
        if self.mode is Mode.REQUIRED and not names:
            raise _bad_choice("requires a call, and there are no tools")
        if self.max_reasoning_tokens is not None and self.max_reasoning_tokens < 0:
            raise InvalidInputError(
                f"max_reasoning_tokens must be 0 or more, not {self.max_reasoning_tokens}.",
                field="max_reasoning_tokens",
            )

    @property
    def must_call(self) -> bool:
        """Whether the reply is calls and no answer."""
        return self.mode is Mode.REQUIRED or bool(self.named)

    @property
    def callable_tools(self) -> tuple[Tool, ...]:
        """The tools that the reply may call."""
        if self.mode is Mode.NONE:
            return ()
        return tuple(tool for tool in self.tools if self.named in ("", tool.name))


def _bad_choice(fault: str) -> InvalidInputError:
    return InvalidInputError(f"tool_choice {fault}.", field="tool_choice")
