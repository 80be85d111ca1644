"""Lays a step's chunks out for gathered attention, wasting as little as it can on padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.inference.architectures.description import Architecture
from tercet.inference.engine.runtime import Chunk
from tercet.inference.graph.gathered import BLOCK_TOKENS, LANE_COUNT, windows

Feeds = dict[str, NDArray[Any]]

# Reading a key costs about as much as this many tokens attending to it.
_READ_COST = 4
# From this many tokens, a head has enough rows of its own, and folding would only grow the mask.
_UNFOLDED_TOKENS = 32


@dataclass(frozen=True)
class Group:
    """Chunks that attend together to the union of their blocks, each under its own mask."""

    chunks: tuple[Chunk, ...]
    blocks: frozenset[int]
    token_count: int

    @classmethod
    def of(cls, chunk: Chunk) -> "Group":
        return cls((chunk,), frozenset(chunk.blocks), len(chunk.tokens))

    def __add__(self, other: "Group") -> "Group":
        tokens = self.token_count + other.token_count
        return Group(self.chunks + other.chunks, self.blocks | other.blocks, tokens)


Lane = list[Group]
Pass = list[Lane]


def plan_passes(chunks: Sequence[Chunk], pass_cost: float) -> list[Pass]:
    """Divide `chunks` among runs of the graph: one, unless padding would cost more than another.

    `pass_cost` is in tokens attending to one key.
    """
    groups: list[Group] = []
    # Sorting brings together the sequences that share a prefix.
    for group in map(Group.of, sorted(chunks, key=lambda chunk: chunk.blocks)):
        if groups and _cost([joined := groups[-1] + group]) < _cost(groups[-1:]) + _cost([group]):
            groups[-1] = joined
        else:
            groups.append(group)
    lanes = _divide(groups)
    while True:
        finer = [part for lane in lanes for part in _divide(lane)]
        added_passes = -(-len(finer) // LANE_COUNT) - -(-len(lanes) // LANE_COUNT)
        if sum(map(_cost, lanes)) - sum(map(_cost, finer)) <= added_passes * pass_cost:
            return [lanes[at : at + LANE_COUNT] for at in range(0, len(lanes), LANE_COUNT)]
        lanes = finer


def _cost(lane: Lane) -> int:
    return _running_costs(lane)[-1]


def _running_costs(lane: Lane) -> list[int]:
    """The cost of the first group, of the first two padded to one shape, and so on."""
    blocks = accumulate((len(group.blocks) for group in lane), max)
    tokens = accumulate((group.token_count for group in lane), max)
    return [
        count * width * BLOCK_TOKENS * (_READ_COST + height)
        for count, (width, height) in enumerate(zip(blocks, tokens, strict=True), 1)
    ]


def _divide(lane: Lane) -> list[Lane]:
    """The cheapest way to make two lanes of one, if any is cheaper."""
    best, lowest = [lane], _cost(lane)
    for ordered in (
        sorted(lane, key=lambda group: group.token_count),
        sorted(lane, key=lambda group: len(group.blocks)),
    ):
        heads, tails = _running_costs(ordered), _running_costs(ordered[::-1])
        for cut in range(1, len(lane)):
            if (cost := heads[cut - 1] + tails[len(lane) - cut - 1]) < lowest:
                best, lowest = [ordered[:cut], ordered[cut:]], cost
    return best


def chunks_of(lanes: Pass) -> list[Chunk]:
    """The chunks of a pass, in the order in which their tokens are packed."""
    return [chunk for lane in lanes for group in lane for chunk in group.chunks]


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
            feeds |= {f"queries_{index}": queries, **self._keys(lane, index, queries.shape)}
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

    def _keys(self, lane: Lane, index: int, query_shape: tuple[int, ...]) -> Feeds:
        """The blocks that each group gathers, and which of their tokens each row may see."""
        height = max(group.token_count for group in lane)
        width = max(len(group.blocks) for group in lane)
        table = np.empty((len(lane), width), np.int64)
        # How far back each key is from each row's token; negative where it must not be seen.
        distances = np.full((len(lane), height, width * BLOCK_TOKENS), -1, np.int32)
        for group, blocks, group_distances in zip(lane, table, distances, strict=True):
            _place_group(group, blocks, group_distances)
        planes = table[:, None, :] * len(self._planes) + self._planes[:, None]
        keys, values = np.split(planes, 2, axis=1)
        feeds: Feeds = {f"keys_{index}": keys.copy(), f"values_{index}": values.copy()}
        for window in self._windows:
            seen = distances.view(np.uint32) < (window or 2**31)
            mask = np.where(seen, np.float32(0), np.float32(-np.inf))[:, None]
            feeds[f"mask_{index}_{window}"] = np.tile(mask, (1, 1, query_shape[2] // height, 1))
        return feeds


def _place_group(group: Group, table: NDArray[np.int64], distances: NDArray[np.int32]) -> None:
    blocks = list(dict.fromkeys(chain.from_iterable(chunk.blocks for chunk in group.chunks)))
    table[: len(blocks)], table[len(blocks) :] = blocks, blocks[0]
    column_of = dict(zip(blocks, range(len(blocks)), strict=True))
    row = 0
    for chunk in group.chunks:
        key_positions = np.full((len(table), BLOCK_TOKENS), chunk.end, np.int32)
        columns = [column_of[block] for block in chunk.blocks]
        key_positions[columns] = np.arange(len(columns) * BLOCK_TOKENS).reshape(-1, BLOCK_TOKENS)
        positions = np.arange(chunk.start, chunk.end, dtype=np.int32)
        np.subtract(
            positions[:, None], key_positions.ravel(), distances[row : row + len(positions)]
        )
        row += len(positions)
    # Padding rows see one key, since a softmax over none is not a number.
    distances[row:, 0] = 0
