"""Drives a runtime directly, for its logits."""

from tercet.inference.cpu.runtime import load_cpu_runtime
from tercet.inference.engine.runtime import Chunk, Draw
from tercet.inference.engine.sampling import Sampler, Sampling
from tercet.inference.settings import RuntimeSettings
from tercet.model.locate import locate_model

GREEDY = Sampler(Sampling(temperature=0), [])


def cpu_runtime(model, precision="float32", **settings):
    """The runtime of a hub id or a path, with its whole head, padding included."""
    source = locate_model(str(model), weights=True)
    settings = RuntimeSettings(precision=precision, **{"kv_cache_mb": 512, **settings})
    return load_cpu_runtime(source, settings, vocabulary_size=2**31)


def chunk(runtime, tokens, start=0, blocks=None):
    """A chunk that wants the logits after each of its tokens."""
    end = start + len(tokens)
    count = -(-end // runtime.info.block_tokens)
    draws = [Draw(position, GREEDY) for position in range(start + 1, end + 1)]
    return Chunk(list(tokens), start, list((blocks or range(count))[:count]), draws)


def all_logits(runtime, tokens):
    """The logits after each token, from one step."""
    return runtime.logits([chunk(runtime, tokens)])[0]
