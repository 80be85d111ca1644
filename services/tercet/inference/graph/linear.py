"""Linear layers in floating point, and with weights quantised in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from tercet.inference.architectures.description import (
    Architecture,
    BlockQuantised,
    Floats,
    LayerWeights,
    Linear,
)
from tercet.inference.graph.writer import GraphWriter, Value

BLOCK_WEIGHTS = 32
_SLAB_ROWS = 256
FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class LinearScheme:
    """How weights are stored and multiplied. This one keeps them in the activations' `dtype`."""

    dtype: np.dtype[Any] = field(default=FLOAT32, kw_only=True)

    def __str__(self) -> str:
        return self.dtype.name

    def prepare(self, layer: LayerWeights, architecture: Architecture) -> LayerWeights:
        """Rewrite a layer into one that computes the same and suits this scheme better."""
        return layer

    def project(self, graph: GraphWriter, x: Value, tokens: Value, *linears: Linear) -> list[Value]:
        """Apply each of `linears` to `x`, which is [1, tokens, inputs].

        `tokens` is any value with one element a token, for work that every layer can share.
        """
        return [
            add_bias(graph, self._multiply(graph, x, each), each, self.dtype) for each in linears
        ]

    def project_to_vocabulary(
        self, graph: GraphWriter, x: Value, tokens: Value, head: Linear
    ) -> Value:
        return self.project(graph, x, tokens, head)[0]

    def _multiply(self, graph: GraphWriter, x: Value, linear: Linear) -> Value:
        return graph.op("MatMul", x, graph.constant(linear.weight.T, self.dtype))


@dataclass(frozen=True)
class Blockwise(LinearScheme):
    """A scale for every 32 weights, as in GGUF's Q8_0 and Q4_0, which it carries over exactly."""

    bits: Literal[4, 8]

    def __str__(self) -> str:
        return f"int{self.bits} in blocks, with {self.dtype.name}"

    def project_to_vocabulary(
        self, graph: GraphWriter, x: Value, tokens: Value, head: Linear
    ) -> Value:
        # No later layer averages out the head's error.
        return replace(self, bits=8).project(graph, x, tokens, head)[0]

    def _multiply(self, graph: GraphWriter, x: Value, linear: Linear) -> Value:
        outputs, inputs = linear.weight.shape
        if inputs % BLOCK_WEIGHTS:
            return super()._multiply(graph, x, linear)
        carried = linear.quantised
        blocks = carried if carried and carried.bits <= self.bits else self._quantise(linear)
        codes = blocks.codes.reshape(outputs, -1, BLOCK_WEIGHTS)
        if blocks.bits == 4:
            codes = np.bitwise_or(codes[..., 0::2], codes[..., 1::2] << 4, dtype=np.uint8)
        return graph.op(
            "com.microsoft.MatMulNBits",
            x,
            graph.constant(codes),
            graph.constant(blocks.scales, self.dtype),
            K=inputs,
            N=outputs,
            bits=blocks.bits,
            block_size=BLOCK_WEIGHTS,
            # Level 4 rounds activations to int8, which only the processor needs to be fast.
            accuracy_level=4 if self.dtype == FLOAT32 else None,
        )

    def _quantise(self, linear: Linear) -> BlockQuantised:
        outputs, inputs = linear.weight.shape
        codes = np.empty((outputs, inputs), np.uint8)
        scales = np.empty((outputs, inputs // BLOCK_WEIGHTS), np.float32)
        zero = 2 ** (self.bits - 1)
        for rows, slab in slabs(linear):
            blocks = slab.reshape(-1, BLOCK_WEIGHTS)
            # The largest weight takes the lowest code, which has no positive twin.
            scale = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1) / -zero
            rounded = np.rint(blocks / np.where(scale, scale, 1)) + zero
            codes[rows] = rounded.clip(0, 2 * zero - 1).reshape(slab.shape)
            scales[rows] = scale.reshape(len(slab), -1)
        return BlockQuantised(self.bits, codes, scales)


def add_bias(graph: GraphWriter, x: Value, linear: Linear, dtype: np.dtype[Any] = FLOAT32) -> Value:
    return x if linear.bias is None else graph.op("Add", x, graph.constant(linear.bias, dtype))


def slabs(linear: Linear) -> Iterator[tuple[slice, Floats]]:
    """The weight in float32, a few rows at a time, so that working on it stays in the cache."""
    for start in range(0, len(linear.weight), _SLAB_ROWS):
        rows = slice(start, start + _SLAB_ROWS)
        yield rows, linear.weight[rows].astype(np.float32)


def halves(linear: Linear) -> list[Linear]:
    """The two projections that were joined into `linear`."""
    middle = len(linear.weight) // 2
    bias, blocks = linear.bias, linear.quantised
    return [
        Linear(
            linear.weight[rows],
            None if bias is None else bias[rows],
            blocks and BlockQuantised(blocks.bits, blocks.codes[rows], blocks.scales[rows]),
        )
        for rows in (slice(middle), slice(middle, None))
    ]
