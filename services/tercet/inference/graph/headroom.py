"""Finds from a layer's weights how far its inner values must be scaled down to fit float16.

A norm's output has a fixed length, so the weights alone bound each value that is projected from
it, whatever the prompt. The huge activations of trained models come close to that bound, since
they arise where the input lines up with a few rows.
"""

import math
from typing import NamedTuple

import numpy as np

from tercet.inference.architectures.description import (
    Architecture,
    Floats,
    LayerWeights,
    Linear,
    Norm,
)
from tercet.inference.graph.linear import slabs

# Half of float16's range, since the last projection's reach is an estimate and no bound.
_LARGEST = 2.0**15
# The smallest normal float16 is 1 over this.
_MOST_DIVISOR = 2.0**14


class Headroom(NamedTuple):
    """Powers of two that divide each branch before its last projection, and multiply it after."""

    attention: float = 1.0
    mlp: float = 1.0


def float16_headroom(layer: LayerWeights, model: Architecture) -> Headroom:
    # Attention averages values, so it reaches no further than they do.
    values = _reach(layer.qkv, layer.attention_norm).reshape(-1, model.head_size)[-model.kv_heads :]
    attended = values.repeat(model.query_heads // model.kv_heads, axis=0).reshape(-1)
    # No activation makes a value larger.
    inner = _reach(layer.mlp_input, layer.mlp_norm).reshape(1 + model.gated_mlp, -1).prod(axis=0)
    return Headroom(_divisor(attended, layer.attention_output), _divisor(inner, layer.mlp_output))


def _reach(linear: Linear, norm: Norm) -> Floats:
    """The largest magnitude of each output of `linear`, over all that `norm` can give it."""
    reach = _row_lengths(linear, norm.weight) * math.sqrt(len(norm.weight))
    if norm.bias is not None:
        reach += np.concatenate([np.abs(slab @ norm.bias) for _, slab in slabs(linear)])
    return reach if linear.bias is None else reach + np.abs(linear.bias)


def _divisor(reach: Floats, projection: Linear) -> float:
    """Inputs cannot all peak at once, so their parts in an output add up as squares do."""
    peak = float(max(reach.max(), _row_lengths(projection, reach).max()))
    # Weights that are not finite compare false, and are left for the self-check to report.
    if not peak > _LARGEST:
        return 1.0
    return 2.0 ** math.ceil(math.log2(min(peak / _LARGEST, _MOST_DIVISOR)))


def _row_lengths(linear: Linear, input_scales: Floats) -> Floats:
    squares = np.square(input_scales, dtype=np.float32)
    sums: Floats = np.concatenate([np.square(slab) @ squares for _, slab in slabs(linear)])
    return np.sqrt(sums)
