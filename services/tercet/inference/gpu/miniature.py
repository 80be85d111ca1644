"""A tiny model with random weights that needs the same kernels as a real one."""

from dataclasses import replace

import numpy as np

from tercet.inference.architectures.description import (
    BlockQuantised,
    Checkpoint,
    Floats,
    LayerWeights,
    Linear,
    Norm,
    Weights,
)
from tercet.inference.graph.linear import BLOCK_WEIGHTS, Blockwise, LinearScheme

_HIDDEN, _MLP, _VOCABULARY, _CONTEXT, _WINDOW = 128, 256, 512, 2048, 6


def miniature(checkpoint: Checkpoint, scheme: LinearScheme) -> Checkpoint:
    """It keeps the heads and each kind of layer. `scheme` stores its weights with no rounding."""
    real, template = checkpoint.architecture, checkpoint.weights.layer(0)
    kinds = [replace(each, window_tokens=each.window_tokens and _WINDOW) for each in real.layers]
    kinds = list(dict.fromkeys(kinds))
    model = replace(
        real,
        vocabulary_size=_VOCABULARY,
        context_tokens=_CONTEXT,
        hidden_size=_HIDDEN,
        mlp_size=_MLP,
        layers=tuple(kinds * 2 if len(kinds) == 1 else kinds),
        # With these, a fault in attention is large beside the rest.
        attention_scale=real.head_size**-0.5,
        embedding_scale=1.0,
        residual_scale=1.0,
    )
    random = _RandomWeights(scheme)
    queries, keys = model.query_heads * model.head_size, model.kv_heads * model.head_size

    def optional(norm: Norm | None, size: int) -> Norm | None:
        return norm and random.norm(norm, size)

    layers = [
        LayerWeights(
            attention_norm=random.norm(template.attention_norm, _HIDDEN),
            qkv=random.linear(queries + 2 * keys, _HIDDEN, template.qkv),
            attention_output=random.linear(_HIDDEN, queries, template.attention_output),
            mlp_norm=random.norm(template.mlp_norm, _HIDDEN),
            mlp_input=random.linear(_MLP * (1 + model.gated_mlp), _HIDDEN, template.mlp_input),
            mlp_output=random.linear(_HIDDEN, _MLP, template.mlp_output),
            query_norm=optional(template.query_norm, model.head_size),
            key_norm=optional(template.key_norm, model.head_size),
            attention_output_norm=optional(template.attention_output_norm, _HIDDEN),
            mlp_output_norm=optional(template.mlp_output_norm, _HIDDEN),
        )
        for _ in model.layers
    ]
    embedding, head = (random.linear(_VOCABULARY, _HIDDEN) for _ in range(2))
    final_norm = random.norm(template.mlp_norm, _HIDDEN)
    positions = random.linear(_CONTEXT, _HIDDEN).weight.astype(np.float32)
    weights = Weights(
        embedding=lambda: embedding,
        layer=layers.__getitem__,
        final_norm=lambda: final_norm,
        head=lambda: head,
        position_embedding=checkpoint.weights.position_embedding and (lambda: positions),
    )
    return Checkpoint(model, weights)


class _RandomWeights:
    """Whole numbers times a power of two, which every precision holds exactly."""

    def __init__(self, scheme: LinearScheme) -> None:
        self._bits = scheme.bits if isinstance(scheme, Blockwise) else 8
        self._random = np.random.default_rng(0)

    def linear(self, outputs: int, inputs: int, like: Linear | None = None) -> Linear:
        zero = 2 ** (self._bits - 1)
        codes = self._random.integers(1, 2 * zero, (outputs, inputs), np.uint8)
        scale = np.float32(2 ** np.round(np.log2(np.sqrt(3 / inputs) / zero)))
        scales = np.full((outputs, inputs // BLOCK_WEIGHTS), scale)
        bias = self._small(outputs) if like and like.bias is not None else None
        weight = (codes.astype(np.float32) - zero) * scale
        return Linear(weight, bias, BlockQuantised(self._bits, codes, scales))

    def norm(self, like: Norm, size: int) -> Norm:
        return Norm(1 + self._small(size), None if like.bias is None else self._small(size))

    def _small(self, size: int) -> Floats:
        return (self._random.integers(-4, 5, size) / 32).astype(np.float32)
