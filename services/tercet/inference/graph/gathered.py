"""Attention over a paged KV store, from standard operators.

Each layer has one pool, [blocks * 2 * kv_heads, block_tokens, head_size]. A step gathers the blocks
that it needs and attends to them under a mask. The copy buys three things that GroupQueryAttention
lacks: a prefix is stored once, sequences that share it read it once, and the query heads of a group
share one pass over their keys.

A lane is one batch of groups, padded to one shape. `cpu/feeds.py` fills the inputs.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tercet.inference.architectures.description import Architecture, LayerWeights, Norm, Rotary
from tercet.inference.graph.linear import FLOAT32
from tercet.inference.graph.writer import GraphWriter, Value

Indices = NDArray[np.int64]

BLOCK_TOKENS = 8


def plane_count(model: Architecture) -> int:
    """How many rows of a pool one block takes: each head's keys, and then each head's values."""
    return 2 * model.kv_heads


def pool_shape(model: Architecture, block_count: int) -> tuple[int, int, int]:
    return block_count * plane_count(model), BLOCK_TOKENS, model.head_size


def planes_of(blocks: Indices, model: Architecture) -> tuple[Indices, Indices]:
    """The rows of the keys and of the values. [groups, 1, blocks] gives [groups, heads, blocks]."""
    keys = blocks * plane_count(model) + np.arange(model.kv_heads)[:, None]
    return keys, keys + model.kv_heads


def windows(architecture: Architecture) -> set[int | None]:
    """Each lane takes block tables and a mask for each of these."""
    return {layer.window_tokens for layer in architecture.layers}


class Lane(NamedTuple):
    """Which queries, keys and values a lane gathers, and which of those keys each query sees."""

    queries: Value
    keys: Value
    values: Value
    mask: Value


@dataclass(frozen=True)
class LayerStep:
    """One layer's queries, as [tokens * heads, head_size], and its pool with the new keys in it."""

    index: int
    window: int | None
    queries: Value
    pool: Value


class GatheredAttention:
    """Adds the inputs `pool_N`. Binding `updated_pool_N` to the same memory avoids a copy."""

    lane_count = 1

    def __init__(
        self,
        graph: GraphWriter,
        architecture: Architecture,
        positions: Value,
        kv_type: np.dtype[Any] = FLOAT32,
    ) -> None:
        self._kv_type = kv_type
        self._graph = graph
        self._architecture = architecture
        self._positions = positions
        self._angles: dict[Rotary, list[Value]] = {}
        self._slots = graph.input("slots", np.int64, [None, plane_count(architecture), 2])
        self._order = graph.input("order", np.int64, [None])
        self._lanes = [self._declare_lane(lane) for lane in range(self.lane_count)]

    def attend(self, layer_index: int, qkv: Value, weights: LayerWeights) -> Value:
        graph, model = self._graph, self._architecture
        layer, size = model.layers[layer_index], model.head_size
        widths = graph.constant(
            np.array([model.query_heads, model.kv_heads, model.kv_heads]) * size
        )
        queries, keys, values = graph.ops(3, "Split", qkv, widths, axis=-1)
        queries = self._place(queries, model.query_heads, weights.query_norm, layer.rotary)
        keys = self._place(keys, model.kv_heads, weights.key_norm, layer.rotary)

        new = graph.reshape(graph.op("Concat", keys, values, axis=-1), -1, plane_count(model), size)
        pool = graph.input(f"pool_{layer_index}", self._kv_type, [None, BLOCK_TOKENS, size])
        pool = graph.op("ScatterND", pool, self._slots, graph.convert(new, FLOAT32, self._kv_type))
        graph.output(f"updated_pool_{layer_index}", self._kv_type, pool)

        step = LayerStep(layer_index, layer.window_tokens, graph.reshape(queries, -1, size), pool)
        return graph.reshape(self._attend_lanes(step), 1, -1, model.query_heads * size)

    def _attend_lanes(self, step: LayerStep) -> Value:
        return self._pack(self.weigh(*self._gather(step, self._lanes[0][step.window])))

    def weigh(self, queries: Value, keys: Value, values: Value, mask: Value) -> Value:
        """Attention itself. Each is [groups, heads, rows or keys, head_size]; the mask is added."""
        scale, cap = self._architecture.attention_scale, self._architecture.attention_softcap
        return self._graph.op(
            "Attention", queries, keys, values, mask, scale=float(scale), softcap=cap and float(cap)
        )

    def _declare_lane(self, lane: int) -> dict[int | None, Lane]:
        """A lane's inputs, for the layers with each window."""
        queries = self._lane_input(f"queries_{lane}", np.int64, rank=3)
        return {
            window: Lane(
                queries,
                self._lane_input(f"keys_{lane}_{window}", np.int64, rank=3),
                self._lane_input(f"values_{lane}_{window}", np.int64, rank=3),
                self._lane_input(f"mask_{lane}_{window}", np.float32, rank=4),
            )
            for window in windows(self._architecture)
        }

    def _lane_input(self, name: str, dtype: DTypeLike, rank: int) -> Value:
        return self._graph.input(name, dtype, [None] * rank)

    def _gather(self, step: LayerStep, lane: Lane) -> tuple[Value, Value, Value, Value]:
        """The arguments of `weigh`."""
        graph, size = self._graph, self._architecture.head_size
        gathered = (graph.op("Gather", step.pool, table) for table in (lane.keys, lane.values))
        keys, values = (
            graph.reshape(graph.convert(each, self._kv_type, FLOAT32), 0, 0, -1, size)
            for each in gathered
        )
        return graph.op("Gather", step.queries, lane.queries), keys, values, lane.mask

    def _pack(self, *results: Value) -> Value:
        """Put the rows of the lanes' results back in the order of their tokens."""
        graph = self._graph
        rows = [graph.reshape(each, -1, self._architecture.head_size) for each in results]
        joined = graph.op("Concat", *rows, axis=0) if len(rows) > 1 else rows[0]
        return graph.op("Gather", joined, self._order)

    def _place(self, x: Value, heads: int, norm: Norm | None, rotary: Rotary | None) -> Value:
        """Normalise each head, and turn it by its token's position."""
        graph, model = self._graph, self._architecture
        if norm:
            weight = graph.constant(norm.weight, np.float32)
            x = graph.reshape(x, -1, model.head_size)
            x = graph.op("RMSNormalization", x, weight, epsilon=model.norm_epsilon)
            x = graph.reshape(x, 1, -1, heads * model.head_size)
        if rotary is None:
            return x
        if rotary not in self._angles:
            self._angles[rotary] = self._cosines_and_sines(rotary)
        turned = 2 * len(rotary.frequencies)
        return graph.op(
            "RotaryEmbedding",
            x,
            *self._angles[rotary],
            num_heads=heads,
            rotary_embedding_dim=turned,
        )

    def _cosines_and_sines(self, rotary: Rotary) -> list[Value]:
        graph = self._graph
        positions = graph.reshape(graph.cast(self._positions, np.float32), 1, -1, 1)
        angles = graph.op("Mul", positions, graph.constant(rotary.frequencies, np.float32))
        return [graph.scaled(graph.op(name, angles), rotary.amplitude) for name in ("Cos", "Sin")]
