import json

import pytest

from tercet.errors import SetupError
from tercet.model.defaults import load_generation_defaults
from tercet.model.locate import locate_model
from tests.models.gguf_writer import write_gguf


def defaults_of(path, **settings):
    if settings:
        (path / "generation_config.json").write_text(json.dumps(settings))
    return load_generation_defaults(locate_model(str(path), weights=False))


def test_a_model_with_no_defaults_gets_none(llama, llama_gguf):
    assert defaults_of(llama).sampling() == {}
    assert defaults_of(llama, eos_token_id=2, temperature=None).sampling() == {}
    assert defaults_of(llama_gguf).sampling() == {}


def test_a_checkpoints_settings_are_read(llama):
    settings = {"temperature": 0.6, "top_k": 20, "top_p": 0.95, "repetition_penalty": 1.05}
    defaults = defaults_of(llama, do_sample=True, stop_strings="END", num_beams=4, **settings)
    assert defaults.sampling() == settings
    assert (defaults.stop_strings, defaults.unused) == (("END",), ("num_beams",))


def test_a_checkpoint_that_turns_sampling_off_is_greedy(llama):
    assert defaults_of(llama, do_sample=False, temperature=0.7).temperature == 0


def test_a_gguf_files_settings_are_read(llama, tmp_path):
    def add_sampling(writer):
        writer.add_sampling_temp(0.7)
        writer.add_sampling_top_k(-1)
        writer.add_sampling_penalty_repeat(1.1)

    path = write_gguf(llama, tmp_path / "model.gguf", extra=add_sampling)
    assert defaults_of(path).sampling() == {"temperature": 0.7, "repetition_penalty": 1.1}


def test_a_bad_default_is_named(llama):
    with pytest.raises(SetupError, match="bad default: top_p is 7"):
        defaults_of(llama, top_p=7)
