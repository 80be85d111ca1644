"""Attention over a paged KV store, in the one kernel that GPUs have for it."""

from typing import Any

import numpy as np

from tercet.inference.architectures.description import Architecture, LayerWeights, Rotary
from tercet.inference.graph.writer import GraphWriter, Value

# Steps are padded to a context of at least this, so the rotary tables always cover it.
LEAST_CONTEXT_TOKENS = 512


def fits_paged_kernel(model: Architecture) -> bool:
    """The kernels read heads, and the rotated part of a head, in vectors of eight."""
    turned = [2 * len(layer.rotary.frequencies) for layer in model.layers if layer.rotary]
    return all(size % 16 == 0 for size in (model.head_size, *turned))


def rotary_tables(
    graph: GraphWriter, model: Architecture, rotary: Rotary, dtype: np.dtype[Any]
) -> list[Value]:
    """The cosines and the sines, with a row for each position."""
    positions = np.arange(max(model.context_tokens, LEAST_CONTEXT_TOKENS))
    angles = np.outer(positions, rotary.frequencies)
    return [graph.constant(turn(angles) * rotary.amplitude, dtype) for turn in (np.cos, np.sin)]


class PagedAttention:
    """Adds the inputs `pool_N`, keys and then values for each layer, which are written in place."""

    def __init__(self, graph: GraphWriter, model: Architecture, dtype: np.dtype[Any]) -> None:
        self._graph = graph
        self._model = model
        self._dtype = dtype
        self._tables: dict[Rotary, list[Value]] = {}
        self._layout = [
            graph.input("cumulative_sequence_lengths", np.int32, [None]),
            graph.input("past_sequence_lengths", np.int32, [None]),
            graph.input("block_table", np.int32, [None, None]),
        ]
        self._bounds = graph.input("attention_metadata", np.int32, [3])

    def attend(self, layer_index: int, qkv: Value, weights: LayerWeights) -> Value:
        graph, model, layer = self._graph, self._model, self._model.layers[layer_index]
        shape = [None, None, model.kv_heads, model.head_size]
        pools = [graph.input(f"pool_{2 * layer_index + at}", self._dtype, shape) for at in (0, 1)]
        norms = [
            graph.constant(norm.weight, self._dtype) if norm else None
            for norm in (weights.query_norm, weights.key_norm)
        ]
        result = graph.op(
            "com.microsoft.PagedAttention",
            graph.reshape(qkv, -1, (model.query_heads + 2 * model.kv_heads) * model.head_size),
            *(None, None),  # The keys and values are packed with the queries.
            *pools,
            *self._layout,
            *(self._cosines_and_sines(layer.rotary) if layer.rotary else (None, None)),
            *(None, None),  # slot_mapping and head_sink
            *norms,
            *(None, None),  # the scales of a quantised store
            self._bounds,
            num_heads=model.query_heads,
            kv_num_heads=model.kv_heads,
            scale=float(model.attention_scale),
            softcap=model.attention_softcap and float(model.attention_softcap),
            local_window_size=layer.window_tokens,
            do_rotary=int(layer.rotary is not None),
            qk_norm_epsilon=float(model.norm_epsilon),
        )
        return graph.reshape(result, 1, -1, model.query_heads * model.head_size)

    def _cosines_and_sines(self, rotary: Rotary) -> list[Value]:
        if rotary not in self._tables:
            self._tables[rotary] = rotary_tables(self._graph, self._model, rotary, self._dtype)
        return self._tables[rotary]
