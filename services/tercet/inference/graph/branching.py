"""Gathered attention for the processor, where a branch of the graph costs less than a node.

Each step takes one of three ways:

- Plain: one lane, run at once.
- Scanned: as many lanes as it uses, so that a prompt chunk and single tokens at several depths do
  not pad each other. Each lane runs in slices, whose keys and values fit the processor's cache.
- Resident: a few tokens deep in one context read most of it from `cpu/resident.py`'s copy.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tercet.inference.architectures.description import Architecture
from tercet.inference.graph.gathered import GatheredAttention, Lane, LayerStep
from tercet.inference.graph.writer import GraphWriter, Value


class BranchingAttention(GatheredAttention):
    """Each lane's inputs gain a first axis, of slices. The other inputs that it adds:

    - `scanned_lanes`, which is 0 for the other two ways.
    - `resident_keys_N` and `resident_values_N`.
    - `key_counts`: how many of the first lane's keys are resident, and how many are gathered.
    """

    lane_count = 6

    def __init__(
        self,
        graph: GraphWriter,
        architecture: Architecture,
        positions: Value,
        kv_type: np.dtype[Any],
    ) -> None:
        super().__init__(graph, architecture, positions, kv_type)
        zero = graph.constant(0)
        self._first_slice = {
            window: Lane(*(graph.op("Gather", each, zero) for each in lane))
            for window, lane in self._lanes[0].items()
        }
        scanned = graph.input("scanned_lanes", np.int64, [1])
        self._scans = [
            graph.op("Greater", scanned, graph.constant(lane)) for lane in range(self.lane_count)
        ]
        self._key_counts = graph.input("key_counts", np.int64, [None])
        self._is_resident = graph.op("Greater", graph.op("Gather", self._key_counts, zero), zero)
        self._in_parts = graph.op("Or", self._is_resident, self._scans[0])

    def _lane_input(self, name: str, dtype: DTypeLike, rank: int) -> Value:
        return super()._lane_input(name, dtype, 1 + rank)

    def _attend_lanes(self, step: LayerStep) -> Value:
        choose, lane = self._graph.choose, self._first_slice[step.window]
        scanned = partial(self._scan_next, step)

        def plain() -> Value:
            return self._pack(self.weigh(*self._gather(step, lane)))

        def resident() -> Value:
            return self._pack(self._weigh_with_resident(step.index, *self._gather(step, lane)))

        if step.window:
            return choose(self._scans[0], scanned, plain)
        # A plain step is the shortest, so it passes only one branch.
        return choose(self._in_parts, lambda: choose(self._is_resident, resident, scanned), plain)

    def _scan_next(self, step: LayerStep, *results: Value) -> Value:
        """Run the lane after those that gave `results`, and the rest as far as they are used."""

        def run(*inputs: Value) -> Value:
            return self.weigh(*self._gather(step, Lane(*inputs)))

        lane = self._lanes[len(results)][step.window]
        results += (self._graph.each(run, *lane, rank=4),)
        if len(results) == self.lane_count:
            return self._pack(*results)
        return self._graph.choose(
            self._scans[len(results)],
            partial(self._scan_next, step, *results),
            partial(self._pack, *results),
        )

    def _weigh_with_resident(
        self, layer_index: int, queries: Value, keys: Value, values: Value, mask: Value
    ) -> Value:
        """Attention over the resident tokens, and then the gathered ones.

        A product repacks its right side and reads its left side in place. So the large arrays go
        on the left, which is why the resident values are stored transposed.
        """
        graph, scale = self._graph, float(self._architecture.attention_scale)
        resident_keys, resident_values = (
            graph.input(f"resident_{name}_{layer_index}", np.float32, [None] * 4)
            for name in ("keys", "values")
        )
        times_transposed = partial(graph.op, "com.microsoft.FusedMatMul", transB=1)
        parts = [times_transposed(each, queries, alpha=scale) for each in (resident_keys, keys)]
        scores = graph.transpose(graph.op("Concat", *parts, axis=2))
        scores = graph.softcapped(scores, self._architecture.attention_softcap)
        weights = graph.op("Softmax", graph.op("Add", scores, mask))
        old, new = graph.ops(2, "Split", weights, self._key_counts, axis=3)
        from_old = graph.transpose(times_transposed(resident_values, old))
        return graph.op("Add", from_old, graph.op("MatMul", new, values))


def write_resident_copier(graph: GraphWriter, kv_type: np.dtype[Any]) -> None:
    """A graph that lays out some of one pool as `resident_keys_N` and `resident_values_N`."""
    pool = graph.input("pool", kv_type, [None] * 3)
    size = graph.op("Shape", pool, start=2)
    shape = graph.op("Concat", graph.constant([0, 0, -1], np.int64), size, axis=0)
    keys, values = (
        graph.op("Reshape", graph.cast(graph.op("Gather", pool, planes), np.float32), shape)
        for planes in (
            graph.input(f"{name}_planes", np.int64, [None] * 3) for name in ("key", "value")
        )
    )
    graph.output("keys", np.float32, keys)
    graph.output("values", np.float32, graph.transpose(values))
