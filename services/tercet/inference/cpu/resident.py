"""Keeps one long context laid out for attention, so that each step need not gather it again.

Gathering and repacking take twice as long as reading this copy in place. Making the copy costs
several steps' savings, so it is made only once that much has been lost without it.
"""

import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.inference.architectures.description import Architecture
from tercet.inference.cpu.lanes import Group, Pass, chunks_of
from tercet.inference.graph.gathered import BLOCK_TOKENS, planes_of, pool_shape
from tercet.inference.graph.writer import GRAPH_FILE
from tercet.inference.sessions import cpu_session, ort

# With more query rows for each KV head, or so few keys and values that a layer's fit the cache,
# gathering is as fast.
_MOST_ROWS = 32
_LEAST_LAYER_BYTES = 3 * 2**20
# How many times a block is gathered for the cost of copying it.
_COPY_COST = 4
# Blocks of the copy that a step does not need are read all the same.
_LEAST_SHARE_NEEDED = 0.6


class ResidentPrefix:
    """Float32 copies of full blocks, for the layers that have no window, bound to `binding`."""

    def __init__(
        self,
        graph: Path,
        model: Architecture,
        pools: Sequence[NDArray[Any]],
        most_bytes: int,
        binding: ort.IOBinding,
    ) -> None:
        self._model = model
        self._binding = binding
        self._pools = {
            index: pool for index, pool in enumerate(pools) if not model.layers[index].window_tokens
        }
        block_bytes = 4 * math.prod(pool_shape(model, block_count=1))
        self._least_blocks = max(1, _LEAST_LAYER_BYTES // block_bytes)
        self._most_blocks = most_bytes // (len(self._pools) * block_bytes) if self._pools else 0
        # Only the part that is used takes memory, and using it again spares the page faults.
        self._store = np.empty(most_bytes // 4, np.float32)
        if self._most_blocks:
            self._copier = cpu_session(graph.parent / "copier" / GRAPH_FILE, threads=1)
        self._blocks: list[int | None] = []
        self._places: dict[int, int] = {}
        self._regathered = 0

    def prepare(self, lanes: Pass) -> Sequence[int | None]:
        """Call before every pass. Returns the copy's blocks, or none if the pass should gather.

        It forgets the blocks that the pass overwrites, which become None, and may copy afresh.
        """
        self._forget_overwritten(lanes)
        group, *others = (group for lane in lanes for group in lane)
        rows = group.token_count * self._model.query_heads // self._model.kv_heads
        if others or rows > _MOST_ROWS:
            return ()
        wanted = _finished_blocks(group)[: self._most_blocks]
        if len(wanted) < self._least_blocks:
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

    def _forget_overwritten(self, lanes: Pass) -> None:
        for chunk in chunks_of(lanes):
            for block in chunk.blocks[chunk.start // BLOCK_TOKENS :]:
                if block in self._places:
                    self._blocks[self._places.pop(block)] = None

    def _copy(self, blocks: list[int]) -> None:
        self.clear()
        heads, size = self._model.kv_heads, self._model.head_size
        tokens, copying = len(blocks) * BLOCK_TOKENS, self._copier.io_binding()
        key_planes, value_planes = planes_of(np.array([[blocks]], np.int64), self._model)
        copying.bind_cpu_input("key_planes", key_planes)
        copying.bind_cpu_input("value_planes", value_planes)
        store = self._store[: len(self._pools) * 2 * heads * tokens * size]
        parts = iter(store.reshape(2 * len(self._pools), -1))
        for index, pool in self._pools.items():
            copying.bind_cpu_input("pool", pool)
            for name, shape in (("keys", (tokens, size)), ("values", (size, tokens))):
                part = ort.OrtValue.ortvalue_from_numpy(next(parts).reshape(1, heads, *shape))
                copying.bind_ortvalue_output(name, part)
                self._binding.bind_ortvalue_input(f"resident_{name}_{index}", part)
            self._copier.run_with_iobinding(copying)
        self._blocks = [*blocks]
        self._places = {block: place for place, block in enumerate(blocks)}
        self._regathered = 0


def _finished_blocks(group: Group) -> list[int]:
    """The blocks that the group reads and does not write."""
    tables = (chunk.blocks[: chunk.start // BLOCK_TOKENS] for chunk in group.chunks)
    return list(dict.fromkeys(chain.from_iterable(tables)))
