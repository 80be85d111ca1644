"""Gathered attention for the processor, where a branch of the graph costs less than a node.

A step runs only as many lanes as it uses, so a prompt chunk and single tokens at several depths
can share it without padding each other. A step of few tokens deep in one context reads most of it
from `cpu/resident.py`'s copy, and gathers only the rest.
"""

from functools import partial
from typing import Any

import numpy as np

from tercet.inference.architectures.description import Architecture
from tercet.inference.graph.gathered import GatheredAttention, LayerStep
from tercet.inference.graph.writer import GraphWriter, Value


class BranchingAttention(GatheredAttention):
    """Adds the inputs `lanes_used`, `resident_keys_N`, `resident_values_N` and `key_counts`.

    The last is how many of the first lane's keys are resident, and how many are gathered.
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
        used = graph.input("lanes_used", np.int64, [1])
        self._uses_lane = {
            lane: graph.op("Greater", used, graph.constant(lane))
            for lane in range(1, self.lane_count)
        }
        self._key_counts = graph.input("key_counts", np.int64, [None])
        resident_count = graph.op("Gather", self._key_counts, graph.constant(0))
        self._uses_resident = graph.op("Greater", resident_count, graph.constant(0))
        self._in_parts = graph.op("Or", self._uses_resident, self._uses_lane[1])

    def _attend_lanes(self, step: LayerStep) -> Value:
        first = self._gather(step, lane=0)
        if self._architecture.layers[step.index].window_tokens:
            return self._finish(step, self.weigh(*first))

        def in_parts() -> Value:
            return self._graph.choose(
                self._uses_resident,
                lambda: self._pack(self._weigh_with_resident(step.index, *first)),
                lambda: self._add_lane(step, self.weigh(*first)),
            )

        # The commonest step is also the shortest, so it passes the fewest branches.
        return self._graph.choose(self._in_parts, in_parts, lambda: self._pack(self.weigh(*first)))

    def _finish(self, step: LayerStep, *results: Value) -> Value:
        """Run the lanes after those that gave `results`, as far as the step uses them."""
        if len(results) == self.lane_count:
            return self._pack(*results)
        return self._graph.choose(
            self._uses_lane[len(results)],
            lambda: self._add_lane(step, *results),
            lambda: self._pack(*results),
        )

    def _add_lane(self, step: LayerStep, *results: Value) -> Value:
        return self._finish(step, *results, self.weigh(*self._gather(step, lane=len(results))))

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
        scores = self._cap(graph.transpose(graph.op("Concat", *parts, axis=2)))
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
