"""Works out which blocks a lane gathers, and which of their keys each of its tokens may see."""

from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tercet.inference.cpu.lanes import Lane
from tercet.inference.engine.runtime import Chunk
from tercet.inference.graph.gathered import BLOCK_TOKENS

Item = TypeVar("Item")
# The position at which each block starts, of those that a chunk can see.
_Starts = dict[int | None, int]

# Past every position: the reach of a layer with no window, and where a hidden block starts.
_FAR = 2**30
_OFFSETS = np.arange(BLOCK_TOKENS, dtype=np.int32)


class View(NamedTuple):
    """Each group's blocks, [groups, 1, blocks], and its mask, [groups, 1, tokens, keys]."""

    blocks: NDArray[np.int64]
    mask: NDArray[np.float32]


def view_of(lane: Lane, window: int | None, resident: Sequence[int | None]) -> View:
    """`resident` blocks are not gathered, and their keys come first in the mask."""
    reach, skipped = window or _FAR, set(resident)
    seen = [[_block_starts(chunk, reach) for chunk in group.chunks] for group in lane]
    tables = [
        [block for block in dict.fromkeys(chain(*each)) if block not in skipped] for each in seen
    ]
    width = max(map(len, tables))
    columns = [[*resident, *table] + [None] * (width - len(table)) for table in tables]
    starts = [
        [chunk_starts.get(block, _FAR) for block in blocks]
        for blocks, group_starts in zip(columns, seen, strict=True)
        for chunk_starts in group_starts
    ]
    return View(np.array(_padded(tables), np.int64)[:, None], _mask(lane, starts, reach))


def _block_starts(chunk: Chunk, reach: int) -> _Starts:
    first = max(0, chunk.start - reach + 1) // BLOCK_TOKENS
    positions = range(first * BLOCK_TOKENS, chunk.end, BLOCK_TOKENS)
    return dict(zip(chunk.blocks[first:], positions, strict=True))


def _mask(lane: Lane, starts: list[list[int]], reach: int) -> NDArray[np.float32]:
    """`starts` has, for each chunk, the position at which each of its group's columns starts."""
    numbers = count()
    rows = [
        [
            (number, position)
            for chunk, number in zip(group.chunks, numbers, strict=False)
            for position in range(chunk.start, chunk.end)
        ]
        for group in lane
    ]
    tokens = np.array(_padded(rows), np.int32)[:, None]
    key_positions = (np.array(starts, np.int32)[..., None] + _OFFSETS).reshape(len(starts), -1)
    distances = tokens[..., 1:] - key_positions[tokens[..., 0]]
    # As unsigned numbers, the distances to later keys are beyond any reach.
    return np.where(distances.view(np.uint32) < reach, np.float32(0), np.float32(-np.inf))


def _padded(lists: list[list[Item]]) -> list[list[Item]]:
    """Padding repeats a real item: a spare row must see some key, or its softmax is no number."""
    length = max(map(len, lists))
    return [each + each[:1] * (length - len(each)) for each in lists]
