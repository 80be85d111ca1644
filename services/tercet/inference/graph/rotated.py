"""Linear layers as one int8 product, with a scale for each token and each output.

That is the processor's fastest product, but a few huge activations would set a token's scale and
crush the rest. So inputs are first rotated, in blocks, which spreads the outliers, and the weights
get the same rotation, which leaves the product as it was. No token's scale depends on its
neighbours in the batch.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tercet.inference.architectures.description import Architecture, Floats, LayerWeights, Linear
from tercet.inference.graph.linear import Blockwise, LinearScheme, add_bias, slabs
from tercet.inference.graph.writer import GraphWriter, Value

# Smaller blocks spread outliers too little, and larger ones cost more than they gain.
_BLOCK = 64
# An error in the queries and keys moves attention, and so does the most harm.
_ATTENTION_BLOCK = 128


@dataclass(frozen=True)
class _WithBlock(Linear):
    """A layer with a block size of its own. 1 means that its input arrives rotated."""

    block: int = 1


class RotatedInt8(LinearScheme):
    """Weights that are already quantised in blocks stay so, since a rotation would round twice."""

    def __str__(self) -> str:
        return "int8, rotated"

    def prepare(self, layer: LayerWeights, architecture: Architecture) -> LayerWeights:
        if not (layer.qkv.quantised or layer.attention_output.quantised):
            layer = _rotate_values(layer, architecture)
        if architecture.gated_mlp and not (layer.mlp_input.quantised or layer.mlp_output.quantised):
            layer = _balance_mlp(layer)
        return layer

    def project(self, graph: GraphWriter, x: Value, *linears: Linear) -> list[Value]:
        first = linears[0]
        if first.quantised:
            return Blockwise(8).project(graph, x, *linears)
        inputs = first.weight.shape[1]
        block = math.gcd(inputs, first.block if isinstance(first, _WithBlock) else _BLOCK)
        if block > 1:
            x = graph.op("MatMul", graph.reshape(x, -1, block), graph.constant(_hadamard(block)))
            x = graph.reshape(x, 1, -1, inputs)
        peak = graph.op("ReduceMax", graph.op("Abs", x), graph.constant([-1]))
        zero = graph.constant(128, np.uint8)
        step = graph.constant(1 / 127, np.float32)
        codes = graph.op("QuantizeLinear", graph.op("Div", x, peak), step, zero)
        products = []
        for linear in linears:
            weight, scales = _quantise(linear, block)
            product = graph.op(
                "com.microsoft.MatMulIntegerToFloat",
                codes,
                graph.constant(weight.T),
                peak,
                graph.constant(scales / 127, np.float32),
                zero,
            )
            products.append(add_bias(graph, product, linear))
        return products


def _rotate_values(layer: LayerWeights, architecture: Architecture) -> LayerWeights:
    """Attention only averages the values, so the weights that make them can do the rotating."""
    qkv, output = layer.qkv, layer.attention_output
    block = math.gcd(architecture.head_size, 256)
    values = slice(-architecture.kv_heads * architecture.head_size, None)
    weight = qkv.weight.astype(np.float32)
    weight[values] = _rotate(weight[values].T, block).T
    bias = None if qkv.bias is None else qkv.bias.copy()
    if bias is not None:
        bias[values] = _rotate(bias[values], block)
    rotated = _WithBlock(_rotate(output.weight.astype(np.float32), block), output.bias)
    return replace(
        layer, qkv=_WithBlock(weight, bias, block=_ATTENTION_BLOCK), attention_output=rotated
    )


def _balance_mlp(layer: LayerWeights) -> LayerWeights:
    """Even out the hidden channels, which hold the worst outliers, against their output weights.

    A channel's size is told from the norms of its gate and up rows, so no sample text is needed.
    Dividing its up row and multiplying its output column by one factor changes no result.
    """
    inner, outer = (each.weight.astype(np.float32) for each in (layer.mlp_input, layer.mlp_output))
    gate_norms, up_norms = np.split(np.linalg.norm(inner * layer.mlp_norm.weight, axis=1), 2)
    sizes, reaches = gate_norms * up_norms, np.linalg.norm(outer, axis=0)
    # The floors keep a channel that is all but dead from being blown up.
    sizes, reaches = (np.maximum(each, 0.1 * each.mean() + 1e-12) for each in (sizes, reaches))
    factors = np.sqrt(sizes / reaches)
    divisors = np.concatenate([np.ones_like(factors), factors])
    bias = layer.mlp_input.bias
    return replace(
        layer,
        mlp_input=Linear(inner / divisors[:, None], None if bias is None else bias / divisors),
        mlp_output=Linear(outer * factors, layer.mlp_output.bias),
    )


def _quantise(linear: Linear, block: int) -> tuple[NDArray[np.int8], Floats]:
    codes = np.empty(linear.weight.shape, np.int8)
    scales = np.empty(len(codes), np.float32)
    for rows, slab in slabs(linear):
        rotated = _rotate(slab, block)
        scales[rows] = scale = np.abs(rotated).max(1) / 127
        codes[rows] = np.rint(rotated / np.where(scale, scale, 1)[:, None])
    return codes, scales


def _rotate(array: Floats, block: int) -> Floats:
    return (array.reshape(-1, block) @ _hadamard(block)).reshape(array.shape)


@cache
def _hadamard(size: int) -> Floats:
    """An orthogonal matrix of equal magnitudes, with random signs so that no input lines up."""
    index = np.arange(size)
    flips = np.random.RandomState(0).randint(2, size=(size, 1))
    odd = (np.bitwise_count(index[:, None] & index) + flips) % 2
    return np.where(odd, -1, 1).astype(np.float32) / np.float32(math.sqrt(size))
