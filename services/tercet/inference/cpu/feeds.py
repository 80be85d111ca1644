"""Makes the inputs of gathered attention for a planned pass.

A step leaves the caches cold, so a NumPy call costs more than its arithmetic. Lists are built
first, and each array in as few calls as can be.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.inference.architectures.description import Architecture
from tercet.inference.cpu.lanes import Lane, Pass, chunks_of
from tercet.inference.engine.runtime import Chunk
from tercet.inference.graph.gathered import BLOCK_TOKENS, windows

Feeds = dict[str, NDArray[Any]]

# Folded heads share a pass over their keys. Past this many tokens and scores, it is better to take
# one head at a time, whose scores fit the cache.
_FOLDED_TOKENS = 32
_FOLDED_SCORES = 2**16
# Past every position: the reach of a layer with no window, and where a hidden block starts.
_FAR = 2**30
_OFFSETS = np.arange(BLOCK_TOKENS, dtype=np.int32)


class LaneFeeder:
    """Makes the graph's inputs for a pass."""

    def __init__(self, architecture: Architecture, *, always_fold: bool = False) -> None:
        self._always_fold = always_fold
        self._model = architecture
        self._windows = windows(architecture)
        self._plane_count = 2 * architecture.kv_heads
        self._plane_steps = np.array([[plane, 0] for plane in range(self._plane_count)], np.int64)
        self._query_feeds = lru_cache(64)(self._lay_out_queries)

    def feeds(self, lanes: Pass, resident: Sequence[int | None] = ()) -> Feeds:
        """`resident` blocks are not gathered, and come first in the mask of a windowless layer."""
        feeds = self._token_feeds(chunks_of(lanes))
        feeds |= self._query_feeds(tuple(tuple(g.token_count for g in lane) for lane in lanes))
        for index, lane in enumerate(lanes):
            heads = self._model.kv_heads if self._folds(lane) else self._model.query_heads
            feeds[f"queries_{index}"] = feeds[f"queries_{index}"].reshape(len(lane), heads, -1)
            for window in self._windows:
                table, mask = _reach(lane, window or _FAR, () if window else resident)
                keys = table * self._plane_count + self._plane_steps[: self._model.kv_heads, :1]
                masks = [mask] * (self._model.query_heads // heads)
                feeds[f"keys_{index}_{window}"] = keys
                feeds[f"values_{index}_{window}"] = keys + self._model.kv_heads
                feeds[f"mask_{index}_{window}"] = np.concatenate(masks, axis=2)
        return feeds

    def _folds(self, lane: Lane) -> bool:
        """Whether the query heads that share a KV head become rows of one head."""
        return self._always_fold or all(
            group.token_count <= _FOLDED_TOKENS
            or group.token_count * len(group.blocks) * BLOCK_TOKENS <= _FOLDED_SCORES
            for group in lane
        )

    def _token_feeds(self, chunks: Sequence[Chunk]) -> Feeds:
        firsts = accumulate((len(chunk.tokens) for chunk in chunks), initial=0)
        wanted = [
            first + draw.position - 1 - chunk.start
            for chunk, first in zip(chunks, firsts, strict=False)
            for draw in chunk.draws
        ]
        places = [(chunk, at) for chunk in chunks for at in range(chunk.start, chunk.end)]
        slots = [
            [(chunk.blocks[at // BLOCK_TOKENS] * self._plane_count, at % BLOCK_TOKENS)]
            for chunk, at in places
        ]
        return {
            "input_ids": np.array([[token for c in chunks for token in c.tokens]], np.int64),
            "positions": np.array([[at for _, at in places]], np.int64),
            # The kernels refuse an empty batch.
            "logits_indices": np.array(wanted or [0], np.int64),
            "slots": np.add(slots, self._plane_steps),
        }

    def _lay_out_queries(self, token_counts: tuple[tuple[int, ...], ...]) -> Feeds:
        """Which packed query each row of each lane is, and the row of each token's heads."""
        heads = np.arange(self._model.query_heads)
        feeds, order, first_token, first_row = {}, [], 0, 0
        for index, counts in enumerate(token_counts):
            height = max(counts)
            real = np.arange(height) < np.array(counts)[:, None]
            tokens = np.full(real.shape, first_token)
            tokens[real] += np.arange(sum(counts))
            feeds[f"queries_{index}"] = queries = tokens[:, None, :] * len(heads) + heads[:, None]
            group, row = real.nonzero()
            order.append(first_row + (group[:, None] * len(heads) + heads) * height + row[:, None])
            first_token, first_row = first_token + sum(counts), first_row + queries.size
        return feeds | {"order": np.concatenate(order).reshape(-1)}


def _reach(
    lane: Lane, reach: int, resident: Sequence[int | None]
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The blocks that each group gathers, and a mask of the keys that each of its tokens sees."""
    seen = [[_block_starts(chunk, reach) for chunk in group.chunks] for group in lane]
    skipped = set(resident)
    tables = [[b for b in dict.fromkeys(chain(*each)) if b not in skipped] for each in seen]
    height, width = max(group.token_count for group in lane), max(map(len, tables))
    starts: list[list[int]] = []  # For each chunk, the position at which each column starts.
    tokens = []  # For each row, its chunk's place in `starts`, and its position.
    for group, chunks_seen, table in zip(lane, seen, tables, strict=True):
        columns = [*resident, *table] + [None] * (width - len(table))
        table.extend(table[:1] * (width - len(table)))
        rows = []
        for chunk, block_starts in zip(group.chunks, chunks_seen, strict=True):
            rows += [(len(starts), at) for at in range(chunk.start, chunk.end)]
            starts.append([block_starts.get(block, _FAR) for block in columns])
        # Padding repeats a real row, since a softmax over no keys is not a number.
        tokens.append(rows + rows[:1] * (height - len(rows)))
    key_positions = (np.array(starts, np.int32)[..., None] + _OFFSETS).reshape(len(starts), -1)
    by_row = np.array(tokens, np.int32)[:, None]
    distances = by_row[..., 1:] - key_positions[by_row[..., 0]]
    # As unsigned numbers, the distances to later keys are beyond any reach.
    mask = np.where(distances.view(np.uint32) < reach, np.float32(0), np.float32(-np.inf))
    return np.array(tables, np.int64)[:, None], mask


def _block_starts(chunk: Chunk, reach: int) -> dict[int | None, int]:
    """The position at which each block starts, of those that the chunk can see."""
    first = max(0, chunk.start - reach + 1) // BLOCK_TOKENS
    positions = range(first * BLOCK_TOKENS, chunk.end, BLOCK_TOKENS)
    return dict(zip(chunk.blocks[first:], positions, strict=True))
