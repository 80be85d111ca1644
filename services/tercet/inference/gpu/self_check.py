"""Compares a GPU with the processor before it serves anything.

A driver or kernel that is wrong seldom fails: it gives fluent nonsense, or zeros.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tercet.errors import SetupError
from tercet.inference.architectures.description import Floats
from tercet.inference.cpu.runtime import CpuRuntime
from tercet.inference.engine.runtime import Chunk, Draw
from tercet.inference.engine.sampling import Sampler, Sampling
from tercet.inference.gpu.runtime import GpuRuntime

# Errors as a share of the logits' spread. Rounding gives at most a third of these.
TOLERANCES = {"float32": 0.005, "float16": 0.06, "bfloat16": 0.12}
# A whole model gathers more rounding, and this need only tell it from an unrelated answer.
_LOADED_TOLERANCE = 0.5
# Decoding past this many keys takes another kernel.
_LONG_TOKENS = 512
_TAIL_TOKENS = 16
_GREEDY = Sampler(Sampling(temperature=0), [])


class SelfCheckError(SetupError):
    """The device gave a wrong answer."""

    def __init__(self, device: str, difference: str, remedy: str = "") -> None:
        remedy = remedy or "Update the GPU's driver, try another --precision, or use --device cpu."
        message = f"The self-check failed on {device}: {difference}. {remedy}"
        super().__init__(message, reason="SELF_CHECK_FAILED")


@dataclass(frozen=True, eq=False)
class _Text:
    tokens: list[int]
    blocks: list[int]


class _Span(NamedTuple):
    text: _Text
    start: int
    end: int


def kv_tokens_needed(block_tokens: int) -> int:
    """The least KV store that `check_logits` can use."""
    return _long_tokens(block_tokens) + 4 * max(block_tokens, _TAIL_TOKENS)


def check_logits(runtime: GpuRuntime, reference: CpuRuntime, tolerance: float) -> None:
    """Run every kind of step, and compare with each text run whole by `reference`.

    Raises:
        SelfCheckError: Some logits differ by more than `tolerance` of their spread.
    """
    expected: dict[_Text, Floats] = {}
    for case, spans in _cases(runtime.info.block_tokens, runtime.info.logits_width):
        chunks = [_chunk(*span, runtime.info.block_tokens) for span in spans]
        for (text, _, end), logits in zip(spans, runtime.logits(chunks), strict=True):
            if text not in expected:
                expected[text] = _whole_logits(reference, text.tokens)
            wanted = expected[text][end - len(logits) : end]
            _compare(runtime, f"{case}, the logits", "the CPU's", logits, wanted, tolerance)


def check_loaded(runtime: GpuRuntime) -> None:
    """See that the real model's logits are finite, and the same whether replayed or not."""
    text = _Text([runtime.info.logits_width // share for share in (2, 3, 5, 7)], [0])
    (whole,) = runtime.logits([_chunk(text, 0, 4, runtime.info.block_tokens)])
    if not np.isfinite(whole).all():
        raise SelfCheckError(
            runtime.info.device,
            f"the model's logits are not finite in {runtime.info.precision}",
            "Its weights may be damaged, or it may need --precision bfloat16 or float32.",
        )
    for at in (2, 3):
        (logits,) = runtime.logits([_chunk(text, at, at + 1, runtime.info.block_tokens)])
        what = "decoding with the loaded model, the logits"
        _compare(runtime, what, "its prefill's", logits, whole[at : at + 1], _LOADED_TOLERANCE)


def _cases(block_tokens: int, vocabulary_size: int) -> Iterator[tuple[str, list[_Span]]]:
    random = np.random.default_rng(0)
    edge = _long_tokens(block_tokens)
    # Backwards, so that a kernel which ignores the table is found out.
    blocks = reversed(range(kv_tokens_needed(block_tokens) // block_tokens))

    def text(added: int, start: Sequence[int] = (), held: Sequence[int] = ()) -> _Text:
        tokens = [*start, *random.integers(vocabulary_size, size=added).tolist()]
        more = range(len(held), -(-len(tokens) // block_tokens))
        return _Text(tokens, [*held, *(next(blocks) for _ in more)])

    long, short = text(edge + _TAIL_TOKENS), text(_TAIL_TOKENS)
    fork = text(_TAIL_TOKENS, long.tokens[:block_tokens], long.blocks[:1])
    guess = text(3, short.tokens[:7], short.blocks)

    def step(*ranges: tuple[int, int]) -> list[_Span]:
        """The ranges are of `long` from its edge, of `short`, and of `fork` from its own part."""
        texts = zip((long, short, fork), (edge, 0, block_tokens), ranges, strict=False)
        return [_Span(each, origin + start, origin + end) for each, origin, (start, end) in texts]

    yield "in a prefill", step((-edge, -2))
    yield "in decoding", step((-2, -1))
    yield "in a graph replay", step((-1, 0))
    yield "in decoding into a new block", step((0, 1))
    yield "in a mixed batch", step((1, 2), (0, 4))
    yield "with a shared prefix", step((2, 3), (4, 5), (0, 3))
    yield "in a graph replay of a mixed batch", step((3, 6), (5, 6), (3, 4))
    yield "in a draft", [_Span(guess, 6, 10)]
    yield "after a rejected draft", step((6, 7), (7, 8), (4, 5))
    yield "in a graph replay of a batch", step((7, 8), (8, 9), (5, 6))[::-1]


def _long_tokens(block_tokens: int) -> int:
    return min(8 * block_tokens, _LONG_TOKENS)


def _chunk(text: _Text, start: int, end: int, block_tokens: int) -> Chunk:
    draws = [Draw(at + 1, _GREEDY) for at in range(start, end)[-_TAIL_TOKENS:]]
    return Chunk(text.tokens[start:end], start, text.blocks[: -(-end // block_tokens)], draws)


def _whole_logits(reference: CpuRuntime, tokens: list[int]) -> Floats:
    blocks = list(range(-(-len(tokens) // reference.info.block_tokens)))
    draws = [Draw(at + 1, _GREEDY) for at in range(len(tokens))]
    return reference.logits([Chunk(tokens, 0, blocks, draws)])[0]


def _compare(
    runtime: GpuRuntime, what: str, whose: str, logits: Floats, wanted: Floats, tolerance: float
) -> None:
    if not np.isfinite(logits).all():
        raise SelfCheckError(runtime.info.device, f"{what} are not finite")
    if not np.ptp(logits, axis=1).all():
        raise SelfCheckError(runtime.info.device, f"{what} are all the same, unlike {whose}")
    error = float(np.max((logits - wanted).std(axis=1) / wanted.std(axis=1)))
    if error > tolerance:
        raise SelfCheckError(
            runtime.info.device,
            f"{what} differ from {whose} by {error:.1%} of their spread, "
            f"and the limit is {tolerance:.1%}",
        )
