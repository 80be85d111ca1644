"""Keeps one long context laid out for attention, so that each step need not gather it again.

Gathering and repacking take twice as long as reading this copy in place. Making the copy costs
several steps' savings, so it is made only once that much has been lost without it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tercet.inference.architectures.description import Architecture, Floats
from tercet.inference.cpu.lanes import Group, Pass, chunks_of
from tercet.inference.graph.gathered import BLOCK_TOKENS

# With more query rows for each KV head, or fewer blocks, the gathered kernel is as fast.
_MOST_ROWS = 32
_LEAST_BLOCKS = 32
# How many times a block is gathered for the cost of copying it.
_COPY_COST = 4
# Blocks of the copy that a step does not need are read all the same.
_LEAST_SHARE_NEEDED = 0.6


class ResidentPrefix:
    """Copies of full blocks, for the layers that have no window. `bind` gives them to the graph."""

    def __init__(
        self,
        model: Architecture,
        pools: Sequence[Floats],
        most_tokens: int,
        bind: Callable[[str, Floats], object],
    ) -> None:
        self._model = model
        self._pools = {
            index: pool for index, pool in enumerate(pools) if not model.layers[index].window_tokens
        }
        self._most_blocks = (
            min(most_tokens, model.context_tokens) // BLOCK_TOKENS if self._pools else 0
        )
        # Only the part that is used takes memory, and using it again spares the page faults.
        block_size = 2 * model.kv_heads * BLOCK_TOKENS * model.head_size
        self._store = np.empty(self._most_blocks * len(self._pools) * block_size, np.float32)
        self._bind = bind
        self._blocks: list[int | None] = []
        self._places: dict[int, int] = {}
        self._regathered = 0

    def blocks_for(self, lanes: Pass) -> Sequence[int | None]:
        """The copy's blocks if this pass should read it, with None for one that has gone stale.

        Call it before every pass, since it must see which blocks are written.
        """
        for chunk in chunks_of(lanes):
            for block in chunk.blocks[chunk.start // BLOCK_TOKENS :]:
                if block in self._places:
                    self._blocks[self._places.pop(block)] = None
        group, *others = (group for lane in lanes for group in lane)
        rows = group.token_count * self._model.query_heads // self._model.kv_heads
        if others or rows > _MOST_ROWS:
            return ()
        wanted = _finished_blocks(group)[: self._most_blocks]
        if len(wanted) < _LEAST_BLOCKS:
            return ()
        held = len(self._places.keys() & wanted)
        if held < _LEAST_SHARE_NEEDED * len(self._blocks):
            held = 0
        self._regathered += len(wanted) - held
        if self._regathered > _COPY_COST * len(wanted):
            self._copy(wanted)
        elif not held:
            return ()
        return self._blocks

    def clear(self) -> None:
        self._blocks, self._places = [], {}

    def _copy(self, blocks: list[int]) -> None:
        self.clear()
        heads, size = self._model.kv_heads, self._model.head_size
        planes = np.array(blocks) * 2 * heads + np.arange(2 * heads)[:, None]
        free = self._store
        for index, pool in self._pools.items():
            keys, values, free = np.split(
                free, np.array([1, 2]) * planes[:heads].size * pool[0].size
            )
            keys, values = keys.reshape(1, heads, -1, size), values.reshape(1, heads, size, -1)
            keys[:] = pool[planes[:heads]].reshape(keys.shape)
            values[:] = pool[planes[heads:]].reshape(keys.shape).swapaxes(2, 3)
            self._bind(f"resident_keys_{index}", keys)
            self._bind(f"resident_values_{index}", values)
        self._blocks = [*blocks]
        self._places = {block: place for place, block in enumerate(blocks)}
        self._regathered = 0


def _finished_blocks(group: Group) -> list[int]:
    """The blocks that the group reads and does not write."""
    read = (
        block for chunk in group.chunks for block in chunk.blocks[: chunk.start // BLOCK_TOKENS]
    )
    return list(dict.fromkeys(read))
