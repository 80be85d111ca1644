"""How much memory a model needs, and how much there is."""

from contextlib import suppress
from pathlib import Path

import psutil

from tercet.errors import SetupError
from tercet.inference.architectures.description import Architecture

_BYTES_PER_WEIGHT = {"float32": 4, "float16": 2, "bfloat16": 2, "int8": 1.125, "int4": 0.625}
_DEFAULT_KV_BYTES = 4 * 2**30
_CGROUP = Path("/sys/fs/cgroup")


def layer_weight_count(model: Architecture) -> int:
    attention = 2 * (model.query_heads + model.kv_heads) * model.head_size
    mlp = (3 if model.gated_mlp else 2) * model.mlp_size
    return len(model.layers) * model.hidden_size * (attention + mlp)


def weight_count(model: Architecture) -> int:
    """The weights that every step reads: the layers and the head."""
    return layer_weight_count(model) + model.vocabulary_size * model.hidden_size


def attention_products_per_key(model: Architecture) -> int:
    """The multiplications that one token spends on one key and its value, over all layers."""
    return 2 * len(model.layers) * model.query_heads * model.head_size


def weight_bytes(model: Architecture, precision: str) -> int:
    """The layers and the head. The embedding table stays on disk."""
    head = model.vocabulary_size * model.hidden_size
    size = _BYTES_PER_WEIGHT[precision]
    return int(layer_weight_count(model) * size + head * max(size, _BYTES_PER_WEIGHT["int8"]))


def kv_bytes_per_token(model: Architecture, number_bytes: int) -> int:
    return len(model.layers) * 2 * model.kv_heads * model.head_size * number_bytes


def available_bytes() -> int:
    """What the system can spare, or what a container's limit leaves if that is less."""
    available = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):
        limit = int((_CGROUP / "memory.max").read_text())
        usage = dict(map(str.split, (_CGROUP / "memory.stat").read_text().splitlines()))
        return min(available, limit - int(usage["anon"]))
    return available


def kv_budget_bytes(name: str, weights: int, asked: int | None, least: int) -> int:
    """The size of a KV store in host memory: as asked, or half of what the weights leave.

    Raises:
        SetupError: The weights and the store, or `least` of it, will not fit.
    """
    available = available_bytes()
    budget = asked or max(least, min(_DEFAULT_KV_BYTES, (available - weights) // 2))
    if weights + budget > available:
        raise SetupError(
            f"{name} needs {(weights + budget) / 2**30:.1f} GiB of memory, of which "
            f"{budget / 2**30:.1f} GiB is KV cache, and {available / 2**30:.1f} GiB is available. "
            "Lower --precision, --context-tokens or --kv-cache-mb.",
            reason="MODEL_TOO_LARGE",
            needed_bytes=weights + budget,
            available_bytes=available,
        )
    return budget
