"""Decoding, whole and streamed."""

import random

import pytest

from tercet.errors import InvalidInputError
from tercet.tokenizer.core import Tokenizer
from tercet.tokenizer.decoder import DecodeStream
from tests.tokenizer import cases
from tests.tokenizer.support import load, sentencepiece_fields, tiny_model, write_gguf


@pytest.fixture
def byte_level(tmp_path, own_cache):
    """Each of its first 256 ids is that byte."""
    return Tokenizer(tiny_model(tmp_path))


@pytest.fixture
def sentencepiece(tmp_path, own_cache):
    return Tokenizer(str(write_gguf(tmp_path / "model.gguf", sentencepiece_fields())))


def streamed(tokenizer, ids, context=()):
    stream = DecodeStream(tokenizer.decoder, context)
    return [*(stream.feed([each]).text for each in ids), stream.feed([], last=True).text]


@pytest.mark.parametrize(
    ("data", "texts"),
    [
        ("🦀".encode(), ["", "", "", "🦀", ""]),
        (b"\xf0\x9f", ["", "", "\ufffd"]),
        (b"\xffA", ["\ufffd", "A", ""]),
        (b"\xf0\x9fA", ["", "", "\ufffdA", ""]),
        ("\ufffd".encode(), ["", "", "\ufffd", ""]),
    ],
)
def test_only_an_unfinished_character_is_held_back(byte_level, data, texts):
    assert streamed(byte_level, list(data)) == texts


def test_a_prompt_that_ends_inside_a_character_is_not_repeated(byte_level):
    assert streamed(byte_level, [0xA6, 0x80], context=list(b"hi \xf0\x9f")) == ["", "🦀", ""]


def test_the_first_space_is_kept_after_a_prompt_and_dropped_without_one(sentencepiece):
    prompt, ids = map(sentencepiece.vocabulary.encode, ("A", "red fox"))
    assert streamed(sentencepiece, ids, prompt) == [" red", " fox", ""]
    assert streamed(sentencepiece, ids) == ["red", " fox", ""]


def test_control_tokens_are_marked_and_quotations_of_them_are_not(byte_level):
    think = byte_level.vocabulary.added_tokens["<think>"]
    decoded = DecodeStream(byte_level.decoder).feed([*"é<think>".encode(), 0xF0, think, 33])
    assert decoded.text == "é<think>\ufffd<think>!"
    assert decoded.control_spans == [(9, 16)]
    assert decoded.token_ends == [0, 1, 2, 3, 4, 5, 6, 7, 8, 8, 16, 17]


@pytest.mark.parametrize("model", [cases.SMOLLM, cases.BERT, cases.T5, None])
def test_any_ids_in_any_chunks_give_the_text_of_the_whole(model, sentencepiece):
    tokenizer, draw = load(model) if model else sentencepiece, random.Random(0)
    for _ in range(500):
        ids = draw.choices(range(draw.choice([270, tokenizer.vocabulary.size])), k=12)
        stream, cut = DecodeStream(tokenizer.decoder), draw.randrange(12)
        parts = [stream.feed(ids[:cut]), stream.feed(ids[cut:]), stream.feed([], last=True)]
        assert "".join(part.text for part in parts) == tokenizer.decoder.decode(ids)


@pytest.mark.parametrize("unknown", [-1, 312, 2**31 - 1])
def test_an_id_outside_the_vocabulary_is_named(byte_level, unknown):
    for decode in (byte_level.decoder.decode, DecodeStream(byte_level.decoder).feed):
        with pytest.raises(InvalidInputError, match=f"id {unknown}.* 0 to 311"):
            decode([1, unknown])
