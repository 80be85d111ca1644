"""Restates a GGUF model's metadata as the config.json that it was converted from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tercet.errors import SetupError
from tercet.inference.architectures.names import TensorNames
from tercet.inference.architectures.tensors import StoredTensor
from tercet.model.gguf import Metadata

ROPE_TENSORS = {
    "rope_freqs.weight": "divisors",
    "rope_factors_short.weight": "short_factor",
    "rope_factors_long.weight": "long_factor",
}

_NAMES = TensorNames(
    embedding="token_embd",
    final_norm="output_norm",
    head="output",
    layer="blk.{}.",
    attention_norm="attn_norm",
    qkv=("attn_q", "attn_k", "attn_v"),
    attention_output="attn_output",
    mlp_norm="ffn_norm",
    mlp_input=("ffn_gate", "ffn_up"),
    mlp_output="ffn_down",
)
_INTERLEAVED = replace(_NAMES, interleaved_rotary=True)
_JOINED = replace(_NAMES, qkv=("attn_qkv",), mlp_input=("ffn_up",))
_GEMMA = replace(
    _NAMES, attention_output_norm="post_attention_norm", mlp_output_norm="post_ffw_norm"
)

# By `general.architecture`, which for all of these is also the family's `model_type`.
GGUF_NAMES = {
    "llama": _INTERLEAVED,
    "mistral": _INTERLEAVED,
    "granite": _INTERLEAVED,
    "smollm3": _INTERLEAVED,
    "qwen2": _NAMES,
    "qwen3": replace(_NAMES, query_norm="attn_q_norm", key_norm="attn_k_norm"),
    "gemma2": _GEMMA,
    "gemma3": replace(_GEMMA, query_norm="attn_q_norm", key_norm="attn_k_norm"),
    "phi3": _JOINED,
    "gpt2": replace(_JOINED, position_embedding="position_embd"),
}

_CONFIG_KEYS = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "block_count": "num_hidden_layers",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.causal": "is_causal",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.layer_norm_epsilon": "layer_norm_epsilon",
    "attention.sliding_window": "sliding_window",
    "attention.sliding_window_pattern": "sliding_window_pattern",
    "attention.scale": "attention_multiplier",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "rope.freq_base": "rope_theta",
    "rope.global.freq_base": "rope_theta",
    "rope.freq_base_swa": "rope_local_base_freq",
    "rope.local.freq_base": "rope_local_base_freq",
    "rope.scaling.original_context_length": "original_max_position_embeddings",
}
_ROPE_KEYS = {
    "rope.scale_linear": "factor",
    "rope.scaling.factor": "factor",
    "rope.scaling.type": "rope_type",
    "rope.scaling.attn_factor": "attention_factor",
    "rope.scaling.yarn_attn_factor": "attention_factor",
    "rope.scaling.yarn_beta_fast": "beta_fast",
    "rope.scaling.yarn_beta_slow": "beta_slow",
}
_UNSUPPORTED_KEYS = (
    "expert_count",
    "attention.max_alibi_bias",
    "attention.clamp_kqv",
    "attention.temperature_scale",
    "rope.scaling.yarn_log_multiplier",
)

# No key records what sets these Gemma sizes apart, so they are known by their layer counts.
_GEMMA_27B_LAYERS = {"gemma2": 46, "gemma3": 62}
_GEMMA3_1B_LAYERS = 26
_GEMMA3_STRETCHED_LAYERS = (34, 48, 62)


def read_gguf_config(metadata: Metadata, tensors: Mapping[str, StoredTensor]) -> dict[str, Any]:
    """The config, in which `model_type` may be one that Tercet does not build."""
    name = metadata.require("general.architecture", str)
    if metadata.get("general.type") == "adapter" or name == "clip":
        what = "an image projector" if name == "clip" else "an adapter"
        raise SetupError(f"{metadata.path} is {what}, not a language model.")
    if name not in GGUF_NAMES:
        return {"model_type": f"gguf:{name}"}
    own = {
        key.removeprefix(f"{name}."): _one_for_all_layers(metadata[key])
        for key in metadata
        if key.startswith(f"{name}.")
    }
    for key in _UNSUPPORTED_KEYS:
        if own.get(key):
            raise SetupError(
                f"{metadata.path} sets {name}.{key}, which Tercet does not support.",
                reason="UNSUPPORTED_ARCHITECTURE",
            )
    embedding = tensors.get("token_embd.weight")
    if embedding is None or len(embedding.shape) != 2:
        raise SetupError(f"{metadata.path} holds no model weights: it has no token_embd matrix.")
    width = metadata.require(f"{name}.embedding_length", int)
    heads = metadata.require(f"{name}.attention.head_count", int)
    head_size = metadata.optional(f"{name}.attention.key_length", int, width // max(heads, 1))
    rotated = metadata.optional(f"{name}.rope.dimension_count", int, head_size)
    if GGUF_NAMES[name].interleaved_rotary and (rotated != head_size or head_size % 2):
        raise SetupError(f"{metadata.path} rotates part of each head, which {name} does not do.")
    config = {
        "model_type": name,
        "vocab_size": embedding.shape[0],
        "tie_word_embeddings": True,
        "head_dim": head_size,
        "num_key_value_heads": heads,
        "partial_rotary_factor": rotated / max(head_size, 1),
        "rope_scaling": _rope_scaling(own, tensors),
    } | _rename(own, _CONFIG_KEYS)
    config["sliding_window"] = config.get("sliding_window") or None
    if isinstance(pattern := config.get("sliding_window_pattern"), list):
        config["layer_types"] = ["sliding_attention" if s else "full_attention" for s in pattern]
        del config["sliding_window_pattern"]
    if name == "llama" and config["sliding_window"]:
        config["model_type"] = "mistral"
    if name == "granite" and own.get("rope.scaling.finetuned") is False:
        config["position_embedding_type"] = None  # llama.cpp reuses the key as a switch for rope.
    if name in _GEMMA_27B_LAYERS:
        _complete_gemma(config, width // max(heads, 1))
    return config


def _one_for_all_layers(value: Any) -> Any:
    """Converters that also serve hybrid models write a size once for each layer."""
    is_sizes = isinstance(value, list) and all(type(item) is int for item in value)
    return value[0] if is_sizes and len(set(value)) == 1 else value


def _rename(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {new: values[old] for old, new in names.items() if old in values}


def _rope_scaling(own: Mapping[str, Any], tensors: Mapping[str, StoredTensor]) -> dict[str, Any]:
    scaling = _rename(own, _ROPE_KEYS)
    for name, setting in ROPE_TENSORS.items():
        if name in tensors:
            scaling[setting] = tensors[name].read().weight.tolist()
    if "long_factor" in scaling:
        return scaling | {"rope_type": "longrope"}
    if not scaling.get("factor") or scaling.get("rope_type") == "none":
        return scaling | {"rope_type": "default", "factor": None}
    return {"rope_type": "linear"} | scaling


def _complete_gemma(config: dict[str, Any], width_per_head: int) -> None:
    name, layer_count = config["model_type"], config.get("num_hidden_layers")
    is_27b = layer_count == _GEMMA_27B_LAYERS[name]
    config["query_pre_attn_scalar"] = width_per_head if is_27b else config["head_dim"]
    for cap in ("attn_logit_softcapping", "final_logit_softcapping"):
        if config.get(cap) == 0:
            config[cap] = None
    if name == "gemma2":
        config["sliding_window"] = config["sliding_window"] or 4096
        return
    config["attn_logit_softcapping"] = None
    # Ollama's first Gemma 3 files have two faults, which Ollama itself corrects when it loads them.
    if config["sliding_window"] and layer_count == _GEMMA3_1B_LAYERS:
        config["final_logit_softcapping"] = None
    stretched = config["sliding_window"] and layer_count in _GEMMA3_STRETCHED_LAYERS
    if stretched and config["rope_scaling"]["rope_type"] == "default":
        config["rope_scaling"] = {"rope_type": "linear", "factor": 8}
