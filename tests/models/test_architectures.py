"""In float32, every architecture's logits are those of transformers."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tercet.inference.architectures.families import FAMILIES
from tercet.inference.architectures.load import load_architecture
from tercet.model.locate import locate_model
from tests.inference.support import all_logits, cpu_runtime
from tests.models.reference import REAL_MODELS, assert_matches_reference, reference_ids
from tests.tiny_models import ARCHITECTURES, VARIANTS, write_model

TINY = ARCHITECTURES | VARIANTS


@pytest.fixture
def assert_serves_as(cache):
    def check(name, model, **settings):
        logits = all_logits(cpu_runtime(model, **settings), reference_ids(name))
        assert_matches_reference(name, logits)

    return check


def rewrite_tensors(folder, change):
    file = folder / "model.safetensors"
    save_file(change(load_file(file)), file)


def test_every_family_has_a_reference():
    assert {FAMILIES[config["model_type"]] for config in TINY.values()} == set(FAMILIES.values())


@pytest.mark.parametrize("name", TINY)
def test_a_tiny_model_matches_beyond_its_window(assert_serves_as, tmp_path, name):
    assert len(reference_ids(name)) > 2 * (TINY[name].get("sliding_window") or 0)
    # A text past Phi's original context is served only when the operator asks for such a context.
    settings = {"context_tokens": 64} if name == "phi3-long" else {}
    assert_serves_as(name, write_model(tmp_path / name, name), **settings)


@pytest.mark.parametrize("name", REAL_MODELS)
def test_a_real_model_matches(name):
    logits = all_logits(cpu_runtime(name), reference_ids(name))
    assert_matches_reference(name, logits, tolerance=2e-3)


def test_long_rope_keeps_to_the_original_context_unless_more_is_wanted(tmp_path):
    source = locate_model(str(write_model(tmp_path, "phi3")), weights=False)
    contexts = [load_architecture(source, wanted).context_tokens for wanted in (None, 2048, 2049)]
    assert contexts == [2048, 2048, 8192]


def test_shards_match(assert_serves_as, tmp_path):
    assert_serves_as("llama", write_model(tmp_path / "shards", "llama", shard_bytes=100_000))


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_the_text_half_of_a_gemma_3_with_images_matches(assert_serves_as, tmp_path, prefix):
    folder = write_model(tmp_path / "gemma", "gemma3")
    config = {"model_type": "gemma3", "text_config": ARCHITECTURES["gemma3"], "vision_config": {}}
    (folder / "config.json").write_text(json.dumps(config))
    rewrite_tensors(
        folder,
        lambda tensors: (
            {name.replace("model.", prefix): each for name, each in tensors.items()}
            | {"vision_tower.patches.weight": np.zeros(4, np.float32)}
        ),
    )
    assert_serves_as("gemma3", folder)


def test_of_two_tied_tensors_either_may_be_the_one_saved(assert_serves_as, tmp_path):
    folder = write_model(tmp_path / "qwen", "qwen2")
    rewrite_tensors(
        folder,
        lambda tensors: {n.replace("model.embed_tokens", "lm_head"): t for n, t in tensors.items()},
    )
    assert_serves_as("qwen2", folder)


def test_a_saved_head_is_used_though_the_config_ties_it(assert_serves_as, llama):
    config = llama / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": True}))
    assert_serves_as("llama", llama)
