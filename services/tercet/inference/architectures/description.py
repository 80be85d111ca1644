"""What the graph builder must know about a model, whichever file it came from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Rotary:
    """Rotary positions, pairing dimension i with i + len(frequencies).

    Dimensions past twice the number of frequencies are left as they are.
    """

    frequencies: tuple[float, ...]
    amplitude: float = 1.0


@dataclass(frozen=True)
class LayerAttention:
    """What may differ between one layer's attention and the next."""

    rotary: Rotary | None
    # Counts the token itself.
    window_tokens: int | None = None


@dataclass(frozen=True)
class Architecture:
    """A decoder-only transformer with a norm before each attention and MLP block."""

    name: str
    vocabulary_size: int
    context_tokens: int
    hidden_size: int
    mlp_size: int
    query_heads: int
    kv_heads: int
    head_size: int
    layers: tuple[LayerAttention, ...]
    norm_epsilon: float
    attention_scale: float
    norm: Literal["rms", "layer"] = "rms"
    activation: Literal["silu", "gelu_tanh"] = "silu"
    gated_mlp: bool = True
    tied_embeddings: bool = False
    embedding_scale: float = 1.0
    residual_scale: float = 1.0
    logit_scale: float = 1.0
    attention_softcap: float | None = None
    logit_softcap: float | None = None


@dataclass(frozen=True)
class BlockQuantised:
    """A matrix already quantised, as `(codes - 2**(bits - 1)) * scales` in blocks of 32."""

    bits: Literal[4, 8]
    codes: NDArray[np.uint8]  # [outputs, inputs], one code a byte
    scales: Floats  # [outputs, inputs / 32]


@dataclass(frozen=True)
class Linear:
    """`x @ weight.T + bias`. The weight keeps the float type that its file has."""

    weight: NDArray[np.floating]  # [outputs, inputs]
    bias: Floats | None = None
    # The same weight exactly, when the file holds it in a form that needs no second rounding.
    quantised: BlockQuantised | None = None


@dataclass(frozen=True)
class Norm:
    """The multiplier is final: a checkpoint that stores `weight - 1` has had the 1 added."""

    weight: Floats
    bias: Floats | None = None


@dataclass(frozen=True)
class LayerWeights:
    """One layer, with projections that share an input joined along their outputs."""

    attention_norm: Norm
    qkv: Linear
    attention_output: Linear
    mlp_norm: Norm
    mlp_input: Linear  # gate, then up, when the MLP is gated
    mlp_output: Linear
    query_norm: Norm | None = None  # over each head, before rotary
    key_norm: Norm | None = None
    attention_output_norm: Norm | None = None  # before the residual sum
    mlp_output_norm: Norm | None = None


@dataclass(frozen=True)
class Weights:
    """Readers, so that conversion holds one layer in memory at a time."""

    embedding: Callable[[], Linear]  # [vocabulary, hidden]
    layer: Callable[[int], LayerWeights]
    final_norm: Callable[[], Norm]
    head: Callable[[], Linear]
    position_embedding: Callable[[], Floats] | None = None  # [context, hidden]


@dataclass(frozen=True)
class Checkpoint:
    """A model that the graph builder can build."""

    architecture: Architecture
    weights: Weights
