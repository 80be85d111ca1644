"""What the engine asks of a device: run these tokens, and pick the ones that follow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tercet.constraints.matcher import Matcher
from tercet.inference.engine.sampling import Sampler


class Logprobs(NamedTuple):
    """The model's own probabilities at one position, before masks, penalties and temperature."""

    token: int
    logprob: float
    alternatives: list[tuple[int, float]]


@dataclass(slots=True)
class Draw:
    """A request for the token at `position`, from the logits of the token before it.

    Attributes:
        matcher: The grammar as it stands at this position.
        ahead: Guessed tokens before this position, which `sampler` has not counted yet.
        known: The token, when only its logprobs are wanted.
        logprob_count: How many alternatives to report. None reports no logprobs.
    """

    position: int
    sampler: Sampler
    matcher: Matcher | None = None
    ahead: Sequence[int] = ()
    known: int | None = None
    logprob_count: int | None = None


class Pick(NamedTuple):
    """The answer to a draw."""

    token: int
    logprobs: Logprobs | None = None


@dataclass(slots=True)
class Chunk:
    """One sequence's share of a step.

    Attributes:
        start: The position of the first token. Every earlier one is in the KV store.
        blocks: The KV blocks of the sequence, in order, through the last of `tokens`.
        draws: In order of position, each after one of `tokens`.
    """

    tokens: list[int]
    start: int
    blocks: list[int]
    draws: list[Draw]

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


@dataclass(frozen=True)
class StepCosts:
    """Rough costs, as multiples of what one more token adds to a step. Drafting weighs them."""

    fixed: float
    attending_per_key: float
    reading_per_key: float


@dataclass(frozen=True)
class RuntimeInfo:
    """How a model runs, and what the scheduler may ask of it.

    Attributes:
        block_count: Blocks are numbered from 0, and all belong to the scheduler.
        prefill_tokens: The most prompt tokens in one step.
    """

    architecture: str
    device: str
    precision: str
    attention_kernel: str
    logits_width: int
    context_tokens: int
    block_tokens: int
    block_count: int
    prefill_tokens: int
    max_sequences: int
    costs: StepCosts


class Runtime(Protocol):
    """A loaded model with its KV store. One thread makes it and calls it."""

    @property
    def info(self) -> RuntimeInfo: ...

    def step(self, chunks: Sequence[Chunk]) -> Sequence[Iterable[Pick]]:
        """Store the keys and values of every chunk, and answer each one's draws in order.

        The engine stops reading a chunk's picks at the first wrong guess, so they may be lazy.
        A TercetError raised while they are read ends only that chunk's request.
        """
        ...
