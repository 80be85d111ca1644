"""The layers that every architecture is built from.

A step's tokens are packed into one row, [1, tokens, hidden], whichever sequences they are from.
Only attention tells them apart, and each device brings its own.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from tercet.inference.architectures.description import Checkpoint, LayerWeights, Linear, Norm
from tercet.inference.graph.headroom import Headroom, float16_headroom
from tercet.inference.graph.linear import FLOAT32, LinearScheme, halves
from tercet.inference.graph.writer import GraphWriter, Value


class Attention(Protocol):
    """Stores a layer's new keys and values, and attends over the KV store."""

    def attend(self, layer_index: int, qkv: Value, weights: LayerWeights) -> Value:
        """From [1, tokens, queries + keys + values] to [1, tokens, queries]."""
        ...


class Decoder:
    """Writes a model that takes `input_ids`, `positions` and `logits_indices`, all int64."""

    def __init__(
        self,
        graph: GraphWriter,
        checkpoint: Checkpoint,
        scheme: LinearScheme,
        make_attention: Callable[[Value], Attention],
    ) -> None:
        self._graph = graph
        self._architecture = checkpoint.architecture
        self._weights = checkpoint.weights
        self._scheme = scheme
        self._dtype = scheme.dtype
        # The residual outgrows float16 in many models; bfloat16 has the range of float32.
        self._sum_type = FLOAT32 if scheme.dtype == np.float16 else scheme.dtype
        self._ids = graph.input("input_ids", np.int64, [1, None])
        self._positions = graph.input("positions", np.int64, [1, None])
        self._wanted = graph.input("logits_indices", np.int64, [None])
        self._tokens = self._ids
        self._attention = make_attention(self._positions)

    def write(self, on_layer_written: Callable[[], object]) -> Value:
        """Returns the float32 logits at `logits_indices`, as [1, rows, vocabulary]."""
        residual, branch = self._embed(), None
        for index in range(len(self._architecture.layers)):
            residual, branch = self._layer(index, residual, branch)
            on_layer_written()
        return self._head(residual, branch)

    def _embed(self) -> Value:
        """The first residual. Only norms read it, so it is divided in place of scaling branches."""
        graph = self._graph
        # The table keeps its own type, so that the processor can read its rows from the disk.
        table = graph.constant(self._weights.embedding().weight)
        x = graph.cast(graph.op("Gather", table, self._ids), np.float32)
        x = graph.scaled(x, self._architecture.embedding_scale)
        if self._weights.position_embedding:
            table = graph.constant(self._weights.position_embedding(), np.float32)
            x = graph.op("Add", x, graph.op("Gather", table, self._positions))
        x = graph.scaled(x, 1 / self._architecture.residual_scale)
        return graph.convert(x, FLOAT32, self._sum_type)

    def _layer(self, index: int, residual: Value, branch: Value | None) -> tuple[Value, Value]:
        """A branch is added to the residual by the next norm, since a GPU fuses the two."""
        graph, model = self._graph, self._architecture
        weights = self._scheme.prepare(self._weights.layer(index), model)
        room = float16_headroom(weights, model) if self._dtype == np.float16 else Headroom()
        x, residual = self._branch_input(residual, branch, weights.attention_norm)
        x = self._attention.attend(index, self._project(x, weights.qkv)[0], weights)
        if index == len(model.layers) - 1:
            # The keys and values are stored, so only the rows whose logits are wanted go on.
            x, residual = (graph.op("Gather", each, self._wanted, axis=1) for each in (x, residual))
            self._tokens = self._wanted
        x = graph.scaled(x, 1 / room.attention, self._dtype)
        x = self._branch(x, room.attention, weights.attention_output, weights.attention_output_norm)
        x, residual = self._branch_input(residual, x, weights.mlp_norm)
        x = self._widen(x, weights.mlp_input, room.mlp)
        return residual, self._branch(x, room.mlp, weights.mlp_output, weights.mlp_output_norm)

    def _widen(self, x: Value, linear: Linear, divisor: float) -> Value:
        """The MLP's inner values, over `divisor`."""
        graph = self._graph
        if not self._architecture.gated_mlp:
            x = self._activate(self._project(x, linear)[0])
            return graph.scaled(x, 1 / divisor, self._dtype)
        gate, up = self._project(x, *halves(linear))
        return graph.op("Mul", self._activate(gate), graph.scaled(up, 1 / divisor, self._dtype))

    def _project(self, x: Value, *linears: Linear) -> list[Value]:
        return self._scheme.project(self._graph, x, self._tokens, *linears)

    def _activate(self, x: Value) -> Value:
        if self._architecture.activation == "silu":
            return self._graph.op("com.microsoft.QuickGelu", x, alpha=1.0)
        return self._graph.op("com.microsoft.FastGelu", x)

    def _branch_input(self, x: Value, branch: Value | None, norm: Norm) -> tuple[Value, Value]:
        model = self._architecture
        epsilon = model.norm_epsilon / model.residual_scale**2
        normed, total = self._add_and_norm(x, branch, norm, epsilon)
        return self._graph.convert(normed, self._sum_type, self._dtype), total

    def _branch(self, x: Value, divisor: float, linear: Linear, norm: Norm | None) -> Value:
        """What `x`, which has been divided by `divisor`, adds to the residual."""
        if linear.bias is not None and divisor != 1:
            linear = replace(linear, bias=linear.bias / divisor)
        x = self._graph.convert(self._project(x, linear)[0], self._dtype, self._sum_type)
        x = self._graph.scaled(x, divisor, self._sum_type)
        return self._add_and_norm(x, None, norm, self._architecture.norm_epsilon)[0] if norm else x

    def _head(self, residual: Value, branch: Value | None) -> Value:
        graph, architecture = self._graph, self._architecture
        x, _ = self._branch_input(residual, branch, self._weights.final_norm())
        head = self._weights.head()
        # Scaling the input spares a pass over the whole vocabulary.
        before, after = architecture.logit_scale, 1.0
        if head.bias is not None:
            before, after = after, before
        x = graph.scaled(x, before, self._dtype)
        x = self._scheme.project_to_vocabulary(graph, x, self._tokens, head)
        logits = graph.scaled(graph.convert(x, self._dtype, FLOAT32), after)
        return graph.softcapped(logits, architecture.logit_softcap)

    def _add_and_norm(
        self, x: Value, branch: Value | None, norm: Norm, epsilon: float
    ) -> tuple[Value, Value]:
        """Returns the sum's norm, and the sum."""
        graph = self._graph
        rms = self._architecture.norm == "rms"
        given = (each for each in (norm.weight, norm.bias) if each is not None)
        parameters = [graph.constant(each, self._sum_type) for each in given]
        if branch is not None and self._dtype == FLOAT32:
            # On the processor, the fused kernel takes twice as long as the two apart.
            x, branch = graph.op("Add", x, branch), None
        if branch is None:
            name = "RMSNormalization" if rms else "LayerNormalization"
            return graph.op(name, x, *parameters, epsilon=epsilon), x
        name = f"com.microsoft.Skip{'Simplified' if rms else ''}LayerNormalization"
        normed, mean, deviation, total = graph.ops(4, name, x, branch, *parameters, epsilon=epsilon)
        mean.name = deviation.name = ""  # Unnamed outputs are not computed.
        return normed, total
