import json

import pytest

from tercet.errors import NotFoundError, SetupError
from tercet.model.defaults import load_generation_defaults
from tercet.model.locate import locate_model
from tests.models.ollama_store import add_to_store

TINY = "registry.ollama.ai/library/tiny/latest"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture
def model(llama_gguf):
    return llama_gguf.read_bytes()


@pytest.mark.parametrize(
    ("spec", "stored"),
    [
        ("ollama:tiny", TINY),
        ("Ollama:Tiny:1B-Q8_0", "registry.ollama.ai/library/tiny/1b-q8_0"),
        ("ollama:maker/tiny:v2", "registry.ollama.ai/maker/tiny/v2"),
        ("ollama:hf.co/maker/Tiny-GGUF:Q8_0", "hf.co/maker/Tiny-GGUF/Q8_0"),
    ],
)
def test_names_resolve_as_they_do_in_ollama(store, model, spec, stored):
    add_to_store(store, "registry.ollama.ai/library/tiny/other", model=b"GGUF other")
    add_to_store(store, stored, model=model)
    assert locate_model(spec, weights=True).path.read_bytes() == model


def test_the_default_store_is_in_the_home_folder(tmp_path, monkeypatch, model):
    monkeypatch.delenv("OLLAMA_MODELS", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    add_to_store(tmp_path / ".ollama/models", TINY, model=model)
    assert locate_model("ollama:tiny", weights=True).kind == "gguf"


def test_the_system_and_parameter_layers_are_used(store, model):
    parameters = {"temperature": 0, "repeat_penalty": 1.2, "stop": ["END"], "num_ctx": 512}
    add_to_store(
        store,
        TINY,
        model=model,
        system="Réponds.".encode(),
        params=json.dumps(parameters).encode(),
        template=b"{{ .Prompt }}",
        license=b"Apache",
    )
    source = locate_model("ollama:tiny", weights=False)
    defaults = load_generation_defaults(source)
    assert source.system_prompt == "Réponds."
    assert defaults.sampling() == {"temperature": 0, "repetition_penalty": 1.2}
    assert (defaults.stop_strings, defaults.unused) == (("END",), ("num_ctx",))


@pytest.mark.parametrize("layer", ["adapter", "messages", "embed", "tensor"])
def test_a_layer_that_would_change_the_answers_is_refused_by_name(store, model, layer):
    add_to_store(store, TINY, model=model, **{layer: b"x"})
    with pytest.raises(SetupError, match=f"layer of type '{layer}'"):
        locate_model("ollama:tiny", weights=False)


def test_an_unsupported_sampler_is_refused_by_name(store, model):
    add_to_store(store, TINY, model=model, params=b'{"mirostat": 0, "typical_p": 0.5}')
    with pytest.raises(SetupError, match="parameter typical_p"):
        load_generation_defaults(locate_model("ollama:tiny", weights=False))


def test_an_image_projector_is_reported(store, model):
    add_to_store(store, TINY, model=model, projector=b"GGUF")
    (note,) = locate_model("ollama:tiny", weights=True).notes
    assert "image projector" in note


def test_a_missing_model_or_blob_says_what_to_pull(store, model):
    with pytest.raises(NotFoundError, match="`ollama pull tiny:3b`"):
        locate_model("ollama:tiny:3b", weights=True)
    add_to_store(store, TINY, model=model)
    locate_model("ollama:tiny", weights=True).path.unlink()
    with pytest.raises(NotFoundError, match=r"model layer.*`ollama pull tiny`"):
        locate_model("ollama:tiny", weights=True)


def test_a_short_blob_is_named_as_truncated(store, model):
    add_to_store(store, TINY, model=model)
    locate_model("ollama:tiny", weights=True).path.write_bytes(model[:1000])
    with pytest.raises(SetupError, match=f"truncated: it has 1,000 of {len(model):,} bytes"):
        locate_model("ollama:tiny", weights=False)


def test_neither_a_name_nor_a_digest_leads_out_of_the_store(store, model):
    manifest = add_to_store(store, TINY, model=model)
    with pytest.raises(SetupError, match="not an Ollama model name"):
        locate_model("ollama:../../tiny", weights=True)
    manifest.write_text(manifest.read_text().replace("sha256:", "../"))
    with pytest.raises(SetupError, match="not an Ollama manifest"):
        locate_model("ollama:tiny", weights=True)
