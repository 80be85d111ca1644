import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tercet.errors import NotFoundError, SetupError
from tercet.inference.architectures.load import load_checkpoint
from tercet.model.locate import locate_model
from tercet.model.tokenizers.find import find_tokenizer
from tests.tiny_models import write_model

IMPOSTORS = {
    "Git LFS pointer.*git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
    "HTML page": b"\r\n<!DOCTYPE HTML><html><body>429 Too Many Requests</body></html>",
    "old GGML file": b"tjgg\x03\0\0\0" + bytes(100),
    "pickle": b"PK\x03\x04" + bytes(100),
    "is empty": b"",
    "no known kind": b"Entry not found",
}


def load(path):
    return load_checkpoint(locate_model(str(path), weights=True))


@pytest.mark.parametrize(("message", "content"), IMPOSTORS.items(), ids=list(IMPOSTORS))
@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "alone.gguf"])
def test_a_file_that_is_not_what_its_name_says_is_named(llama, name, message, content):
    (llama / name).write_bytes(content)
    with pytest.raises(SetupError, match=message) as raised:
        load(llama / name if name.endswith(".gguf") else llama)
    assert name in str(raised.value)


def test_content_decides_the_kind(llama, llama_gguf):
    misnamed = llama_gguf.rename(llama_gguf.with_name("weights.safetensors"))
    assert locate_model(str(misnamed), weights=True).kind == "gguf"
    misnamed = (llama / "model.safetensors").rename(llama / "weights.bin")
    assert load(misnamed).architecture.name == "llama"


@pytest.mark.parametrize("kept_bytes", [20, 1500, 100_000, -1])
def test_a_cut_off_download_is_named(llama, llama_gguf, kept_bytes):
    for model, file in ((llama, llama / "model.safetensors"), (llama_gguf, llama_gguf)):
        file.write_bytes(file.read_bytes()[:kept_bytes])
        with pytest.raises(SetupError, match=f"{file.name} is truncated"):
            load(model)


def test_a_config_saved_by_a_windows_editor_loads_the_same(llama):
    expected = load(llama).architecture
    config = llama / "config.json"
    config.write_bytes(b"\xef\xbb\xbf\r\n" + config.read_bytes().replace(b"\n", b"\r\n"))
    assert load(llama).architecture == expected


@pytest.mark.parametrize(
    "spec", ["", "./absent", "/absent/model", "absent.gguf", "dir/absent.gguf"]
)
def test_a_mistyped_path_is_not_taken_for_a_hub_id(spec):
    with pytest.raises(NotFoundError, match="There is no file or folder"):
        locate_model(spec, weights=True)


def test_a_folder_needs_weights_only_when_they_are_asked_for(llama):
    (llama / "model.safetensors").unlink()
    assert locate_model(str(llama), weights=False).path == llama
    with pytest.raises(NotFoundError, match="has no weights"):
        load(llama)
    (llama / "adapter_config.json").write_text("{}")
    with pytest.raises(SetupError, match="is an adapter"):
        load(llama)


def test_a_folder_with_several_gguf_models_lists_them(llama_gguf):
    assert locate_model(str(llama_gguf.parent), weights=True).path == llama_gguf
    llama_gguf.with_name("other.gguf").write_bytes(b"GGUF")
    with pytest.raises(SetupError, match=r"several models.*llama\.gguf, other\.gguf"):
        load(llama_gguf.parent)


def test_shards_must_be_present_and_inside_the_folder(tmp_path):
    folder = write_model(tmp_path, "llama", shard_bytes=300_000)
    (folder / "model-00002-of-00003.safetensors").unlink()
    with pytest.raises(NotFoundError, match=r"model-00002-of-00003\.safetensors is missing"):
        load(folder)
    index = {"weight_map": {"lm_head.weight": "../other.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(SetupError, match="outside its folder"):
        load(folder)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("llama", {"model_type": "mamba"}, "architecture 'mamba', which Tercet does not build"),
        ("llama", {"quantization_config": {"quant_method": "awq"}}, "quantised with awq"),
        ("llama", {"hidden_act": "relu"}, "hidden_act is 'relu'"),
        ("llama", {"rope_scaling": {"rope_type": "mrope"}}, "rope_type is 'mrope'"),
        ("llama", {"hidden_size": None}, "hidden_size is None"),
        ("llama", {"num_key_value_heads": 3}, "not a multiple of num_key_value_heads"),
        ("llama", {"head_dim": 1}, "rope needs pairs, and gets 1 of 1"),
        ("llama", {"head_dim": 3}, "rope needs pairs, and gets 3 of 3"),
        ("llama", {"partial_rotary_factor": 0.01}, "rope needs pairs, and gets 0 of 32"),
        ("llama", {"num_hidden_layers": 10**9}, "less than or equal to 1024"),
        ("llama", {"num_hidden_layers": 3}, r"lacks the tensor layers\.2\."),
        ("llama", {"num_hidden_layers": 1}, r"does not use, such as layers\.1\."),
        ("llama", {"intermediate_size": 512}, r"\[256, 128\], but .* call for \[512, 128\]"),
        ("granite4", {"layer_types": ["mamba", "attention"]}, r"layer_types\.0 is 'mamba'"),
        ("granite4", {"num_local_experts": 64}, "num_local_experts is 64"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention is True"),
        ("gemma3", {"hidden_size": 10**400}, "too large"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("phi3", {"partial_rotary_factor": 1.0}, "12 factors for 16 frequencies"),
    ],
)
def test_a_config_that_cannot_be_built_exactly_is_refused(tmp_path, name, changes, message):
    config = write_model(tmp_path, name) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    with pytest.raises(SetupError, match=message):
        load(tmp_path)


def test_integer_weights_are_refused_by_type(llama):
    tensors = load_file(llama / "model.safetensors")
    tensors["lm_head.weight"] = tensors["lm_head.weight"].astype(np.int8)
    save_file(tensors, llama / "model.safetensors")
    with pytest.raises(SetupError, match="holds I8 weights"):
        load(llama)


def test_the_fingerprint_follows_the_weights_and_the_config(tmp_path):
    def fingerprint():
        return locate_model(str(tmp_path), weights=True).weights_fingerprint()

    write_model(tmp_path, "llama")
    first = fingerprint()
    assert fingerprint() == first
    write_model(tmp_path, "llama", seed=1)
    second = fingerprint()
    (tmp_path / "config.json").write_text("{}")
    assert len({first, second, fingerprint()}) == 3


@pytest.mark.parametrize("spec", ["~no-such-user/llama", "~no-such-user/a.tiktoken", "ollama:a"])
def test_a_path_in_a_home_that_does_not_exist_is_not_found(spec, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", "~no-such-user")
    with pytest.raises(NotFoundError, match="~no-such-user"):
        find_tokenizer(spec)
