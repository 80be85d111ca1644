"""Linear layers as one int8 product, with a scale for each token and each output.

That is the processor's fastest product, but a few huge activations would set a token's scale and
crush the rest. So inputs are first rotated, in blocks, which spreads the outliers, and the weights
get the same rotation, which leaves the product as it was. No token's scale depends on its
neighbours in the batch.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tercet.inference.architectures.description import Architecture, Floats, LayerWeights, Linear
from tercet.inference.graph.balance import balance
from tercet.inference.graph.linear import Blockwise, LinearScheme, add_bias, slabs
from tercet.inference.graph.writer import GraphWriter, Value

# Smaller blocks spread outliers too little, and larger ones cost more than they gain.
_BLOCK = 64


class _AlreadyRotated(Linear):
    """A layer whose input arrives rotated."""


class RotatedInt8(LinearScheme):
    """Weights that are already quantised in blocks stay so, since a rotation would round twice."""

    def __str__(self) -> str:
        return "int8, rotated"

    def prepare(self, layer: LayerWeights, architecture: Architecture) -> LayerWeights:
        layer = balance(layer, gated_mlp=architecture.gated_mlp)
        if layer.qkv.quantised or layer.attention_output.quantised:
            return layer
        return _rotate_values(layer, architecture)

    def project(self, graph: GraphWriter, x: Value, tokens: Value, *linears: Linear) -> list[Value]:
        first = linears[0]
        if first.quantised:
            return Blockwise(8).project(graph, x, tokens, *linears)
        inputs, block = first.weight.shape[1], 1
        if not isinstance(first, _AlreadyRotated):
            block = math.gcd(inputs, _BLOCK)
            x = graph.op("MatMul", graph.reshape(x, -1, block), graph.constant(_hadamard(block)))
            x = graph.reshape(x, 1, -1, inputs)
        step = graph.scaled(
            graph.op("ReduceMax", graph.op("Abs", x), graph.constant([-1])), 1 / 127
        )
        zero = graph.constant(128, np.uint8)
        # ONNX Runtime merges equal nodes, so this is computed once a step.
        zeros = graph.op("Expand", zero, graph.op("Shape", graph.reshape(tokens, 1, -1, 1)))
        codes = graph.op("QuantizeLinear", x, step, zeros, axis=2, block_size=inputs)
        products = []
        for linear in linears:
            weight, scales = _quantise(linear, block)
            product = graph.op(
                "com.microsoft.MatMulIntegerToFloat",
                codes,
                graph.constant(weight.T),
                step,
                graph.constant(scales),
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
    rotated = _AlreadyRotated(_rotate(output.weight.astype(np.float32), block), output.bias)
    return replace(layer, qkv=Linear(weight, bias), attention_output=rotated)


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
