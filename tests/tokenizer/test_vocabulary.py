"""What is read from a model's folder, and how it is cached."""

import json
from functools import partial

import pytest

from tercet.errors import InvalidInputError, NotFoundError, SetupError
from tercet.model.files import read_json
from tercet.model.locate import locate_model
from tercet.model.tokenizers import conversion
from tercet.model.tokenizers.find import find_tokenizer
from tercet.tokenizer.core import Tokenizer
from tests.tiny_tokenizer import EOS_ID
from tests.tokenizer.support import sentencepiece_fields, tiny_model, write_gguf

pytestmark = pytest.mark.usefixtures("own_cache")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_stop_tokens_come_from_the_tokenizer_the_generation_config_and_the_family(tmp_path):
    model = tiny_model(tmp_path)
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [7, 9999]}')
    assert Tokenizer(model).vocabulary.eos_ids == (EOS_ID, 7, 256)


def test_leftover_truncation_and_padding_are_ignored(tmp_path):
    model = tiny_model(tmp_path)
    edit(
        tmp_path / "tokenizer.json",
        truncation={"max_length": 2, "strategy": "LongestFirst", "stride": 0},
    )
    assert len(Tokenizer(model).vocabulary.encode("abcde")) == 5


def test_added_markup_is_a_marker_and_added_words_are_text(tmp_path):
    added = {"312": {"content": "<plan>"}, "313": {"content": "covid"}, "314": {"content": "<b>"}}
    vocabulary = Tokenizer(tiny_model(tmp_path, added_tokens_decoder=added)).vocabulary
    assert vocabulary.encode("<plan>covid<b>") == [*b"<plan>", 313, 314]
    assert vocabulary.encoder.encode("<plan>", parse_markers=True).ids == [312]


def test_a_missing_tokenizer_file_is_named(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(NotFoundError, match=r"has no tokenizer\.json"):
        Tokenizer(str(tmp_path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"model": {"vo', "truncated"),
        ("<!doctype html>", "an HTML page"),
        ('{"name": "something else"}', "'model' is missing"),
        ('{"model": {"type": "Novel", "vocab": {"a": 0}}}', "is not valid"),
        ('{"model": {"vocab": {"a": 0}}, "decoder": {"type": "CTC"}}', "the decoder 'CTC'"),
    ],
)
def test_a_truncated_or_foreign_file_gets_a_clear_error(tmp_path, content, cause):
    (tmp_path / "tokenizer.json").write_text(content)
    with pytest.raises(SetupError, match=cause):
        Tokenizer(str(tmp_path))


def test_files_saved_with_a_bom_and_crlf_give_the_same_tokenizer(tmp_path):
    model = tiny_model(tmp_path, "{{ messages[0].content }}\n!\n")
    clean = Tokenizer(model)
    for path in tmp_path.iterdir():
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    saved = Tokenizer(model)
    assert saved.vocabulary.fingerprint == clean.vocabulary.fingerprint
    assert saved.chat.template.fingerprint == clean.chat.template.fingerprint


def test_the_cache_is_keyed_on_content_and_not_on_the_path(tmp_path, monkeypatch):
    fields = sentencepiece_fields()
    path = write_gguf(tmp_path / "a.gguf", fields)
    ids = Tokenizer(str(path)).vocabulary.encode("red")
    with monkeypatch.context() as patched:
        patched.setattr(conversion, "build_table", lambda _: pytest.fail("converted again"))
        assert (
            Tokenizer(str(write_gguf(tmp_path / "b.gguf", fields))).vocabulary.encode("red") == ids
        )

    path.write_bytes(path.read_bytes().replace("▁red".encode(), "▁der".encode()))
    assert Tokenizer(str(path)).vocabulary.encode("red") != ids


@pytest.mark.parametrize("part", ["table", "spec"])
@pytest.mark.parametrize("damage", [lambda old: old[:-9], lambda old: old.replace(b"red", b"rod")])
def test_a_damaged_entry_is_rebuilt(tmp_path, own_cache, part, damage):
    model = str(write_gguf(tmp_path / "a.gguf", sentencepiece_fields()))
    ids = Tokenizer(model).vocabulary.encode("red")
    (file,) = own_cache.rglob(part)
    whole = file.read_bytes()
    file.write_bytes(damage(whole))

    tokenizer = Tokenizer(model)
    assert (tokenizer.vocabulary.encode("red"), tokenizer.decoder.decode(ids)) == (ids, "red")
    assert file.read_bytes() == whole


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path, monkeypatch):
    model = tiny_model(tmp_path)
    monkeypatch.setenv("TERCET_CACHE_DIR", str(tmp_path / "config.json" / "cache"))
    assert Tokenizer(model).vocabulary.encode("ab") == [97, 98]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "a Git LFS pointer"),
        ("<!DOCTYPE html><html><body>Sign in</body></html>", "an HTML page"),
    ],
)
def test_what_a_failed_download_left_is_not_taken_for_a_template(tmp_path, content, cause):
    with pytest.raises(SetupError, match=f"chat_template.jinja is {cause}, not a chat template"):
        Tokenizer(tiny_model(tmp_path, content))


def test_templates_may_be_given_by_name_in_an_object(tmp_path):
    named = {"default": "plain", "tool_use": "tools"}
    assert Tokenizer(tiny_model(tmp_path, chat_template=named)).vocabulary.chat_templates == named


@pytest.mark.parametrize(
    "template",
    [5, [{"name": "default", "template": 5}], "\ud800", "{{ " + "9" * 5000 + " }}"],
    ids=["a number", "a named number", "half a pair", "a huge constant"],
)
def test_a_template_that_cannot_be_used_gets_a_clear_error(tmp_path, template):
    with pytest.raises(SetupError, match=r"is not valid|cannot be compiled"):
        Tokenizer(tiny_model(tmp_path, chat_template=template))


def test_hidden_files_and_projectors_are_not_taken_for_models(tmp_path):
    path = write_gguf(tmp_path / "model.gguf", sentencepiece_fields())
    (tmp_path / "._model.gguf").write_bytes(b"\0\5\26\7")
    (tmp_path / "MMPROJ-F16.gguf").write_bytes(b"GGUF")
    assert find_tokenizer(str(tmp_path)).path == path


@pytest.mark.parametrize("name", ["a" * 300, "/" + "a" * 300], ids=["a word", "a path"])
def test_a_path_that_the_system_refuses_gets_its_reason(name):
    for find in (find_tokenizer, partial(locate_model, weights=False)):
        with pytest.raises(SetupError, match="File name too long"):
            find(name)


def test_a_json_file_over_the_limit_is_refused_with_both_numbers(tmp_path):
    with (tmp_path / "config.json").open("wb") as file:
        file.write(b"{")
        file.truncate(100_000_001)
    with pytest.raises(InvalidInputError, match="100,000,001, and the limit is 100,000,000"):
        read_json(tmp_path / "config.json")
