"""A sequence's logits do not depend on how its steps were cut or shared."""

import random

import numpy as np
import pytest

from benchmarks import quality
from tercet.errors import SetupError
from tercet.inference import memory, sessions
from tercet.inference.cpu import feeds, lanes, resident
from tercet.inference.cpu.lanes import Group, chunks_of, plan_passes, stagger
from tercet.inference.engine.picking import NotFiniteError
from tercet.inference.engine.runtime import Chunk, Draw
from tercet.inference.graph.linear import Blockwise, LinearScheme
from tercet.inference.graph.rotated import RotatedInt8
from tests.inference.support import GREEDY, all_logits, chunk, cpu_runtime
from tests.processes import SMALL_MODEL
from tests.tiny_models import write_model


def run_in_random_steps(runtime, rng, texts, shared_tokens):
    """Each text's logits, from ragged batches with rejected drafts, over one shared prefix."""
    size = runtime.info.block_tokens
    spare = rng.sample(range(shared_tokens // size, 400), 300)
    tables = [[*range(shared_tokens // size), *spare[i :: len(texts)]] for i in range(len(texts))]
    prefix = all_logits(runtime, texts[0][:shared_tokens])
    logits = [list(prefix) for _ in texts]
    while unfinished := [i for i, text in enumerate(texts) if len(logits[i]) < len(text)]:
        batch = rng.sample(unfinished, rng.randint(1, len(unfinished)))
        real = [texts[i][len(logits[i]) :][: rng.choice([1, 1, 3, 50])] for i in batch]
        chunks = [
            chunk(runtime, tokens + [0] * rng.randrange(3), len(logits[i]), tables[i])
            for i, tokens in zip(batch, real, strict=True)
        ]
        for i, tokens, rows in zip(batch, real, runtime.logits(chunks), strict=True):
            logits[i] += list(rows[: len(tokens)])
    return logits


def random_texts(rng, shared_tokens, count=6):
    prefix = rng.choices(range(300), k=shared_tokens)
    return [prefix + rng.choices(range(300), k=rng.choice([2, 20, 90])) for _ in range(count)]


@pytest.mark.parametrize("name", ["llama", "gemma2", "gemma3", "gpt2", "granite4"])
@pytest.mark.parametrize("shared_tokens", [8, 160])
@pytest.mark.parametrize("lane_cost", [0, 10**6], ids=["many lanes", "one lane"])
def test_batches_chunks_and_shared_prefixes_give_the_same_logits(
    tmp_path, monkeypatch, name, shared_tokens, lane_cost
):
    reference = cpu_runtime(model := write_model(tmp_path, name))
    # So that a model this small uses lanes, slices and the resident copy.
    monkeypatch.setattr(lanes, "_LANE_COST", lane_cost)
    monkeypatch.setattr(feeds, "_SLICE_BYTES", 8192)
    monkeypatch.setattr(resident, "_LEAST_LAYER_BYTES", 0)
    runtime, rng = cpu_runtime(model, threads=1), random.Random(shared_tokens)
    texts = random_texts(rng, shared_tokens)
    alone = [all_logits(reference, text) for text in texts]
    together = run_in_random_steps(runtime, rng, texts, shared_tokens)
    for expected, actual in zip(alone, together, strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-4)


def step_through(runtime, rng, text, start, blocks):
    """The logits from `start` on, a few tokens at a time, with rejected drafts."""
    logits = []
    while real := text[start + len(logits) :][: rng.randint(1, 3)]:
        step = chunk(runtime, real + [0] * rng.randrange(2), start + len(logits), blocks)
        logits += list(runtime.logits([step])[0][: len(real)])
    return logits


@pytest.mark.parametrize("name", ["llama", "gemma2", "gpt2", "granite4"])
def test_the_resident_copy_follows_blocks_that_are_rewritten(tmp_path, monkeypatch, name):
    """Each text keeps less of the one before, and overwrites the rest in the same blocks."""
    monkeypatch.setattr(resident, "_LEAST_LAYER_BYTES", 0)
    model = write_model(tmp_path, name, max_position_embeddings=1024)
    runtime, reference, rng = cpu_runtime(model), cpu_runtime(model), random.Random(0)
    text, blocks, most_held = [], rng.sample(range(200), 200), 0
    for kept in (0, 400, 352, 0):
        text = text[:kept] + rng.choices(range(300), k=480 - kept)
        runtime.logits([chunk(runtime, text[kept:440], kept, blocks)])
        actual = step_through(runtime, rng, text, 440, blocks)
        np.testing.assert_allclose(actual, all_logits(reference, text)[440:], atol=2e-4)
        most_held = max(most_held, len(runtime._resident._places))
    assert most_held >= 55


def test_a_long_chunk_is_staggered_over_the_spare_lanes_in_order():
    prompt = Chunk(list(range(384)), 0, list(range(48)), [Draw(384, GREEDY)])
    staggered = stagger([[Group.of(Chunk([1], 7, [99], []))], [Group.of(prompt)]], lane_count=4)
    _, *pieces = chunks_of(staggered)
    assert [(piece.start, len(piece.blocks), len(piece.draws)) for piece in pieces] == [
        (0, 16, 0),
        (128, 32, 0),
        (256, 48, 1),
    ]
    assert [token for piece in pieces for token in piece.tokens] == prompt.tokens


def test_a_staggered_prompt_gives_the_logits_of_short_steps(tiny_model):
    runtime, rng = cpu_runtime(tiny_model), random.Random(0)
    text = rng.choices(range(300), k=250)
    expected = step_through(runtime, rng, text, 0, None)
    np.testing.assert_allclose(all_logits(runtime, text), expected, atol=2e-4)


def test_sequences_that_share_a_long_prefix_read_it_together():
    chunks = [Chunk([1], 807, [*range(100), 100 + own], []) for own in range(4)]
    [[[group]]] = plan_passes(chunks, lane_count=2, pass_cost=1e5)
    assert (len(group.chunks), len(group.blocks)) == (4, 104)


def test_short_sequences_are_not_padded_to_a_long_one():
    short = [Chunk([1], 7, [own], []) for own in range(20)]
    long = Chunk([1], 31_999, list(range(100, 4100)), [])
    prompt = Chunk([1] * 128, 0, list(range(50, 66)), [])
    passes = plan_passes([*short, long, prompt], lane_count=3, pass_cost=1e5)
    assert sorted(map(len, *passes)) == [1, 1, 20]


def test_int8_is_as_close_to_float32_as_blockwise_int8():
    schemes = (LinearScheme(), RotatedInt8(), Blockwise(8))
    exact, *others = (quality.log_probabilities(SMALL_MODEL, each, 128) for each in schemes)
    rotated, blockwise = (quality.divergences(exact, each).mean() for each in others)
    assert 0 < rotated <= 1.5 * blockwise < 0.05


def test_an_overflow_does_not_spoil_the_next_request_in_its_blocks(tiny_model):
    runtime = cpu_runtime(tiny_model)
    expected = all_logits(runtime, [1, 2, 3])
    for pool in runtime._pools:
        pool[:8] = np.nan
    with pytest.raises(NotFiniteError):
        list(*runtime.step([chunk(runtime, [4], start=7)]))
    picks = list(*runtime.step([chunk(runtime, [1, 2, 3])]))
    assert [pick.token for pick in picks] == expected.argmax(-1).tolist()


def test_a_containers_limit_counts_what_it_already_holds(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("2000\n")
    (tmp_path / "memory.stat").write_text("anon 1200\nfile 700\n")
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    assert memory.available_bytes() == 800


@pytest.mark.parametrize(("quota", "cores"), [("max", 16), ("350000", 3), ("50000", 1)])
def test_threads_stay_within_a_containers_quota(tmp_path, monkeypatch, quota, cores):
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    monkeypatch.setattr(sessions, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 16)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(32), raising=False)
    assert sessions.usable_cores() == cores


def test_a_model_that_will_not_fit_is_refused_with_both_numbers(tiny_model):
    with pytest.raises(SetupError, match=r"needs 97656\.\d GiB .* and [\d.]+ GiB is available"):
        cpu_runtime(tiny_model, kv_cache_mb=10**8)


def test_half_precision_is_refused_on_the_cpu(tiny_model):
    with pytest.raises(SetupError, match="float16 needs a GPU"):
        cpu_runtime(tiny_model, "float16")
