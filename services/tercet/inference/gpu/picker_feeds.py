"""The host's share of picking: penalties, masks and random numbers, as the picker's inputs.

Each function takes draws by their row of the logits, and gives no feeds if they need none.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.errors import TercetError
from tercet.inference.engine.picking import GROUP_TOKENS
from tercet.inference.engine.runtime import Draw
from tercet.inference.engine.sampling import race_times
from tercet.inference.gpu.provider import Feeds

Draws = Mapping[int, Draw]


def adjust_feeds(draws: Draws) -> Feeds:
    repeated, penalties, shifted, shifts = [], [], [], []
    for row, draw in draws.items():
        if changes := draw.sampler.adjustments(draw.ahead):
            penalty = draw.sampler.settings.repetition_penalty
            repeated.append(_places(row, changes.repeated))
            penalties.append(np.full(len(changes.repeated), penalty, np.float32))
            shifted.append(_places(row, changes.shifted))
            shifts.append(changes.shifts)
    if not repeated:
        return {}
    # The kernels refuse an empty list, so a change that does nothing stands in for one.
    nowhere = np.zeros((1, 3), np.int64)
    return {
        "repeated": _joined(repeated, nowhere),
        "penalties": _joined(penalties, np.ones(1, np.float32)),
        "shifted": _joined(shifted, nowhere),
        "shifts": _joined(shifts, np.zeros(1, np.float32)),
    }


def mask_feeds(draws: Draws, rows: int, width: int) -> tuple[Feeds, dict[int, TercetError]]:
    """Also returns the errors of the grammars that failed, which must not harm other rows."""
    matchers = {row: draw.matcher for row, draw in draws.items() if draw.matcher}
    if not matchers:
        return {}, {}
    bitmasks, errors = np.full((rows, width // 8), 0xFF, np.uint8), {}
    for row, matcher in matchers.items():
        try:
            bits = np.frombuffer(matcher.bitmask(), np.uint8)
        except TercetError as error:
            errors[row] = error
        else:
            bitmasks[row, : len(bits)] = bits
    return {"bitmasks": bitmasks}, errors


def race_feeds(draws: Draws, width: int) -> Feeds:
    if not draws:
        return {}
    seeds = [draw.sampler.seed for draw in draws.values()]
    positions = [draw.position for draw in draws.values()]
    settings = [draw.sampler.settings for draw in draws.values()]
    return {
        "rows": np.fromiter(draws, np.int64),
        "sharpness": column([1 / each.temperature for each in settings]),
        "min_p": column([each.min_p for each in settings]),
        "times": race_times(seeds, positions, GROUP_TOKENS + width // GROUP_TOKENS),
    }


def cut_race_feeds(draws: Draws, width: int, candidates: int) -> Feeds:
    """Top-p is looked for among at least the `candidates` likeliest tokens."""
    if not draws:
        return {}
    settings = [draw.sampler.settings for draw in draws.values()]
    top_k = column([each.top_k if each.top_k < width else 0 for each in settings], np.int64)
    candidates = max(candidates, int(top_k.max()))
    return race_feeds(draws, width) | {
        "candidates": np.array([min(candidates + -candidates % GROUP_TOKENS, width)], np.int64),
        "last_rank": np.maximum(top_k - 1, 0),
        "has_top_k": (top_k > 0).astype(np.float32),
        # No sum reaches twice the total, while rounding could reach the total too soon.
        "top_p": column([each.top_p if each.top_p < 1 else 2 for each in settings]),
    }


def column(values: Sequence[float], dtype: type[np.number[Any]] = np.float32) -> NDArray[Any]:
    return np.array(values, dtype)[:, None]


def _places(row: int, tokens: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.stack([np.full_like(tokens, row), *np.divmod(tokens, GROUP_TOKENS)], axis=1)


def _joined(parts: list[NDArray[Any]], if_empty: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate(parts) if any(map(len, parts)) else if_empty
