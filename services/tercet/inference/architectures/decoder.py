"""The Llama decoder, read from config.json. Every other family states how it differs from this."""

from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, model_validator

from tercet.inference.architectures.description import Architecture, LayerAttention
from tercet.inference.architectures.names import TensorNames
from tercet.inference.architectures.rope import Rope

MAX_LAYERS = 1024
MAX_HEAD_SIZE = 4096

LayerType = Literal["full_attention", "sliding_attention", "attention"]
Activation = Literal["silu", "swish", "gelu_pytorch_tanh", "gelu_new", "gelu_fast"]


class Decoder(BaseModel, allow_inf_nan=False, defer_build=True):
    """Fields have transformers' names and defaults. A `Literal` lists all that can be built."""

    tensors: ClassVar[TensorNames] = TensorNames()

    model_type: str
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: int = Field(gt=0, le=MAX_LAYERS)
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    max_position_embeddings: PositiveInt = 2048
    original_max_position_embeddings: PositiveInt | None = None
    hidden_act: Activation = "silu"
    rms_norm_eps: PositiveFloat = 1e-6
    tie_word_embeddings: bool = False
    sliding_window: PositiveInt | None = None
    layer_types: list[LayerType] | None = None
    rope_theta: float = 10_000
    partial_rotary_factor: float = 1.0
    rope_scaling: dict[str, Any] | None = None
    rope_parameters: dict[str, Any] | None = None
    is_causal: Literal[True] = True

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.num_attention_heads % self.kv_heads:
            raise ValueError("num_attention_heads is not a multiple of num_key_value_heads")
        if not 0 < self.head_size <= MAX_HEAD_SIZE:
            raise ValueError(f"the head size is {self.head_size}, outside 1 to {MAX_HEAD_SIZE}")
        if self.layer_types and len(self.layer_types) != self.num_hidden_layers:
            raise ValueError("layer_types does not have one entry for each layer")
        return self

    def describe(self, wanted_tokens: int | None) -> Architecture:
        """The architecture, given the context that the operator asked for, if any."""
        layers = range(self.num_hidden_layers)
        ropes = [self.rope(layer) for layer in layers]
        contexts = [rope.context_tokens(wanted_tokens) for rope in ropes if rope]
        context_tokens = min(contexts, default=self.max_position_embeddings)
        # A window that no text can outgrow would only keep the model off the faster kernels.
        window = self.sliding_window if (self.sliding_window or 0) < context_tokens else None
        return Architecture(
            name=self.model_type,
            vocabulary_size=self.vocab_size,
            context_tokens=context_tokens,
            hidden_size=self.hidden_size,
            mlp_size=self.intermediate_size,
            query_heads=self.num_attention_heads,
            kv_heads=self.kv_heads,
            head_size=self.head_size,
            layers=tuple(
                LayerAttention(
                    rotary=rope.rotary(self.head_size, wanted_tokens) if rope else None,
                    window_tokens=window if self.slides(layer) else None,
                )
                for layer, rope in enumerate(ropes)
            ),
            norm_epsilon=self.rms_norm_eps,
            attention_scale=self.head_size**-0.5,
            activation="gelu_tanh" if self.hidden_act.startswith("gelu") else "silu",
            tied_embeddings=self.tie_word_embeddings,
        )

    def slides(self, layer: int) -> bool:
        """Whether this layer attends only within the sliding window."""
        if self.layer_types:
            return self.layer_types[layer] == "sliding_attention"
        return self.slides_by_default(layer)

    def slides_by_default(self, layer: int) -> bool:
        """The same, for a config that lists no `layer_types`."""
        return False

    def rope(self, layer: int) -> Rope | None:
        """This layer's rotary positions, if it has them."""
        return self.parse_rope(self.rope_scaling or self.rope_parameters or {})

    def parse_rope(self, parameters: dict[str, Any]) -> Rope:
        """Complete `parameters` with the settings that older configs keep at the top level."""
        settings = {
            "rope_theta": self.rope_theta,
            "partial_rotary_factor": self.partial_rotary_factor,
            "max_position_embeddings": self.max_position_embeddings,
            "original_max_position_embeddings": self.max_position_embeddings,
        } | {key: value for key, value in parameters.items() if value is not None}
        if self.original_max_position_embeddings:
            settings["original_max_position_embeddings"] = self.original_max_position_embeddings
        return Rope.model_validate(settings)
