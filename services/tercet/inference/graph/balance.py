"""Evens out a layer's input channels against their weights, so that both round well.

Dividing a channel and multiplying its column of weights by one factor changes no result. A
channel's size is told from the weights that make it, so no sample text is needed.
"""

from dataclasses import replace

import numpy as np

from tercet.inference.architectures.description import Floats, LayerWeights, Linear, Norm


def balance(layer: LayerWeights, *, gated_mlp: bool) -> LayerWeights:
    """The same layer, but for weights that are already quantised, which must not move."""
    if not layer.qkv.quantised:
        norm, qkv = _after_norm(layer.attention_norm, layer.qkv)
        layer = replace(layer, attention_norm=norm, qkv=qkv)
    if not layer.mlp_input.quantised:
        norm, widening = _after_norm(layer.mlp_norm, layer.mlp_input)
        layer = replace(layer, mlp_norm=norm, mlp_input=widening)
        if gated_mlp and not layer.mlp_output.quantised:
            layer = _after_gate(layer)
    return layer


def _after_norm(norm: Norm, linear: Linear) -> tuple[Norm, Linear]:
    weight = linear.weight.astype(np.float32)
    # Each row gets a scale of its own, so each counts equally.
    rows = _floored(np.linalg.norm(weight, axis=1))
    factors = _factors(np.abs(norm.weight), np.linalg.norm(weight / rows[:, None], axis=0))
    divided = Norm(norm.weight / factors, None if norm.bias is None else norm.bias / factors)
    return divided, Linear(weight * factors, linear.bias)


def _after_gate(layer: LayerWeights) -> LayerWeights:
    """A hidden channel is the product of a gate row and an up row, and the up row is divided."""
    inner, outer = (each.weight.astype(np.float32) for each in (layer.mlp_input, layer.mlp_output))
    gates, ups = np.split(np.linalg.norm(inner * layer.mlp_norm.weight, axis=1), 2)
    factors = _factors(gates * ups, np.linalg.norm(outer, axis=0))
    divisors = np.concatenate([np.ones_like(factors), factors])
    bias = layer.mlp_input.bias
    return replace(
        layer,
        mlp_input=Linear(inner / divisors[:, None], None if bias is None else bias / divisors),
        mlp_output=Linear(outer * factors, layer.mlp_output.bias),
    )


def _factors(channel_sizes: Floats, column_sizes: Floats) -> Floats:
    factors: Floats = np.sqrt(_floored(channel_sizes) / _floored(column_sizes))
    return factors


def _floored(sizes: Floats) -> Floats:
    """So that a channel that is all but dead is not blown up."""
    floored: Floats = np.maximum(sizes, 0.1 * sizes.mean() + 1e-12)
    return floored
