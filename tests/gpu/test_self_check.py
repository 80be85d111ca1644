"""The self-check passes a sound device, and names each kind of fault."""

import numpy as np
import pytest

from tercet.inference.engine import sampling
from tercet.inference.gpu import picker, picker_feeds, runner
from tercet.inference.gpu.load import load_gpu_runtime
from tercet.inference.gpu.self_check import SelfCheckError
from tercet.inference.settings import RuntimeSettings
from tercet.model.locate import locate_model
from tests.gpu.support import change_weights
from tests.inference.support import all_logits, cpu_runtime
from tests.models.gguf_writer import write_gguf
from tests.tiny_models import write_model


def load(device, folder, **settings):
    source = locate_model(str(folder), weights=True)
    return load_gpu_runtime(device[0], source, RuntimeSettings(kv_cache_mb=8, **settings), 312)


@pytest.mark.parametrize(
    ("name", "precision"), [("llama", "auto"), ("gemma3", "int4"), ("gpt2", "float32")]
)
def test_a_sound_device_passes(device, tiny, name, precision):
    provider, _ = device
    info = load(device, tiny(name), precision=precision).info
    assert info.device == provider.name
    assert info.precision == (provider.half.name if precision == "auto" else precision)


@pytest.mark.parametrize(("stored", "precision"), [("Q4_0", "int8"), ("F16", None)])
def test_a_gguf_file_stays_about_as_small_as_it_came(device, tiny, tmp_path, stored, precision):
    write_gguf(tiny("llama"), path := tmp_path / "model.gguf", stored)
    runtime = load(device, path)
    assert runtime.info.precision == (precision or device[0].half.name)
    wanted = all_logits(cpu_runtime(path), range(20))[:, :312]
    assert (all_logits(runtime, range(20)) - wanted).std() < 0.05 * wanted.std()


def ignore_the_table(feeds):
    table = feeds["block_table"]
    table[:] = np.arange(table.size).reshape(table.shape) % (table.max() + 1)


def keep_a_rejected_token(feeds):
    past = feeds["past_sequence_lengths"]
    past[past == 7] = 8


def misplace_the_second_sequence(feeds):
    feeds["past_sequence_lengths"][1:2] += 1


@pytest.mark.parametrize(
    ("fault", "case"),
    [
        (misplace_the_second_sequence, "in a mixed batch"),
        (ignore_the_table, "in a mixed batch|with a shared prefix"),
        (keep_a_rejected_token, "after a rejected draft"),
    ],
)
def test_a_wrong_kernel_is_refused(device, tiny, monkeypatch, fault, case):
    start = runner.Runner.start
    monkeypatch.setattr(runner.Runner, "start", lambda it, run: fault(run.feeds) or start(it, run))
    with pytest.raises(SelfCheckError, match=f"self-check failed.*({case}), the logits differ"):
        load(device, tiny("llama"))


def test_a_replay_that_sees_no_new_inputs_is_refused(device, tiny, monkeypatch):
    provider, _ = device
    stage = provider.stage

    def stage_once(binding, feeds):
        upload = stage(binding, feeds)
        return lambda _: upload(feeds)

    monkeypatch.setattr(provider, "stage", stage_once)
    with pytest.raises(SelfCheckError, match="in a graph replay, the logits differ"):
        load(device, tiny("llama"))


def test_a_lost_mask_is_refused(device, tiny, monkeypatch):
    monkeypatch.setattr(picker, "mask_feeds", lambda *_: ({}, {}))
    with pytest.raises(SelfCheckError, match="sampling under a mask gave"):
        load(device, tiny("llama"))


def test_other_random_numbers_are_refused(device, tiny, monkeypatch):
    monkeypatch.setattr(picker_feeds, "race_times", lambda *each: 1 / sampling.race_times(*each))
    with pytest.raises(SelfCheckError, match="plain sampling gave"):
        load(device, tiny("llama"))


def test_a_model_whose_logits_are_not_finite_is_refused(device, tmp_path):
    def damage(tensors):
        tensors["model.layers.1.mlp.up_proj.weight"][3, 3] = np.nan

    with pytest.raises(SelfCheckError, match=r"self-check.*the model's logits are not finite"):
        load(device, change_weights(write_model(tmp_path, "llama"), damage))
