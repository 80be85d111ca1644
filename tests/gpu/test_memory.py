"""How the batch and the KV store follow the memory that a GPU has free."""

import pytest

from tercet.errors import SetupError
from tests.gpu.support import gpu_runtime

MIB = 2**20


def with_free_memory(device, monkeypatch, *readings):
    """The readings are before the model is loaded, and after its largest step."""
    provider, picker = device
    monkeypatch.setattr(provider, "free_bytes", iter(readings).__next__)
    monkeypatch.setattr(provider, "prefill_tokens", 32)
    monkeypatch.setattr("tercet.inference.gpu.load.BATCH_SIZES", (32,))
    return provider, picker


def test_the_store_takes_what_the_largest_step_leaves_less_a_margin(device, tiny, monkeypatch):
    device = with_free_memory(device, monkeypatch, 900 * MIB, 520 * MIB)
    info = gpu_runtime(*device, tiny("llama"), "float16", kv_cache_mb=None).info
    token_bytes = 2 * 2 * 2 * 32 * 2  # layers, keys and values, heads, head size, bytes
    assert 7 * MIB < info.block_count * info.block_tokens * token_bytes <= 8 * MIB


@pytest.mark.parametrize(
    ("readings", "kv_cache_mb"),
    [((MIB,), None), ((900 * MIB, 500 * MIB), None), ((900 * MIB, 600 * MIB), 200)],
)
def test_a_model_that_does_not_fit_is_refused(device, tiny, monkeypatch, readings, kv_cache_mb):
    device = with_free_memory(device, monkeypatch, *readings)
    with pytest.raises(SetupError, match=r"needs .* of the GPU's memory, and .* is free"):
        gpu_runtime(*device, tiny("llama"), "float16", kv_cache_mb=kv_cache_mb)
