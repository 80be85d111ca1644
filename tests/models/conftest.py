import pytest

from tests.models.gguf_writer import write_gguf
from tests.tiny_models import write_model


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache for this test, and for the commands that it runs."""
    monkeypatch.setenv("TERCET_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def llama(tmp_path):
    return write_model(tmp_path / "llama", "llama")


@pytest.fixture
def llama_gguf(llama, tmp_path):
    return write_gguf(llama, tmp_path / "llama.gguf", "Q8_0")
