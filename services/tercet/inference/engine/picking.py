"""Answers a draw from a row of logits in host memory."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from tercet.errors import InvalidInputError, TercetError
from tercet.inference.engine.runtime import Chunk, Draw, Logprobs, Pick
from tercet.inference.engine.sampling import Sampling

Row = NDArray[np.float32]
Tokens = NDArray[np.intp]

# A draw is a race among groups of this many consecutive tokens, and then one inside the winner.
# That takes a few hundred random numbers where a single race would take one a token.
GROUP_TOKENS = 256
_USUAL_NUCLEUS_TOKENS = 2048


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
    weights *= np.float32(math.log2(math.e) / settings.temperature)
    return _race(np.exp2(weights, out=weights), draw)


def _race(weights: Row, draw: Draw) -> int:
    if spare := -len(weights) % GROUP_TOKENS:
        weights = np.concatenate([weights, np.zeros(spare, np.float32)])
    groups = weights.reshape(-1, GROUP_TOKENS)
    totals = np.einsum("gt->g", groups)
    floor, tokens = _cut(weights, float(totals.sum()), draw.sampler.settings)
    if tokens is not None:
        totals = np.bincount(tokens // GROUP_TOKENS, weights[tokens], len(groups))
    times = draw.sampler.race_times(draw.position, GROUP_TOKENS + len(groups))
    group = int((totals / times[GROUP_TOKENS:]).argmax())
    runners = groups[group] * (groups[group] >= floor)
    return group * GROUP_TOKENS + int((runners / times[:GROUP_TOKENS]).argmax())


def _cut(weights: Row, total: float, settings: Sampling) -> tuple[float, Tokens | None]:
    """The least weight that top-k, then top-p, then min-p keep, and the tokens kept, if not all.

    The likeliest token weighs 1. Each cut first finds a few candidates, and sorts only those.
    """
    floor, tokens = 0.0, None
    if 0 < settings.top_k < len(weights):
        tokens = _heaviest(weights, settings.top_k)
        floor, total = float(weights[tokens].min()), float(weights[tokens].sum())
    if settings.top_p < 1:
        if tokens is None:
            tokens = _nucleus_candidates(weights, total, settings.top_p)
        heavy = np.sort(weights[tokens])[::-1]
        last = int(np.searchsorted(heavy.cumsum(dtype=np.float64), settings.top_p * total))
        floor = float(heavy[min(last, len(heavy) - 1)])
    floor = max(floor, settings.min_p)
    if tokens is not None:
        return floor, tokens[weights[tokens] >= floor]
    return floor, np.flatnonzero(weights >= floor) if floor else None


def _heaviest(weights: Row, count: int) -> Tokens:
    """The `count` heaviest tokens, and any that tie with the last."""
    peaks = weights.reshape(GROUP_TOKENS, -1).max(axis=0)
    # That many columns each hold a token this heavy.
    bound = np.partition(peaks, -count)[-count] if count <= len(peaks) else 0
    tokens = np.flatnonzero(weights >= bound)
    candidates = weights[tokens]
    return tokens.compress(candidates >= np.partition(candidates, -count)[-count])


def _nucleus_candidates(weights: Row, total: float, top_p: float) -> Tokens:
    """The heaviest tokens, with at least `top_p` of the weight among them."""
    cut_weight = (1 - top_p) * total
    tokens = np.flatnonzero(weights >= cut_weight / _USUAL_NUCLEUS_TOKENS)
    if weights[tokens].sum(dtype=np.float64) >= top_p * total:
        return tokens
    # Tokens any lighter cannot add up to the part that is cut.
    return np.flatnonzero(weights >= cut_weight / len(weights))


def _logprobs(logits: Row, likeliest: int, token: int, count: int) -> Logprobs:
    normaliser = float(logits[likeliest] + np.log(np.exp(logits - logits[likeliest]).sum()))
    count = min(count, len(logits))
    best = np.argpartition(logits, -count)[-count:].tolist() if count > 1 else [likeliest][:count]
    best.sort(key=lambda each: (-logits[each], each))
    alternatives = [(each, float(logits[each]) - normaliser) for each in best]
    return Logprobs(token, float(logits[token]) - normaliser, alternatives)
