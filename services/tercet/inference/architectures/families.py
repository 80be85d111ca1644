"""The model families that Tercet builds, each as its differences from Llama."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from tercet.inference.architectures.decoder import Activation, Decoder
from tercet.inference.architectures.description import Architecture
from tercet.inference.architectures.names import TensorNames
from tercet.inference.architectures.rope import Rope


class Mistral(Decoder):
    num_key_value_heads: PositiveInt | None = 8
    max_position_embeddings: PositiveInt = 131_072
    sliding_window: PositiveInt | None = 4096

    def slides_by_default(self, layer: int) -> bool:
        return True


class Qwen2(Decoder):
    """Qwen2 and 2.5. Their projections have biases, which are read wherever a file has them."""

    max_position_embeddings: PositiveInt = 32_768
    sliding_window: PositiveInt | None = 4096
    use_sliding_window: bool = False
    max_window_layers: int = 28

    def slides(self, layer: int) -> bool:
        return self.use_sliding_window and super().slides(layer)

    def slides_by_default(self, layer: int) -> bool:
        return layer >= self.max_window_layers


class Qwen3(Qwen2):
    tensors: ClassVar = TensorNames(query_norm="self_attn.q_norm", key_norm="self_attn.k_norm")

    head_dim: PositiveInt | None = 128


class SmolLM3(Decoder):
    """Every fourth layer has no positions at all."""

    num_key_value_heads: PositiveInt | None = 4
    max_position_embeddings: PositiveInt = 32_768
    tie_word_embeddings: bool = True
    rope_theta: float = 2_000_000
    use_sliding_window: bool = False
    no_rope_layer_interval: PositiveInt = 4
    # Despite its name, this is true for the layers that do have rope.
    no_rope_layers: list[bool] | None = None

    def rope(self, layer: int) -> Rope | None:
        if self.no_rope_layers and layer < len(self.no_rope_layers):
            has_rope = self.no_rope_layers[layer]
        else:
            has_rope = (layer + 1) % self.no_rope_layer_interval != 0
        return super().rope(layer) if has_rope else None

    def slides_by_default(self, layer: int) -> bool:
        return self.use_sliding_window and self.rope(layer) is None


class Phi3(Decoder):
    """Phi-3, 3.5 and 4."""

    tensors: ClassVar = TensorNames(qkv=("self_attn.qkv_proj",), mlp_input=("mlp.gate_up_proj",))

    max_position_embeddings: PositiveInt = 4096
    original_max_position_embeddings: PositiveInt | None = 4096
    rms_norm_eps: PositiveFloat = 1e-5

    def slides_by_default(self, layer: int) -> bool:
        return True

    def parse_rope(self, parameters: dict[str, Any]) -> Rope:
        # The first releases called long rope "su" or "yarn".
        renamed = {"rope_type": "longrope"} if "long_factor" in parameters else {}
        return super().parse_rope(parameters | renamed)


class Gemma2(Decoder):
    """Norms after each block as well as before it, and capped scores and logits."""

    tensors: ClassVar = TensorNames(
        attention_output_norm="post_attention_layernorm",
        mlp_norm="pre_feedforward_layernorm",
        mlp_output_norm="post_feedforward_layernorm",
        norm_offset=1.0,
    )

    num_attention_heads: PositiveInt = 8
    num_key_value_heads: PositiveInt | None = 4
    head_dim: PositiveInt | None = 256
    max_position_embeddings: PositiveInt = 8192
    hidden_act: Activation = Field("gelu_pytorch_tanh", validation_alias="hidden_activation")
    tie_word_embeddings: bool = True
    sliding_window: PositiveInt | None = 4096
    sliding_window_pattern: PositiveInt = 2
    query_pre_attn_scalar: PositiveFloat = 256
    attn_logit_softcapping: PositiveFloat | None = 50.0
    final_logit_softcapping: PositiveFloat | None = 30.0
    use_bidirectional_attention: Literal[False] | None = None

    def slides_by_default(self, layer: int) -> bool:
        return (layer + 1) % self.sliding_window_pattern != 0

    def describe(self, wanted_tokens: int | None) -> Architecture:
        return replace(
            super().describe(wanted_tokens),
            attention_scale=self.query_pre_attn_scalar**-0.5,
            embedding_scale=self.hidden_size**0.5,
            attention_softcap=self.attn_logit_softcapping,
            logit_softcap=self.final_logit_softcapping,
        )


class Gemma3(Gemma2):
    """The text model. Its sliding layers have a rope of their own, which is never scaled."""

    tensors: ClassVar = replace(
        Gemma2.tensors, query_norm="self_attn.q_norm", key_norm="self_attn.k_norm"
    )

    vocab_size: PositiveInt = 262_208
    max_position_embeddings: PositiveInt = 131_072
    sliding_window_pattern: PositiveInt = 6
    attn_logit_softcapping: None = None
    final_logit_softcapping: PositiveFloat | None = None
    rope_theta: float = 1_000_000
    rope_local_base_freq: float = 10_000
    rope_parameters: dict[str, dict[str, Any] | None] | None = None

    def rope(self, layer: int) -> Rope | None:
        by_layer_type = self.rope_parameters or {}
        if self.slides(layer):
            local = by_layer_type.get("sliding_attention") or {}
            return self.parse_rope({"rope_theta": self.rope_local_base_freq} | local)
        scaling = self.rope_scaling or {}
        return self.parse_rope((by_layer_type.get("full_attention") or {}) | scaling)


class Granite(Decoder):
    """Granite 3: Llama with four multipliers."""

    attention_multiplier: PositiveFloat = 1.0
    embedding_multiplier: PositiveFloat = 1.0
    residual_multiplier: PositiveFloat = 1.0
    logits_scaling: PositiveFloat = 1.0
    position_embedding_type: str | None = "rope"

    def rope(self, layer: int) -> Rope | None:
        return super().rope(layer) if self.position_embedding_type == "rope" else None

    def describe(self, wanted_tokens: int | None) -> Architecture:
        return replace(
            super().describe(wanted_tokens),
            attention_scale=self.attention_multiplier,
            embedding_scale=self.embedding_multiplier,
            residual_scale=self.residual_multiplier,
            logit_scale=1 / self.logits_scaling,
        )


class Granite4(Granite):
    """The dense Granite 4.0 models, which share a config with those that have Mamba or experts."""

    tensors: ClassVar = TensorNames(
        mlp_input=("shared_mlp.input_linear",), mlp_output="shared_mlp.output_linear"
    )

    intermediate_size: PositiveInt = Field(validation_alias="shared_intermediate_size")
    layer_types: list[Literal["attention", "full_attention"]]  # type: ignore[assignment]
    num_local_experts: Literal[0]
    position_embedding_type: str | None = None


class GPT2(Decoder):
    """Learned positions, layer norms and an MLP with no gate."""

    tensors: ClassVar = TensorNames(
        embedding="wte",
        position_embedding="wpe",
        final_norm="ln_f",
        layer="h.{}.",
        attention_norm="ln_1",
        qkv=("attn.c_attn",),
        attention_output="attn.c_proj",
        mlp_norm="ln_2",
        mlp_input=("mlp.c_fc",),
        mlp_output="mlp.c_proj",
        transposed=True,
    )

    max_position_embeddings: PositiveInt = 1024
    hidden_act: Activation = Field("gelu_new", validation_alias="activation_function")
    rms_norm_eps: PositiveFloat = Field(1e-5, validation_alias="layer_norm_epsilon")
    tie_word_embeddings: bool = True
    scale_attn_weights: Literal[True] = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False

    @model_validator(mode="before")
    @classmethod
    def _use_the_usual_names(cls, config: dict[str, Any]) -> dict[str, Any]:
        usual = {
            "n_embd": "hidden_size",
            "n_inner": "intermediate_size",
            "n_layer": "num_hidden_layers",
            "n_head": "num_attention_heads",
            "n_positions": "max_position_embeddings",
        }
        config = {usual.get(key, key): value for key, value in config.items() if value is not None}
        if isinstance(width := config.get("hidden_size"), int):
            config.setdefault("intermediate_size", 4 * width)
        return config

    def rope(self, layer: int) -> None:
        return None

    def describe(self, wanted_tokens: int | None) -> Architecture:
        return replace(super().describe(wanted_tokens), norm="layer", gated_mlp=False)


# By the `model_type` of config.json. SmolLM2 is a Llama.
FAMILIES: dict[str, type[Decoder]] = {
    "llama": Decoder,
    "mistral": Mistral,
    "ministral": Mistral,
    "qwen2": Qwen2,
    "qwen3": Qwen3,
    "smollm3": SmolLM3,
    "phi3": Phi3,
    "gemma2": Gemma2,
    "gemma3": Gemma3,
    "gemma3_text": Gemma3,
    "granite": Granite,
    "granitemoehybrid": Granite4,
    "gpt2": GPT2,
}
