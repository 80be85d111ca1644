"""Seeded random checkpoints in transformers' layout, made with numpy alone.

`write_model(folder, "qwen3")` gives a folder that Tercet and transformers both load. Each tiny
config keeps the options and spellings of a real one, with windows small enough for a short text to
outgrow. `REAL_SHAPES` are for speed and memory, where the values of the weights do not matter.
"""

import json
import zlib

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from tests.tiny_tokenizer import EOS_ID, write_tokenizer

SHARD_BYTES = 2**30

_SIZES = {
    "vocab_size": 320,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
_LONG_ROPE = {
    "type": "longrope",
    "short_factor": [1 + pair / 20 for pair in range(12)],
    "long_factor": [1 + pair * 2.5 for pair in range(12)],
}
_GEMMA = {"head_dim": 64, "query_pre_attn_scalar": 48, "sliding_window": 8}
_GRANITE = {
    "attention_multiplier": 0.125,
    "embedding_multiplier": 12,
    "residual_multiplier": 0.263,
    "logits_scaling": 4,
    "tie_word_embeddings": True,
    "rope_theta": 10_000_000,
}


def _tiny(model_type, **options):
    return {"model_type": model_type} | _SIZES | options


# One for each family.
ARCHITECTURES = {
    "llama": _tiny("llama", rope_theta=500_000.0, rope_scaling=_LLAMA3_ROPE, rms_norm_eps=1e-5),
    "mistral": _tiny("mistral", sliding_window=8),
    "qwen2": _tiny("qwen2", use_sliding_window=False, sliding_window=8, tie_word_embeddings=True),
    "qwen3": _tiny("qwen3", head_dim=64, rope_theta=1_000_000),
    "gemma2": _tiny("gemma2", attn_logit_softcapping=2.0, final_logit_softcapping=3.0, **_GEMMA),
    "gemma3": _tiny(
        "gemma3_text",
        num_hidden_layers=3,
        sliding_window_pattern=3,
        rope_local_base_freq=1_000.0,
        rope_scaling={"rope_type": "linear", "factor": 8.0},
        **_GEMMA,
    ),
    "phi3": _tiny(
        "phi3",
        sliding_window=12,
        partial_rotary_factor=0.75,
        max_position_embeddings=8192,
        original_max_position_embeddings=2048,
        rope_scaling=_LONG_ROPE,
    ),
    "smollm3": _tiny("smollm3", num_hidden_layers=4, no_rope_layers=[1, 1, 1, 0]),
    "granite": _tiny("granite", **_GRANITE),
    "granite4": _tiny(
        "granitemoehybrid",
        layer_types=["attention"] * 2,
        num_local_experts=0,
        num_experts_per_tok=0,
        position_embedding_type="rope",
        shared_intermediate_size=384,
        **_GRANITE,
    ),
    "gpt2": {
        "model_type": "gpt2",
        "vocab_size": 320,
        "n_embd": 128,
        "n_layer": 2,
        "n_head": 4,
        "n_positions": 1024,
    },
}

# The families' other options, and the spellings of transformers 5.
VARIANTS = {
    "llama2": _tiny("llama", num_key_value_heads=None, rope_scaling=None),
    "llama-biased": _tiny("llama", attention_bias=True, mlp_bias=True),
    "llama-linear": _tiny("llama", rope_scaling={"type": "linear", "factor": 4.0}),
    "llama-dynamic": _tiny("llama", rope_scaling={"type": "dynamic", "factor": 2.0}),
    "llama-v5": _tiny("llama", rope_parameters=_LLAMA3_ROPE | {"rope_theta": 500.0}),
    "mistral-nemo": _tiny("mistral", sliding_window=None, head_dim=64),
    "ministral": _tiny(
        "ministral",
        head_dim=32,
        sliding_window=8,
        layer_types=["full_attention", "sliding_attention"],
    ),
    "qwen2-window": _tiny("qwen2", use_sliding_window=True, sliding_window=8, max_window_layers=1),
    "qwen2-yarn": _tiny(
        "qwen2",
        rope_scaling={"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512},
    ),
    "gemma2-9b": ARCHITECTURES["gemma2"] | {"query_pre_attn_scalar": 64},
    "gemma3-4b": ARCHITECTURES["gemma3"]
    | {"query_pre_attn_scalar": 64, "num_hidden_layers": 6, "sliding_window_pattern": 6},
    "gemma3-v5": _tiny(
        "gemma3_text",
        layer_types=["full_attention", "sliding_attention"],
        rope_parameters={
            "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 5_000.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        },
        **_GEMMA,
    ),
    "phi3-long": ARCHITECTURES["phi3"] | {"original_max_position_embeddings": 16},
    "phi4": _tiny("phi3", rope_theta=250_000, sliding_window=None),
    "smollm3-window": _tiny(
        "smollm3", no_rope_layer_interval=2, use_sliding_window=True, sliding_window=8
    ),
    "granite4-nope": ARCHITECTURES["granite4"] | {"position_embedding_type": "nope"},
}


def _shaped(family, vocabulary, hidden, mlp, layers, heads, kv_heads, **options):
    sizes = dict(zip(_SIZES, (vocabulary, hidden, mlp, layers, heads, kv_heads, 8192), strict=True))
    return {"model_type": family} | sizes | options


REAL_SHAPES = {
    "smollm2-135m": _shaped("llama", 49_152, 576, 1536, 30, 9, 3, tie_word_embeddings=True),
    "granite-4.0-350m": _shaped("granite", 100_352, 1024, 2048, 28, 16, 4, **_GRANITE),
    "qwen3-0.6b": _shaped(
        "qwen3", 151_936, 1024, 3072, 28, 16, 8, head_dim=128, tie_word_embeddings=True
    ),
    "smollm2-1.7b": _shaped("llama", 49_152, 2048, 8192, 24, 32, 32, tie_word_embeddings=True),
    "llama-3.1-8b": _shaped("llama", 128_256, 4096, 14_336, 32, 32, 8),
}
CONFIGS = ARCHITECTURES | VARIANTS | REAL_SHAPES


def write_model(folder, name, *, seed=0, shard_bytes=SHARD_BYTES, **changes):
    """Write the checkpoint `CONFIGS[name]`, with `changes` to its config, and return the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    ids = {"bos_token_id": None, "eos_token_id": EOS_ID, "pad_token_id": None}
    config = ids | CONFIGS[name] | changes
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    write_tokenizer(folder, config["vocab_size"])

    shards, filled = [{}], 0
    for tensor, shape in tensor_shapes(config).items():
        if filled >= shard_bytes:
            shards.append({})
            filled = 0
        shards[-1][tensor] = shape
        filled += 2 * int(np.prod(shape))
    weight_map = {}
    for number, shard in enumerate(shards, 1):
        part = f"-{number:05}-of-{len(shards):05}" if len(shards) > 1 else ""
        tensors = {tensor: random_tensor(tensor, shape, seed) for tensor, shape in shard.items()}
        save_file(tensors, folder / f"model{part}.safetensors", {"format": "pt"})
        weight_map |= dict.fromkeys(shard, f"model{part}.safetensors")
    if len(shards) > 1:
        index = {"metadata": {}, "weight_map": weight_map}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def random_tensor(name, shape, seed=0):
    """Uniform bfloat16 values, sized so that each layer keeps its input's scale."""
    count = int(np.prod(shape))
    # The raw bits of a generator are the only part of numpy's randomness that never changes.
    bits = np.random.PCG64([seed, zlib.crc32(name.encode())]).random_raw(count // 4 + 1)
    values = bits.view("<i2")[:count].reshape(shape) / np.float32(2**15)
    if len(shape) == 2:
        values *= np.float32(np.sqrt(3 / shape[1]))
    else:
        values = values / 4 + np.float32(name.endswith("weight"))
    return values.astype(ml_dtypes.bfloat16)


def tensor_shapes(config):
    """The name and shape of each tensor that transformers saves for this config."""
    family = config["model_type"]
    if family == "gpt2":
        return _gpt2_shapes(config)
    width, heads = config["hidden_size"], config["num_attention_heads"]
    head = config.get("head_dim") or width // heads
    queries, keys = heads * head, (config["num_key_value_heads"] or heads) * head
    mlp = config.get("shared_intermediate_size", config["intermediate_size"])

    attention = {"q_proj": (queries, width), "k_proj": (keys, width), "v_proj": (keys, width)}
    inner = {"mlp.gate_proj": (mlp, width), "mlp.up_proj": (mlp, width)}
    outer = {"mlp.down_proj": (width, mlp)}
    if family == "phi3":
        attention = {"qkv_proj": (queries + 2 * keys, width)}
        inner = {"mlp.gate_up_proj": (2 * mlp, width)}
    if family == "granitemoehybrid":
        inner = {"shared_mlp.input_linear": (2 * mlp, width)}
        outer = {"shared_mlp.output_linear": (width, mlp)}
    matrices = {f"self_attn.{name}": shape for name, shape in attention.items()}
    biased = list(matrices) if family == "qwen2" else []
    matrices["self_attn.o_proj"] = (width, queries)
    biased += list(matrices) if config.get("attention_bias") else []
    biased += list(inner | outer) if config.get("mlp_bias") else []
    matrices |= inner | outer

    norms = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    if family.startswith("gemma"):
        norms |= {"pre_feedforward_layernorm": (width,), "post_feedforward_layernorm": (width,)}
    if family in ("qwen3", "gemma3_text"):
        norms |= {"self_attn.q_norm": (head,), "self_attn.k_norm": (head,)}
    layer = {f"{name}.weight": shape for name, shape in (matrices | norms).items()}
    layer |= {f"{name}.bias": matrices[name][:1] for name in biased}

    shapes = {"model.embed_tokens.weight": (config["vocab_size"], width)}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    shapes["model.norm.weight"] = (width,)
    if not config.get("tie_word_embeddings", family.startswith(("gemma", "smollm3"))):
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    return shapes


def _gpt2_shapes(config):
    width = config["n_embd"]
    layer = {
        "ln_1": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "ln_2": (width,),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }
    layers = range(config["n_layer"])
    biased = {f"h.{i}.{name}": shape for i in layers for name, shape in layer.items()}
    shapes = {
        "transformer.wte.weight": (config["vocab_size"], width),
        "transformer.wpe.weight": (config["n_positions"], width),
    }
    for name, shape in (biased | {"ln_f": (width,)}).items():
        shapes |= {f"transformer.{name}.weight": shape, f"transformer.{name}.bias": shape[-1:]}
    return shapes
