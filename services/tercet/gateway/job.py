"""A request that has been checked and encoded, and is ready for the engine."""

import hashlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

from tercet.v1.chat_pb2 import ChatRequest
from tercet.v1.common_pb2 import ROLE_USER
from tercet.v1.inference_pb2 import GenerateRequest
from tercet.v1.parser_pb2 import ParseContext

# Long enough to reach past a default system prompt that a caller rendered by hand.
AFFINITY_TOKENS = 128


@dataclass(slots=True)
class Timings:
    """Where a request's time went, in seconds. Decode and parse are summed over its messages."""

    received_at: float = field(default_factory=perf_counter)
    render: float = 0
    grammar: float = 0
    first_token: float = 0
    generate: float = 0
    decode: float = 0
    parse: float = 0


@dataclass(frozen=True, slots=True)
class Job:
    """What each hop needs to produce one reply.

    Attributes:
        parse_context: None when the output is plain text, which needs no parser.
        affinity: Equal for requests that should reach the same inference replica.
        unenforced: The parts of tools' schemas that the grammar leaves out.
    """

    generate: GenerateRequest
    parse_context: ParseContext | None
    stop_strings: Sequence[str]
    include_tokens: bool
    affinity: str
    timings: Timings
    unenforced: Sequence[str] = ()

    def variant(self, number: int) -> "Job":
        """The same job for another of several choices, which must not share their draws."""
        if number == 0:
            return self
        generate = GenerateRequest()
        generate.CopyFrom(self.generate)
        if generate.sampling.HasField("seed"):
            generate.sampling.seed ^= number << 48
        return replace(self, generate=generate, timings=Timings(self.timings.received_at))


def conversation_affinity(request: ChatRequest) -> str:
    """Hash a conversation up to its first user message, which later turns repeat.

    A fixed number of tokens would not do: a short first turn ends inside it, and a long system
    prompt fills it for every conversation alike.
    """
    opening = []
    for message in request.messages:
        opening.append(message.content)
        if message.role == ROLE_USER:
            break
    return _digest("\0".join(opening).encode())


def prompt_affinity(prompt_ids: Sequence[int]) -> str:
    return _digest(array("i", prompt_ids[:AFFINITY_TOKENS]).tobytes())


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()
