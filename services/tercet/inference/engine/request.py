"""What the engine is asked for, and what it gives back."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto

from tercet.constraints.matcher import Matcher
from tercet.inference.engine.runtime import Logprobs
from tercet.inference.engine.sampling import Sampling


@dataclass(frozen=True)
class Request:
    """A checked request: its ids are in the vocabulary, and it fits the context window."""

    prompt: list[int]
    max_tokens: int
    sampling: Sampling = field(default_factory=Sampling)
    stop_ids: Collection[int] = ()
    matcher: Matcher | None = None
    logprob_count: int | None = None
    prompt_logprob_count: int | None = None
    cache_salt: str = ""


class Origin(Enum):
    SAMPLED = auto()
    FORCED = auto()
    DRAFTED = auto()


class Finish(Enum):
    STOP = auto()
    LENGTH = auto()


@dataclass
class Output:
    """What is new since the last output. The prompt's figures come in the first."""

    ids: list[int]
    origins: list[Origin]
    logprobs: list[Logprobs]
    prompt_logprobs: list[Logprobs] = field(default_factory=list)
    cached_tokens: int = 0
    finish: Finish | None = None
    stop_id: int | None = None
