"""Makes the inputs of gathered attention for a planned pass."""

from collections.abc import Sequence
from itertools import accumulate, chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.inference.architectures.description import Architecture
from tercet.inference.cpu.lanes import Group, Lane, Pass, chunks_of
from tercet.inference.engine.runtime import Chunk
from tercet.inference.graph.gathered import BLOCK_TOKENS, LANE_COUNT, windows

Feeds = dict[str, NDArray[Any]]

# From this many tokens, a head has enough rows of its own, and folding would only grow the mask.
_UNFOLDED_TOKENS = 32
_NO_WINDOW = 2**31


class LaneFeeder:
    """Makes the graph's inputs for a pass."""

    def __init__(self, architecture: Architecture, unfolded_tokens: int = _UNFOLDED_TOKENS) -> None:
        self._unfolded_tokens = unfolded_tokens
        self._model = architecture
        self._windows = windows(architecture)
        self._heads = np.arange(architecture.query_heads)
        self._planes = np.arange(2 * architecture.kv_heads)

    def feeds(self, lanes: Pass) -> Feeds:
        chunks = chunks_of(lanes)
        positions = np.concatenate([np.arange(chunk.start, chunk.end) for chunk in chunks])
        starts = accumulate((len(chunk.tokens) for chunk in chunks), initial=0)
        wanted = [
            first + draw.position - 1 - chunk.start
            for chunk, first in zip(chunks, starts, strict=False)
            for draw in chunk.draws
        ]
        feeds = {
            "input_ids": np.array([[*chain.from_iterable(c.tokens for c in chunks)]], np.int64),
            "positions": positions[None],
            # The kernels refuse an empty batch.
            "logits_indices": np.array(wanted or [0], np.int64),
            "slots": self._slots(chunks, positions),
        }
        order, first_token, first_row = [], 0, 0
        for index in range(LANE_COUNT):
            # An unused lane attends one token to one block, and its result is dropped.
            lane = lanes[index] if index < len(lanes) else [Group.of(Chunk([0], 0, [0], []))]
            queries, rows = self._queries(lane, first_token if index < len(lanes) else 0)
            feeds[f"queries_{index}"] = queries
            for window in self._windows:
                for name, array in self._keys(lane, window, queries.shape[2]).items():
                    feeds[f"{name}_{index}_{window}"] = array
            if index < len(lanes):
                order.append(rows + first_row)
                first_token, first_row = first_token + len(rows), first_row + queries.size
        return feeds | {"order": np.concatenate(order).reshape(-1)}

    def _slots(self, chunks: Sequence[Chunk], positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where in a pool each new token's keys and values go."""
        blocks = [c.blocks[at // BLOCK_TOKENS] for c in chunks for at in range(c.start, c.end)]
        slots = np.empty((len(blocks), len(self._planes), 2), np.int64)
        slots[..., 0] = np.array(blocks)[:, None] * len(self._planes) + self._planes
        slots[..., 1] = positions[:, None] % BLOCK_TOKENS
        return slots

    def _queries(self, lane: Lane, first_token: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Which packed query each of the lane's rows is, and the row of each [token, head]."""
        counts = np.array([group.token_count for group in lane])
        height, heads = int(counts.max()), self._heads
        real = np.arange(height) < counts[:, None]
        tokens = np.full(real.shape, first_token)
        tokens[real] += np.arange(counts.sum())
        queries = tokens[:, None, :] * len(heads) + heads[:, None]
        group, row = real.nonzero()
        rows = (group[:, None] * len(heads) + heads) * height + row[:, None]
        folded_heads = self._model.kv_heads if height < self._unfolded_tokens else len(heads)
        return queries.reshape(len(lane), folded_heads, -1), rows

    def _keys(self, lane: Lane, window: int | None, row_count: int) -> Feeds:
        """The blocks that each group gathers, and which of their tokens each row may see."""
        reach = window or _NO_WINDOW
        gathered = [_columns(group, reach) for group in lane]
        height, width = max(group.token_count for group in lane), max(map(len, gathered))
        table = np.empty((len(lane), width), np.int64)
        # How far back each key is from each row's token; negative where it must not be seen.
        distances = np.full((len(lane), height, width * BLOCK_TOKENS), -1, np.int32)
        for index, (group, columns) in enumerate(zip(lane, gathered, strict=True)):
            table[index] = next(iter(columns))
            table[index, : len(columns)] = list(columns)
            _measure(group, columns, reach, distances[index])
        planes = table[:, None, :] * len(self._planes) + self._planes[:, None]
        mask = np.where(distances.view(np.uint32) < reach, np.float32(0), np.float32(-np.inf))
        return {
            "keys": planes[:, : self._model.kv_heads].copy(),
            "values": planes[:, self._model.kv_heads :].copy(),
            "mask": np.tile(mask[:, None], (1, 1, row_count // height, 1)),
        }


def _first_block(chunk: Chunk, reach: int) -> int:
    return max(0, chunk.start - reach + 1) // BLOCK_TOKENS


def _columns(group: Group, reach: int) -> dict[int, int]:
    """The place of each block that some chunk can see, among those that the group gathers."""
    seen = (chunk.blocks[_first_block(chunk, reach) :] for chunk in group.chunks)
    return dict(zip(dict.fromkeys(chain.from_iterable(seen)), count()))


def _measure(
    group: Group, columns: dict[int, int], reach: int, distances: NDArray[np.int32]
) -> None:
    row = 0
    for chunk in group.chunks:
        first = _first_block(chunk, reach)
        own = np.arange(first * BLOCK_TOKENS, len(chunk.blocks) * BLOCK_TOKENS)
        key_positions = np.full(distances.shape[1], chunk.end, np.int32)
        places = [columns[block] for block in chunk.blocks[first:]]
        key_positions.reshape(-1, BLOCK_TOKENS)[places] = own.reshape(-1, BLOCK_TOKENS)
        positions = np.arange(chunk.start, chunk.end, dtype=np.int32)
        np.subtract(positions[:, None], key_positions, distances[row : row + len(positions)])
        row += len(positions)
    # Padding rows see one key, since a softmax over none is not a number.
    distances[row:, 0] = 0
