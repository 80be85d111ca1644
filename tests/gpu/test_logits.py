"""Each architecture and precision on the GPU, against the CPU's graph."""

import numpy as np
import pytest

from tercet.errors import SetupError
from tercet.inference.engine.picking import NotFiniteError
from tercet.inference.engine.request import Request
from tercet.inference.engine.sampling import Sampling
from tercet.inference.engine.scheduler import Scheduler
from tercet.inference.engine.sequence import Sequence
from tercet.inference.gpu import self_check
from tercet.inference.graph import decoder
from tercet.inference.graph.headroom import Headroom
from tests.gpu.support import PRECISIONS, change_weights, gpu_runtime
from tests.inference.support import all_logits, chunk, cpu_runtime
from tests.tiny_models import ARCHITECTURES, write_model

# As a share of the logits' spread. These models are narrow, so they round less than real ones.
TOLERANCES = {"float32": 0.001, "float16": 0.03, "bfloat16": 0.08}
# The CPU's int4 graph has the same weights, but rounds its activations to int8.
QUANTISED_ERROR = 0.06
TOKENS = list(range(5, 25))


def tolerance(provider, precision):
    if precision.startswith("int"):
        return QUANTISED_ERROR + TOLERANCES[provider.half.name]
    return TOLERANCES[precision]


def error(logits, wanted):
    return np.max((logits - wanted).std(axis=1) / wanted.std(axis=1))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", [*ARCHITECTURES, "phi4", "llama-biased"])
def test_logits_match_the_cpu_in_every_kind_of_step(device, tiny, name, precision):
    """Prefill, decode, replays, mixed batches, a shared prefix and a rejected draft."""
    provider, _ = device
    if precision == "bfloat16" and provider.half.name != precision:
        with pytest.raises(SetupError, match="no bfloat16"):
            gpu_runtime(*device, tiny(name), precision)
        return
    runtime = gpu_runtime(*device, tiny(name), precision)
    reference = cpu_runtime(tiny(name), "int4" if precision == "int4" else "float32")
    # The tiny Gemma 3 doubles its queries and keys, and such sharp attention magnifies rounding.
    allowed = tolerance(provider, precision) * (2 if name == "gemma3" else 1)
    self_check.check_logits(runtime, reference, allowed)


@pytest.mark.parametrize("name", ["llama", "phi3"], ids=["paged", "gathered"])
def test_preempted_sequences_keep_the_cpus_logprobs(device, tiny, name, monkeypatch):
    provider, _ = device
    runtime = gpu_runtime(*device, tiny(name), provider.half.name)
    block = max(16, runtime.info.block_tokens)
    runtime.make_store(5 * block)
    scheduler, preempted = Scheduler(runtime.info), []
    suspend = scheduler._suspend
    monkeypatch.setattr(scheduler, "_suspend", lambda each: (preempted.append(each), suspend(each)))
    # Each starts in one block and ends in two, so the four cannot all finish together.
    prompts = np.random.default_rng(0).integers(300, size=(4, block - 4)).tolist()
    sequences = [Sequence(Request(each, 12, Sampling(seed=1), logprob_count=0)) for each in prompts]
    for sequence in sequences:
        scheduler.add(sequence)
    while batch := scheduler.schedule():
        results = runtime.step(list(batch.values()))
        for (sequence, share), picks in zip(batch.items(), results, strict=True):
            scheduler.complete(sequence, share, picks)
            if sequence.done:
                scheduler.remove(sequence)

    assert preempted
    reference = cpu_runtime(tiny(name))
    for sequence in sequences:
        output = sequence.take_output()
        logits = all_logits(reference, sequence.tokens)[-13:-1]
        wanted = logits[range(12), output.ids] - np.log(np.exp(logits).sum(axis=1))
        found = [each.logprob for each in output.logprobs]
        assert found == pytest.approx(wanted, abs=2 * tolerance(provider, provider.half.name))


def test_a_prompt_with_more_draws_than_a_run_has_rows_is_answered_in_order(device, tiny):
    runtime = gpu_runtime(*device, tiny("llama"), "float16")
    tokens = (
        np.random.default_rng(0).integers(300, size=2 * runtime.info.max_sequences + 3).tolist()
    )
    wanted = all_logits(cpu_runtime(tiny("llama")), tokens)
    assert error(all_logits(runtime, tokens), wanted) < TOLERANCES["float16"]


@pytest.mark.parametrize("name", ["llama-biased", "gemma3"])
def test_float16_has_room_for_activations_past_its_range(device, tmp_path, monkeypatch, name):
    def enlarge(tensors):
        for each in ("mlp.gate_proj", "mlp.up_proj", "self_attn.v_proj", "self_attn.o_proj"):
            tensors[f"model.layers.0.{each}.weight"] *= 512

    def loaded(folder):
        return gpu_runtime(*device, change_weights(write_model(folder, name), enlarge), "float16")

    logits = all_logits(loaded(tmp_path / "a"), TOKENS)
    wanted = all_logits(cpu_runtime(tmp_path / "a"), TOKENS)
    assert error(logits, wanted) < TOLERANCES["float16"]

    monkeypatch.setattr(decoder, "float16_headroom", lambda *_: Headroom())
    monkeypatch.setenv("TERCET_CACHE_DIR", str(tmp_path / "cache"))
    assert not error(all_logits(loaded(tmp_path / "b"), TOKENS), wanted) < 0.5


@pytest.mark.parametrize("precision", ["float16", "float32"], ids=["paged", "gathered"])
def test_logits_that_are_not_finite_end_only_their_own_request(device, tmp_path, precision):
    def damage(tensors):
        tensors["model.embed_tokens.weight"][99] = np.nan

    folder = change_weights(write_model(tmp_path, "llama"), damage)
    runtime = gpu_runtime(*device, folder, precision)
    wanted = all_logits(cpu_runtime(folder), [1, 2, 3])
    broken, sound = runtime.step([chunk(runtime, [99] * 7), chunk(runtime, [1, 2, 3], blocks=[1])])
    with pytest.raises(NotFiniteError):
        list(broken)
    assert [each.token for each in sound] == wanted.argmax(axis=1).tolist()
    # The next request gets the block that the broken one wrote.
    assert error(all_logits(runtime, [1, 2, 3]), wanted) < TOLERANCES[precision]
