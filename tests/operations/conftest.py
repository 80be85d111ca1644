import pytest

from tests.tiny_models import write_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), "llama", max_position_embeddings=32_768)
