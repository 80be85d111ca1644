import pytest

from tercet.constraints.compiler import GrammarCompiler
from tercet.model.locate import locate_model
from tercet.model.vocabulary import load_vocabulary
from tests.tiny_models import write_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("inference") / "llama", "llama")


@pytest.fixture(scope="session")
def vocabulary(tiny_model):
    return load_vocabulary(locate_model(str(tiny_model), weights=False))


@pytest.fixture(scope="session")
def compiler(vocabulary):
    return GrammarCompiler(vocabulary, vocabulary.size, vocabulary.eos_ids)
