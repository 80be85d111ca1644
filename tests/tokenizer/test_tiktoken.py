"""The built-in encodings, and files in their format."""

import base64
import socket

import pytest
import tiktoken.model

from tercet.errors import NotFoundError, SetupError
from tercet.model.tokenizers import tiktoken as encodings
from tercet.model.tokenizers.find import find_tokenizer
from tercet.model.vocabulary import load_vocabulary
from tests.tokenizer.cases import mixed_texts
from tests.tokenizer.support import rank_file, reference_encoding

TOKENS = [*(bytes([byte]) for byte in range(256)), b"ab", b"12", b"34", b"1234"]
LINES = [f"{base64.b64encode(token).decode()} {rank}" for rank, token in enumerate(TOKENS)]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("it went online"))


def vocabulary_of(name):
    return load_vocabulary(find_tokenizer(str(name)))


@pytest.mark.parametrize("name", encodings.ENCODINGS)
def test_an_encoding_equals_tiktoken(name):
    ours, theirs = vocabulary_of(name), reference_encoding(name)
    for text in [*mixed_texts(2000), " " * 999 + "a", "a" * 999, "<|endoftext|>"]:
        assert ours.encode(text) == theirs.encode_ordinary(text)
    markers = " ".join(theirs.special_tokens_set)
    assert ours.encoder.encode(markers, parse_markers=True).ids == theirs.encode(
        markers, allowed_special="all"
    )
    assert (ours.size, ours.eos_ids) == (theirs.n_vocab, (theirs.eot_token,))


def test_openai_model_names_map_as_in_tiktoken():
    prefixed = {
        prefix + "2024": encoding
        for prefix, encoding in tiktoken.model.MODEL_PREFIX_TO_ENCODING.items()
        if prefix.endswith("-")
    }
    expected = tiktoken.model.MODEL_TO_ENCODING | prefixed | {"ft:GPT-4o:acme::1": "o200k_base"}
    for model, encoding in expected.items():
        known = encoding if encoding in encodings.ENCODINGS else {"gpt2": "r50k_base"}.get(encoding)
        assert encodings.encoding_for(model) == known, model


def test_an_unknown_encoding_lists_the_known_ones():
    with pytest.raises(NotFoundError, match="cl100k_base, o200k_base, p50k_base, r50k_base"):
        find_tokenizer("cl200k_base")


def test_an_altered_encoding_fails_its_checksum(monkeypatch):
    monkeypatch.setattr(encodings.lzma, "decompress", lambda _: b"IQ== 0\n")
    with pytest.raises(SetupError, match="checksum"):
        encodings.read_encoding("r50k_base").convert()


@pytest.mark.parametrize("saved", ["{}", "\ufeff{}\n\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", " \n\n"])
def test_an_own_file_loads_however_it_was_saved(tmp_path, saved, newline):
    path = tmp_path / "own.tiktoken"
    path.write_bytes(saved.format(newline.join(LINES)).encode())
    assert vocabulary_of(path).encode("ab 1234") == [256, 32, 257, 51, 52]
    assert vocabulary_of(f"{path}:r50k_base").encode("1234") == [259]


def test_a_copy_of_a_built_in_encoding_splits_as_that_one_does(tmp_path):
    path = tmp_path / "copy.tiktoken"
    path.write_bytes(rank_file("r50k_base"))
    assert find_tokenizer(str(path)).name == "r50k_base"


@pytest.mark.parametrize("line", ["oops", "!!! 300", "eHk= x", "eHk= -1", "eHk= 5", "YQ== 300"])
def test_a_bad_line_is_named(tmp_path, line):
    path = tmp_path / "own.tiktoken"
    path.write_text("\n".join([*LINES, line]))
    with pytest.raises(SetupError, match=r"own\.tiktoken, line 261"):
        vocabulary_of(path)


def test_a_file_that_would_lose_bytes_is_refused(tmp_path):
    path = tmp_path / "own.tiktoken"
    path.write_text("\n".join(LINES[1:]))
    with pytest.raises(SetupError, match="no token for the byte 0x00"):
        vocabulary_of(path)
