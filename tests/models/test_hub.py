import shutil
import threading
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from tercet.errors import NotFoundError, SetupError
from tercet.model.locate import locate_model
from tests.models.fake_hub import FakeHub
from tests.tiny_models import write_model

REPO = "maker/tiny"
SETTINGS = {"config.json", "tokenizer.json", "tokenizer_config.json"}
CLUTTER = dict.fromkeys(
    (
        "README.md",
        "modeling.py",
        "pytorch_model.bin",
        "consolidated.safetensors",
        "onnx/model.onnx",
    ),
    b"unwanted",
)
GGUF, ONNX = b"GGUF and so on", b"\x08\x0a\x12 and so on"


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def downloaded(hub):
    return {name for name, _ in hub.downloads}


@pytest.fixture
def hub(tmp_path, monkeypatch, llama):
    with FakeHub() as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", "hf_someone")
        server.publish(REPO, files_of(llama) | CLUTTER)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_only_the_needed_files_are_downloaded_and_weights_only_on_request(hub, llama):
    locate_model(REPO, weights=False)
    assert downloaded(hub) == SETTINGS

    source = locate_model(REPO, weights=True)
    assert downloaded(hub) == SETTINGS | {"model.safetensors"}
    assert len(hub.downloads) == len(downloaded(hub))
    assert files_of(source.path) == files_of(llama)


def test_a_model_on_disk_makes_no_request(hub):
    first = locate_model(REPO, weights=True)
    hub.request_count = 0
    assert locate_model(REPO, weights=True) == first
    assert hub.request_count == 0


def test_files_that_another_library_fetched_one_by_one_are_used(hub):
    for name in SETTINGS | {"model.safetensors"}:
        hf_hub_download(REPO, name)
    with pytest.raises(EntryNotFoundError):
        hf_hub_download(REPO, "generation_config.json")
    hub.request_count = 0
    assert locate_model(REPO, weights=True).weight_files[0].name == "model.safetensors"
    assert hub.request_count == 0


@pytest.mark.parametrize("fetched", [{"tokenizer.json"}, SETTINGS])
def test_a_snapshot_that_may_lack_files_is_checked_with_the_hub_once(hub, fetched):
    for name in fetched:
        hf_hub_download(REPO, name)
    hub.request_count = 0
    assert set(files_of(locate_model(REPO, weights=False).path)) == SETTINGS
    assert hub.request_count
    hub.request_count = 0
    locate_model(REPO, weights=False)
    assert hub.request_count == 0


def test_a_missing_shard_is_downloaded_again(hub, tmp_path):
    hub.publish(REPO, files_of(write_model(tmp_path / "shards", "llama", shard_bytes=300_000)))
    shards = locate_model(REPO, weights=True).weight_files
    assert len(shards) == 3
    shards[1].resolve().unlink()
    hub.downloads.clear()
    assert locate_model(REPO, weights=True).weight_files == shards
    assert downloaded(hub) == {shards[1].name}


def test_a_later_run_resumes_an_interrupted_download(hub, llama):
    hub.cut_after_bytes = 100_000
    with pytest.raises(SetupError, match="downloading it failed"):
        locate_model(REPO, weights=True)
    hub.cut_after_bytes = None
    source = locate_model(REPO, weights=True)
    assert hub.downloads[-1] == ("model.safetensors", 100_000)
    assert files_of(source.path) == files_of(llama)


def test_a_damaged_download_is_not_kept(hub, llama):
    hub.damage = True
    with pytest.raises(SetupError, match="checksum is wrong"):
        locate_model(REPO, weights=True)
    hub.damage = False
    assert files_of(locate_model(REPO, weights=True).path) == files_of(llama)


def test_a_download_that_cannot_fit_is_refused_with_both_numbers(hub, llama, monkeypatch):
    size = (llama / "model.safetensors").stat().st_size
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000))
        with pytest.raises(SetupError, match=f"disk is full.*needs {size:,} bytes and 50,000 are"):
            locate_model(REPO, weights=True)
    assert files_of(locate_model(REPO, weights=True).path) == files_of(llama)


def test_a_revision_is_honoured(hub, tmp_path):
    hub.publish(REPO, files_of(write_model(tmp_path / "old", "qwen3")), revision="v1")
    for revision, family in (("v1", "qwen3"), (None, "llama"), ("v1", "qwen3")):
        source = locate_model(REPO, weights=False, revision=revision)
        assert source.settings("config.json")["model_type"] == family
    with pytest.raises(NotFoundError, match="has no revision 'v2'"):
        locate_model(REPO, weights=False, revision="v2")


def test_a_gated_model_needs_the_users_token(hub, monkeypatch):
    hub.token = "hf_accepted"
    with pytest.raises(SetupError, match=r"gated.*HF_TOKEN"):
        locate_model(REPO, weights=True)
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert locate_model(REPO, weights=True).weight_files


def test_an_unknown_model_is_named(hub):
    with pytest.raises(NotFoundError, match="maker/other is neither a path here nor a model"):
        locate_model("maker/other", weights=False)


def test_with_no_network_an_absent_model_says_so(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SetupError, match=f"{REPO} is not on this machine"):
        locate_model(REPO, weights=False)


def test_pickled_weights_are_neither_downloaded_nor_read(hub):
    hub.publish(REPO, {"config.json": b"{}", "pytorch_model.bin": b"PK\x03\x04"})
    with pytest.raises(SetupError, match=r"only pickled weights \(pytorch_model.bin\)"):
        locate_model(REPO, weights=True)
    assert downloaded(hub) == {"config.json"}


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("", ["m-Q8_0.gguf"]),
        (":q4_k_m", ["m-Q4_K_M.gguf"]),
        (":F16", ["F16/m-00001-of-00002.gguf", "F16/m-00002-of-00002.gguf"]),
        ("/m-BF16.gguf", ["m-BF16.gguf"]),
    ],
)
def test_one_gguf_model_is_taken_from_a_repository_of_many(hub, choice, expected):
    names = ["m-Q8_0", "m-Q4_K_M", "m-BF16", "mmproj-Q8_0"]
    names += ["F16/m-00001-of-00002", "F16/m-00002-of-00002"]
    hub.publish(REPO, {f"{name}.gguf": GGUF + name.encode() for name in names})
    source = locate_model(REPO + choice, weights=True)
    assert sorted(downloaded(hub)) == expected
    assert (source.kind, len(source.weight_files)) == ("gguf", len(expected))


def test_an_absent_quantisation_lists_those_that_exist(hub):
    hub.publish(REPO, {"m-Q4_0.gguf": GGUF})
    with pytest.raises(NotFoundError, match=r"The repository has: m-Q4_0\.gguf"):
        locate_model(f"{REPO}:Q6_K", weights=True)


def test_a_named_graph_comes_with_its_data_and_the_tokenizer_above_it(hub, llama):
    graphs = {"onnx/model_q4.onnx": ONNX, "onnx/model_q4.onnx_data": b"weights"}
    hub.publish(REPO, files_of(llama) | CLUTTER | graphs)
    source = locate_model(f"{REPO}/onnx/model_q4.onnx", weights=True)
    assert downloaded(hub) == SETTINGS | set(graphs)
    assert source.kind == "onnx"
    assert source.weight_files == (source.path / "onnx/model_q4.onnx",)
    assert locate_model(f"{REPO}/onnx/model_q4.onnx", weights=False).kind == "onnx"
