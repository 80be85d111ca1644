"""Writes a checkpoint folder as GGUF, as llama.cpp would, with none of Tercet's code."""

import json
import math

import gguf
import ml_dtypes  # noqa: F401 (lets safetensors read bfloat16)
import numpy as np
from gguf import GGMLQuantizationType
from safetensors.numpy import load_file

_ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3", "granitemoehybrid": "granite"}
_SETTINGS = {
    "max_position_embeddings": "add_context_length",
    "n_positions": "add_context_length",
    "hidden_size": "add_embedding_length",
    "n_embd": "add_embedding_length",
    "num_hidden_layers": "add_block_count",
    "n_layer": "add_block_count",
    "num_attention_heads": "add_head_count",
    "n_head": "add_head_count",
    "num_key_value_heads": "add_head_count_kv",
    "rope_theta": "add_rope_freq_base",
    "rope_local_base_freq": "add_rope_freq_base_swa",
    "sliding_window_pattern": "add_sliding_window_pattern",
    "original_max_position_embeddings": "add_rope_scaling_orig_ctx_len",
    "attn_logit_softcapping": "add_attn_logit_softcapping",
    "final_logit_softcapping": "add_final_logit_softcapping",
    "attention_multiplier": "add_attention_scale",
    "embedding_multiplier": "add_embedding_scale",
    "residual_multiplier": "add_residual_scale",
    "logits_scaling": "add_logit_scale",
}
_DEFAULT_THETAS = {"gemma3": 1e6, "smollm3": 2e6}


def write_gguf(folder, path, matrix_type="F32", *, split_tensors=0, extra=None, encode=None):
    """Write `path`, or its parts if `split_tensors` is set.

    `extra` may add to the writer. `encode(name, matrix)` may give each matrix's bytes and type.
    """
    config = json.loads((folder / "config.json").read_text())
    name = _ARCHITECTURES.get(config["model_type"], config["model_type"])
    writer = gguf.GGUFWriter(path, name, split_max_tensors=split_tensors)
    _add_settings(writer, name, config)
    _add_tokenizer(writer, folder, config)
    kind = GGMLQuantizationType[matrix_type]
    encode = encode or (lambda _, matrix: (gguf.quantize(matrix, kind), kind))
    for tensor_name, tensor in _tensors(folder, name, config):
        data, data_type = encode(tensor_name, tensor) if tensor.ndim == 2 else (tensor, None)
        writer.add_tensor(tensor_name, data, raw_dtype=data_type)
    if extra:
        extra(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def _add_settings(writer, name, config):
    config = {"rope_theta": _DEFAULT_THETAS.get(name)} | config
    for key, method in _SETTINGS.items():
        if config.get(key) is not None:
            getattr(writer, method)(config[key])
    if name == "gpt2":
        writer.add_feed_forward_length(4 * config["n_embd"])
        writer.add_layer_norm_eps(1e-5)
        return
    writer.add_feed_forward_length(
        config.get("shared_intermediate_size", config["intermediate_size"])
    )
    writer.add_layer_norm_rms_eps(config.get("rms_norm_eps", 1e-5 if name == "phi3" else 1e-6))
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(
        int(_head_size(config) * config.get("partial_rotary_factor", 1))
    )
    if config.get("use_sliding_window", True) and "sliding_window" in config:
        writer.add_sliding_window(config["sliding_window"] or 0)
    if "position_embedding_type" in config:
        writer.add_rope_scaling_finetuned(config["position_embedding_type"] == "rope")
    _add_rope_scaling(writer, config)


def _add_rope_scaling(writer, config):
    scaling = config.get("rope_scaling") or {}
    kind = scaling.get("rope_type", scaling.get("type"))
    original = scaling.get("original_max_position_embeddings")
    if kind in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(scaling["factor"])
    if kind == "yarn":
        writer.add_rope_scaling_orig_ctx_len(original)
    if kind == "llama3":
        pairs = _head_size(config) // 2
        turns = original * config["rope_theta"] ** -(np.arange(pairs) / pairs) / math.tau
        edges = [scaling["low_freq_factor"], scaling["high_freq_factor"]]
        divisors = 1 / np.interp(turns, edges, [1 / scaling["factor"], 1])
        writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))
    if kind == "longrope":
        original = config["original_max_position_embeddings"]
        stretch = config["max_position_embeddings"] / original
        writer.add_rope_scaling_attn_factors(math.sqrt(1 + math.log(stretch, original)))
        for length in ("short", "long"):
            factors = np.array(scaling[f"{length}_factor"], np.float32)
            writer.add_tensor(f"rope_factors_{length}.weight", factors)


def _add_tokenizer(writer, folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = [(f"[PAD{i}]", gguf.TokenType.UNUSED) for i in range(config["vocab_size"])]
    for text, token_id in tokenizer["model"]["vocab"].items():
        tokens[token_id] = (text, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2" if len(merges) < 100_000 else "dbrx")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if (template := folder / "chat_template.jinja").exists():
        writer.add_chat_template(template.read_text())
    else:
        settings = json.loads((folder / "tokenizer_config.json").read_text())
        writer.add_chat_template(settings["chat_template"])


def _tensors(folder, name, config):
    architecture = next(key for key, value in gguf.MODEL_ARCH_NAMES.items() if value == name)
    names = gguf.get_tensor_name_map(architecture, config.get("n_layer", 64))
    for key, stored in load_file(folder / "model.safetensors").items():
        tensor = stored.astype(np.float32)
        parts = {key.replace("shared_mlp.output_linear", "mlp.down_proj"): tensor}
        if "shared_mlp.input_linear" in key:
            halves = zip(("gate", "up"), np.split(tensor, 2), strict=True)
            parts = {key.replace("shared_mlp.input_linear", f"mlp.{n}_proj"): t for n, t in halves}
        elif name in ("llama", "granite", "smollm3") and ("q_proj" in key or "k_proj" in key):
            halves = tensor.reshape(-1, 2, _head_size(config) // 2, *tensor.shape[1:])
            parts = {key: np.stack([halves[:, 0], halves[:, 1]], axis=2).reshape(tensor.shape)}
        elif name.startswith("gemma") and "norm" in key:
            parts = {key: tensor + 1}
        elif name == "gpt2" and ".h." in key:
            parts = {key: np.ascontiguousarray(tensor.T)}
        for part_name, part in parts.items():
            yield names.get_name(part_name, try_suffixes=(".weight", ".bias")), part
