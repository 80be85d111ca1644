"""Makes the inputs of gathered attention for a planned pass.

A step leaves the caches cold, so a NumPy call costs more than its arithmetic. Lists are built
first, and each array in as few calls as can be.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.inference.architectures.description import Architecture
from tercet.inference.cpu.lanes import Lane, Pass, chunks_of
from tercet.inference.cpu.masks import view_of
from tercet.inference.engine.runtime import Chunk
from tercet.inference.graph.gathered import BLOCK_TOKENS, Indices, plane_count, planes_of, windows

Feeds = dict[str, NDArray[Any]]

# Past this many tokens and scores, it is better to take one head at a time, whose scores fit the
# cache, than to fold them.
_FOLDED_TOKENS = 32
_FOLDED_SCORES = 2**16
# The most float32 keys that a slice gathers for each thread, so that they stay in its L2 cache.
_SLICE_BYTES = 512 * 2**10


class LaneFeeder:
    """Makes the inputs of `GatheredAttention`."""

    def __init__(self, architecture: Architecture) -> None:
        self._model = architecture
        self._windows = windows(architecture)
        self._plane_count = plane_count(architecture)
        self._plane_steps = np.array([[plane, 0] for plane in range(self._plane_count)], np.int64)
        self._query_feeds = lru_cache(64)(self._lay_out_queries)

    def feeds(self, lanes: Pass, resident: Sequence[int | None] = ()) -> Feeds:
        """`resident` blocks are not gathered, and come first in the mask of a windowless layer."""
        feeds = self._token_feeds(chunks_of(lanes))
        feeds |= self._query_feeds(tuple(tuple(g.token_count for g in lane) for lane in lanes))
        for index, lane in enumerate(lanes):
            feeds |= self._lane_feeds(index, lane, feeds[f"queries_{index}"], resident)
        return feeds

    def _lane_feeds(
        self, index: int, lane: Lane, queries: Indices, resident: Sequence[int | None]
    ) -> Feeds:
        heads = self._attending_heads(lane)
        feeds: Feeds = {f"queries_{index}": queries.reshape(len(lane), heads, -1)}
        for window in self._windows:
            blocks, mask = view_of(lane, window, () if window else resident)
            keys, values = planes_of(blocks, self._model)
            masks = [mask] * (self._model.query_heads // heads)
            feeds[f"keys_{index}_{window}"] = keys
            feeds[f"values_{index}_{window}"] = values
            feeds[f"mask_{index}_{window}"] = np.concatenate(masks, axis=2)
        return feeds

    def _attending_heads(self, lane: Lane) -> int:
        """The query heads that share a KV head are folded into its rows, for one pass over it."""
        return self._model.kv_heads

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


class BranchingFeeder(LaneFeeder):
    """Makes the inputs of `BranchingAttention`."""

    def __init__(self, architecture: Architecture, threads: int) -> None:
        super().__init__(architecture)
        self._threads = threads
        self._slice_planes = threads * _SLICE_BYTES // (BLOCK_TOKENS * architecture.head_size * 4)

    def feeds(self, lanes: Pass, resident: Sequence[int | None] = ()) -> Feeds:
        feeds = super().feeds(lanes, resident)
        scanned = len(lanes) > 1 or len(feeds["queries_0"]) > 1
        gathered_blocks = feeds["keys_0_None"].shape[-1] if resident else 0
        key_counts = [len(resident) * BLOCK_TOKENS, gathered_blocks * BLOCK_TOKENS]
        feeds["scanned_lanes"] = np.array([len(lanes) if scanned else 0], np.int64)
        feeds["key_counts"] = np.array(key_counts, np.int64)
        return feeds

    def _attending_heads(self, lane: Lane) -> int:
        folded = all(
            group.token_count <= _FOLDED_TOKENS
            or group.token_count * len(group.blocks) * BLOCK_TOKENS <= _FOLDED_SCORES
            for group in lane
        )
        return self._model.kv_heads if folded else self._model.query_heads

    def _lane_feeds(
        self, index: int, lane: Lane, queries: Indices, resident: Sequence[int | None]
    ) -> Feeds:
        """In equal slices: of several groups, or of some of one group's heads."""
        feeds, heads = super()._lane_feeds(index, lane, queries, resident), self._model.kv_heads
        width = max(feeds[f"keys_{index}_{window}"].shape[-1] for window in self._windows)
        room = heads if resident else self._slice_planes // width
        groups = _largest_divisor(len(lane), most=room // heads)
        parts = heads // _largest_divisor(heads, most=max(room, self._threads))
        for name, array in feeds.items():
            # Every head has the same mask.
            whole = array.repeat(parts, axis=0) if parts > 1 and name.startswith("mask") else array
            feeds[name] = whole.reshape(len(lane) // groups * parts, groups, -1, *array.shape[2:])
        return feeds


def _largest_divisor(number: int, most: int) -> int:
    return max((each for each in range(1, min(most, number) + 1) if number % each == 0), default=1)
