"""`tercet tokenize`."""

import pytest
from typer.testing import CliRunner

from tercet.cli.main import app
from tercet.errors import InvalidInputError
from tests.processes import run_tercet
from tests.tokenizer.support import sentencepiece_fields, tiny_model, write_gguf

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def tokenize(tmp_path):
    """Runs the command on a vocabulary in which each of the first 256 ids is that byte."""

    def run(stdin, *flags, model=None):
        arguments = ["tokenize", "--model", str(model or tiny_model(tmp_path)), *flags]
        return (
            CliRunner().invoke(app, arguments, stdin, catch_exceptions=False).stdout_bytes.decode()
        )

    return run


def test_it_reads_a_file_with_no_home_and_no_cache(tmp_path):
    (tmp_path / "text").write_text("Hello world")
    nowhere = {"HOME": "/nonexistent", "TERCET_CACHE_DIR": str(tmp_path / "text" / "cache")}
    result = run_tercet("tokenize", "--model", "r50k_base", tmp_path / "text", env=nowhere)
    assert (result.returncode, result.stdout) == (0, "[15496, 995]\n")


def test_text_is_taken_as_it_is(tokenize):
    assert tokenize(b"\xef\xbb\xbfa\r\n") == "[239, 187, 191, 97, 13, 10]\n"
    assert tokenize(b"") == "[]\n"
    assert tokenize("abc", "--count") == "3\n"
    assert tokenize("[97, 13, 10]", "--decode") == "a\r\n"


def test_bos_and_markers_come_only_when_asked_for(tokenize, tmp_path):
    model = write_gguf(tmp_path / "model.gguf", sentencepiece_fields(add_space_prefix=False))
    assert tokenize("<s>", model=model) == "[280, 272]\n"
    assert tokenize("<s>", "--parse-markers", model=model) == "[1]\n"
    assert tokenize("<s>", "--add-special-tokens", model=model) == "[1, 280, 272]\n"


@pytest.mark.parametrize("saved", ['"a"\n""\n"\u2028"', '\ufeff"a"\r\n\r\n""\r\n "\u2028"\r\n'])
def test_jsonl_answers_each_line_however_the_file_was_saved(tokenize, saved):
    ids = tokenize(saved.encode(), "--jsonl")
    assert ids == "[97]\n[]\n[226, 128, 168]\n"
    assert tokenize(ids, "--jsonl", "--decode") == '"a"\n""\n"\u2028"\n'


@pytest.mark.parametrize(
    ("stdin", "flags", "cause"),
    [
        (b'"a"\n\n"b', ["--jsonl"], "Line 3 is not valid JSON"),
        (b'"a"\n7', ["--jsonl"], "Line 2 must be a JSON string"),
        (b"[1]\n[999]", ["--jsonl", "--decode"], "Line 2: No token has the id 999"),
        (b"[1.5]", ["--decode"], "must be a JSON array of ids"),
        (b"a\xff", [], "not UTF-8, at byte 1"),
    ],
)
def test_bad_input_is_reported_with_its_place(tokenize, stdin, flags, cause):
    with pytest.raises(InvalidInputError, match=cause):
        tokenize(stdin, *flags)
