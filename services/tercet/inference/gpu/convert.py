"""Chooses how a model will run on a GPU, and writes its graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.inference import memory
from tercet.inference.architectures.description import (
    Architecture,
    Checkpoint,
    LayerWeights,
    Linear,
    Rotary,
)
from tercet.inference.engine.picking import GROUP_TOKENS
from tercet.inference.gpu.provider import Paging, Provider, unusable
from tercet.inference.graph.decoder import Attention, Decoder
from tercet.inference.graph.gathered import BLOCK_TOKENS, GatheredAttention, pool_shape
from tercet.inference.graph.likeliest import NEVER, summarise
from tercet.inference.graph.linear import FLOAT32, Blockwise, LinearScheme
from tercet.inference.graph.paged import PagedAttention, fits_paged_kernel, rotary_tables
from tercet.inference.graph.writer import GraphWriter, Value


@dataclass(frozen=True)
class Plan:
    """How a model runs. With no `paging`, it attends as it does on the processor."""

    precision: str
    scheme: LinearScheme
    paging: Paging | None

    def __str__(self) -> str:
        return f"{self.scheme}, {'paged' if self.paging else 'gathered'}"

    @property
    def block_tokens(self) -> int:
        return self.paging.block_tokens if self.paging else BLOCK_TOKENS

    @property
    def kv_type(self) -> np.dtype[Any]:
        return self.scheme.dtype if self.paging else FLOAT32

    def weight_bytes(self, model: Architecture) -> int:
        """The embedding table is on the device too."""
        table = model.vocabulary_size * model.hidden_size * self.scheme.dtype.itemsize
        return memory.weight_bytes(model, self.precision) + table

    def kv_bytes_per_token(self, model: Architecture) -> int:
        return memory.kv_bytes_per_token(model, self.kv_type.itemsize)

    def pool_shape(self, model: Architecture, blocks: int) -> tuple[int, ...]:
        if self.paging:
            return blocks, self.block_tokens, model.kv_heads, model.head_size
        return pool_shape(model, blocks)


def make_plan(provider: Provider, model: Architecture, precision: str) -> Plan:
    if precision == "bfloat16" and provider.half.name != precision:
        raise unusable(provider.name, "this GPU has no bfloat16. Use --precision float16.")
    scheme: LinearScheme
    if precision in ("int8", "int4"):
        scheme = Blockwise(8 if precision == "int8" else 4, dtype=provider.half)
    else:
        scheme = LinearScheme(dtype=np.dtype(precision))
    paged = precision != "float32" and fits_paged_kernel(model)
    return Plan(precision, scheme, provider.paging(model) if paged else None)


def write_model(
    checkpoint: Checkpoint,
    plan: Plan,
    width: int,
    graph: GraphWriter,
    on_layer_written: Callable[[], object] = lambda: None,
) -> None:
    """Write a graph whose outputs are `logits` and their `summary`.

    The logits are [rows, groups, GROUP_TOKENS], with NEVER past the first `width`.
    """
    model, weights, dtype = checkpoint.architecture, checkpoint.weights, plan.scheme.dtype

    def attention(positions: Value) -> Attention:
        if plan.paging:
            return PagedAttention(graph, model, dtype)
        return _PlainAttention(graph, model, positions, dtype)

    padded = width + -width % GROUP_TOKENS
    fitted = replace(
        weights,
        embedding=lambda: Linear(weights.embedding().weight.astype(dtype, copy=False)),
        head=lambda: _with_rows(weights.head(), width, padded),
    )
    logits = Decoder(graph, Checkpoint(model, fitted), plan.scheme, attention).write(
        on_layer_written
    )
    padding = np.where(np.arange(padded) < width, 0, NEVER).reshape(-1, GROUP_TOKENS)
    # A kernel must come last: Reshape would copy to the output, and WebGPU replays no copies.
    logits = graph.reshape(logits, -1, *padding.shape)
    logits = graph.op("Add", logits, graph.constant(padding, np.float32))
    graph.output("logits", np.float32, logits)
    graph.output("summary", np.float32, summarise(graph, logits))


def _with_rows(linear: Linear, kept: int, total: int) -> Linear:
    """The first `kept` outputs, and then zeros. A round size also gets faster kernels."""

    def fit(array: NDArray[Any]) -> NDArray[Any]:
        zeros = np.zeros((total - kept, *array.shape[1:]), array.dtype)
        return np.concatenate([array[:kept], zeros])

    bias, blocks = linear.bias, linear.quantised
    return Linear(
        fit(linear.weight),
        None if bias is None else fit(bias),
        blocks and replace(blocks, codes=fit(blocks.codes), scales=fit(blocks.scales)),
    )


class _PlainAttention(GatheredAttention):
    """In float32, and without the operators Attention, Cos and Sin, which WebGPU lacks."""

    def __init__(
        self, graph: GraphWriter, model: Architecture, positions: Value, dtype: np.dtype[Any]
    ) -> None:
        super().__init__(graph, model, positions)
        self._dtype = dtype

    def attend(self, layer_index: int, qkv: Value, weights: LayerWeights) -> Value:
        qkv = self._confine_overflow(self._graph.cast(qkv, np.float32))
        return self._graph.cast(super().attend(layer_index, qkv, weights), self._dtype)

    def _confine_overflow(self, qkv: Value) -> Value:
        """Give a token that overflowed NaN for its key, which a mask can hide, and 0 for its value.

        Even with no weight, a value of NaN would spoil every sequence that gathers its block.
        """
        graph, model = self._graph, self._architecture
        zero_or_nan = graph.scaled(graph.op("ReduceSum", qkv, graph.constant([2])), 0)
        finite = graph.op("Less", zero_or_nan, graph.constant(1, FLOAT32))
        heads = [model.query_heads + model.kv_heads, model.kv_heads]
        spoilt = np.repeat([np.nan, 0], np.multiply(heads, model.head_size))
        return graph.op("Where", finite, qkv, graph.constant(spoilt, FLOAT32))

    def weigh(self, queries: Value, keys: Value, values: Value, mask: Value) -> Value:
        graph, model = self._graph, self._architecture
        scores = graph.op("MatMul", queries, graph.transpose(keys))
        scores = graph.softcapped(
            graph.scaled(scores, model.attention_scale), model.attention_softcap
        )
        hidden = graph.op("Less", mask, graph.constant(0, FLOAT32))
        scores = graph.op("Where", hidden, graph.constant(NEVER, FLOAT32), scores)
        return graph.op("MatMul", graph.op("Softmax", scores), values)

    def _cosines_and_sines(self, rotary: Rotary) -> list[Value]:
        tables = rotary_tables(self._graph, self._architecture, rotary, FLOAT32)
        return [self._graph.op("Gather", table, self._positions) for table in tables]
