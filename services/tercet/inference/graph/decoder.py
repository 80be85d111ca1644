"""The layers that every architecture is built from.

A step's tokens are packed into one row, [1, tokens, hidden], whichever sequences they are from.
Only attention tells them apart, and each device brings its own.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tercet.inference.architectures.description import Checkpoint, LayerWeights, Norm
from tercet.inference.graph.linear import LinearScheme, halves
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
        self._ids = graph.input("input_ids", np.int64, [1, None])
        self._positions = graph.input("positions", np.int64, [1, None])
        self._wanted = graph.input("logits_indices", np.int64, [None])
        self._attention = make_attention(self._positions)

    def write(self, on_layer_written: Callable[[], object]) -> Value:
        """Returns the logits of the tokens at `logits_indices`, as [1, rows, vocabulary]."""
        residual, branch = self._embed(), None
        for index in range(len(self._architecture.layers)):
            residual, branch = self._layer(index, residual, branch)
            on_layer_written()
        return self._head(residual, branch)

    def _embed(self) -> Value:
        graph = self._graph
        # The table keeps its own type and stays on disk; only the rows in use are ever read.
        table = graph.constant(self._weights.embedding().weight)
        x = graph.cast(graph.op("Gather", table, self._ids), np.float32)
        x = graph.scaled(x, self._architecture.embedding_scale)
        if self._weights.position_embedding:
            table = graph.constant(self._weights.position_embedding(), np.float32)
            x = graph.op("Add", x, graph.op("Gather", table, self._positions))
        return x

    def _layer(self, index: int, residual: Value, branch: Value | None) -> tuple[Value, Value]:
        """A branch is added to the residual by the next norm, which has a fused kernel for it."""
        graph, project = self._graph, self._scheme.project
        weights = self._scheme.prepare(self._weights.layer(index), self._architecture)
        x, residual = self._add_and_norm(residual, branch, weights.attention_norm)
        x = self._attention.attend(index, project(graph, x, weights.qkv)[0], weights)
        if index == len(self._architecture.layers) - 1:
            # The keys and values are stored, so only the rows whose logits are wanted go on.
            x, residual = (graph.op("Gather", each, self._wanted, axis=1) for each in (x, residual))
        (x,) = project(graph, x, weights.attention_output)
        branch = self._branch(x, weights.attention_output_norm)
        x, residual = self._add_and_norm(residual, branch, weights.mlp_norm)
        return residual, self._branch(self._mlp(x, weights), weights.mlp_output_norm)

    def _mlp(self, x: Value, weights: LayerWeights) -> Value:
        graph, project = self._graph, self._scheme.project
        if self._architecture.gated_mlp:
            gate, up = project(graph, x, *halves(weights.mlp_input))
            x = graph.op("Mul", self._activate(gate), up)
        else:
            x = self._activate(project(graph, x, weights.mlp_input)[0])
        return project(graph, x, weights.mlp_output)[0]

    def _activate(self, x: Value) -> Value:
        if self._architecture.activation == "silu":
            return self._graph.op("com.microsoft.QuickGelu", x, alpha=1.0)
        return self._graph.op("com.microsoft.FastGelu", x)

    def _branch(self, x: Value, norm: Norm | None) -> Value:
        if norm:
            x, _ = self._add_and_norm(x, None, norm)
        return self._graph.scaled(x, self._architecture.residual_scale)

    def _head(self, residual: Value, branch: Value | None) -> Value:
        graph, architecture = self._graph, self._architecture
        x, _ = self._add_and_norm(residual, branch, self._weights.final_norm())
        head = self._weights.head()
        # Scaling the input spares a pass over the whole vocabulary.
        before, after = architecture.logit_scale, 1.0
        if head.bias is not None:
            before, after = after, before
        logits = self._scheme.project_to_vocabulary(graph, graph.scaled(x, before), head)
        logits = graph.scaled(logits, after)
        if cap := architecture.logit_softcap:
            logits = graph.scaled(graph.op("Tanh", graph.scaled(logits, 1 / cap)), cap)
        return logits

    def _add_and_norm(self, x: Value, branch: Value | None, norm: Norm) -> tuple[Value, Value]:
        """Returns the sum's norm, and the sum."""
        graph, epsilon = self._graph, self._architecture.norm_epsilon
        rms = self._architecture.norm == "rms"
        given = (each for each in (norm.weight, norm.bias) if each is not None)
        parameters = [graph.constant(each, np.float32) for each in given]
        if branch is None:
            name = "RMSNormalization" if rms else "LayerNormalization"
            return graph.op(name, x, *parameters, epsilon=epsilon), x
        name = f"com.microsoft.Skip{'Simplified' if rms else ''}LayerNormalization"
        normed, mean, deviation, total = graph.ops(4, name, x, branch, *parameters, epsilon=epsilon)
        mean.name = deviation.name = ""  # Unnamed outputs are not computed.
        return normed, total
