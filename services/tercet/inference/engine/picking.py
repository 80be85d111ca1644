"""Answers a draw from a row of logits in host memory."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from tercet.errors import InvalidInputError, TercetError
from tercet.inference.engine.runtime import Chunk, Draw, Logprobs, Pick
from tercet.inference.engine.sampling import Sampling, race_times

Row = NDArray[np.float32]

# A draw is a race among groups of this many consecutive tokens, and then one inside the winner.
# That takes a few hundred random numbers where a single race would take one a token.
GROUP_TOKENS = 256


class NotFiniteError(TercetError):
    """The model overflowed, so nothing drawn from its logits would mean anything."""

    def __init__(self) -> None:
        super().__init__(
            "The model's logits are not finite. Its weights may be damaged, or it may need a "
            "wider --precision.",
            reason="LOGITS_NOT_FINITE",
        )


class NothingAllowedError(InvalidInputError):
    """A grammar's mask is empty."""

    def __init__(self) -> None:
        super().__init__("The constraint allows no token of this model's vocabulary.")


def pick_all(chunk: Chunk, rows: Iterable[Row]) -> Iterator[Pick]:
    """Answer a chunk's draws, each only when it is read."""
    return map(pick, chunk.draws, rows)


def pick(draw: Draw, logits: Row) -> Pick:
    """Choose the token for `draw`. `logits` is left as it is."""
    likeliest = int(logits.argmax())
    # argmax stops at the first NaN, so one look finds NaN and overflow alike.
    if not np.isfinite(logits[likeliest]):
        raise NotFiniteError
    token = _choose(draw, logits, likeliest) if draw.known is None else draw.known
    if draw.logprob_count is None:
        return Pick(token)
    return Pick(token, _logprobs(logits, likeliest, token, draw.logprob_count))


def _choose(draw: Draw, logits: Row, likeliest: int) -> int:
    settings = draw.sampler.settings
    if changes := draw.sampler.adjustments(draw.ahead):
        logits = logits.copy()
        repeated, penalty = logits[changes.repeated], settings.repetition_penalty
        logits[changes.repeated] = np.where(repeated > 0, repeated / penalty, repeated * penalty)
        logits[changes.shifted] += changes.shifts
        likeliest = int(logits.argmax())
    if draw.matcher and not (settings.greedy and draw.matcher.allows(likeliest)):
        logits = np.where(draw.matcher.mask()[: len(logits)], logits, np.float32(-np.inf))
        likeliest = int(logits.argmax())
        if logits[likeliest] == -np.inf:
            raise NothingAllowedError
    if settings.greedy:
        return likeliest
    weights = logits - logits[likeliest]
    weights *= np.float32(1 / settings.temperature)
    np.exp(weights, out=weights)
    if floor := _least_weight_kept(weights, settings):
        weights *= weights >= floor
    return _race(weights, draw)


def _least_weight_kept(weights: Row, settings: Sampling) -> float:
    """The cut that top-k, then top-p, then min-p make, where the likeliest token weighs 1."""
    floor = 0.0
    if 0 < settings.top_k < len(weights):
        floor = float(np.partition(weights, -settings.top_k)[-settings.top_k])
        weights = weights[weights >= floor]
    if settings.top_p < 1:
        total = float(weights.sum())
        # Tokens this light cannot add up to the part that is cut, so they need no sorting.
        heavy = np.sort(weights[weights >= (1 - settings.top_p) * total / len(weights)])[::-1]
        last = int(np.searchsorted(heavy.cumsum(dtype=np.float64), settings.top_p * total))
        floor = float(heavy[min(last, len(heavy) - 1)])
    return max(floor, settings.min_p)


def _race(weights: Row, draw: Draw) -> int:
    if spare := -len(weights) % GROUP_TOKENS:
        weights = np.concatenate([weights, np.zeros(spare, np.float32)])
    groups = weights.reshape(-1, GROUP_TOKENS)
    (times,) = race_times(draw.sampler.seed, draw.position, GROUP_TOKENS + len(groups))
    group = int((np.einsum("gt->g", groups) / times[GROUP_TOKENS:]).argmax())
    return group * GROUP_TOKENS + int((groups[group] / times[:GROUP_TOKENS]).argmax())


def _logprobs(logits: Row, likeliest: int, token: int, count: int) -> Logprobs:
    normaliser = float(logits[likeliest] + np.log(np.exp(logits - logits[likeliest]).sum()))
    count = min(count, len(logits))
    best = np.argpartition(logits, -count)[-count:].tolist() if count > 1 else [likeliest][:count]
    best.sort(key=lambda each: (-logits[each], each))
    alternatives = [(each, float(logits[each]) - normaliser) for each in best]
    return Logprobs(token, float(logits[token]) - normaliser, alternatives)
