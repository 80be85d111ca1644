"""Vocabularies in GGUF files."""

import base64
import json
import re

import pytest

from tercet.errors import SetupError
from tercet.model.tokenizers.find import find_tokenizer
from tercet.model.tokenizers.splitting import SPLITTINGS
from tercet.model.vocabulary import load_vocabulary
from tercet.tokenizer.conversation import Conversation, Message
from tercet.tokenizer.core import Tokenizer
from tests.shared_data import shared_path
from tests.tokenizer import cases
from tests.tokenizer.support import byte_level_fields, load, sentencepiece_fields, write_gguf

pytestmark = pytest.mark.usefixtures("own_cache")

TRAPS = ["<s>G", "12345", "½", "e\u0301", "a      b", "      "]


@pytest.fixture
def from_fields(tmp_path):
    return lambda fields: Tokenizer(str(write_gguf(tmp_path / "model.gguf", fields)))


def test_llama_cpp_test_vectors_match():
    checked = 0
    for path in shared_path("gguf-vocab").glob("*.gguf"):
        vocabulary = load_vocabulary(find_tokenizer(str(path)))
        texts = path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
        lines = path.with_suffix(".gguf.out").read_text().splitlines()
        for text, line in zip(texts[:-1], lines, strict=True):
            assert vocabulary.encode(text) == list(map(int, line.split())), (path.name, text)
            checked += 1
    assert checked == 460


def converted(model):
    """A checkpoint's vocabulary, with the fields that llama.cpp's converter would write."""
    spec = json.loads((find_tokenizer(model).path / "tokenizer.json").read_text())
    vocabulary = spec["model"]["vocab"]
    kinds = {token["id"]: 3 if token["special"] else 4 for token in spec["added_tokens"]}
    fields = {"token_type": [kinds.get(at, 1) for at in range(len(vocabulary))]}
    if model == cases.T5:
        charsmap = base64.b64decode(spec["normalizer"]["precompiled_charsmap"])
        tokens, scores = map(list, zip(*vocabulary, strict=True))
        fields |= {"add_space_prefix": True, "remove_extra_whitespaces": True, "scores": scores}
        return fields | {"model": "t5", "tokens": tokens, "precompiled_charsmap": charsmap}
    tokens = sorted(vocabulary, key=vocabulary.get)
    if model == cases.BERT:
        marked = [re.sub(r"^▁(##|(?=\[.+\]$))", "", f"▁{token}") for token in tokens]
        return fields | {"model": "bert", "tokens": marked}
    return fields | {
        "model": "gpt2",
        "pre": "smollm",
        "tokens": tokens,
        "merges": spec["model"]["merges"],
    }


@pytest.mark.parametrize("model", [cases.SMOLLM, cases.BERT, cases.T5])
def test_ids_equal_those_of_the_models_tokenizer_json(model, from_fields):
    ours, original = from_fields(converted(model)).vocabulary, load(model).vocabulary
    for text in TRAPS + cases.mixed_texts(300):
        encodings = [
            each.encoder.encode(text, add_special_tokens=True) for each in (ours, original)
        ]
        assert encodings[0].ids == encodings[1].ids, text
    assert ours.fingerprint == original.fingerprint


def test_sentencepiece_merges_by_score_and_falls_back_to_bytes(from_fields):
    fields = sentencepiece_fields()
    tokenizer = from_fields(fields)
    ids = tokenizer.vocabulary.encoder.encode("red fox é<s>", add_special_tokens=True).ids
    pieces = ["<s>", "▁red", "▁fox", "▁", "<0xC3>", "<0xA9>", "<s", ">"]
    assert [fields["tokens"][each] for each in ids] == pieces
    assert tokenizer.decoder.decode(ids, skip_special_tokens=True) == "red fox é<s>"


def test_gemma_merges_across_spaces_and_adds_none(from_fields):
    fields = sentencepiece_fields(model="gemma4", merges=["▁ r", "e d", "▁r ed"], bos_token_id=1)
    ids = from_fields(fields).vocabulary.encode("A red")
    assert [fields["tokens"][each] for each in ids] == ["A", "▁red"]


@pytest.mark.parametrize(("pre", "pieces"), [("llama-bpe", ["abc"]), ("dbrx", ["ab", "c"])])
def test_only_some_pre_tokenizers_take_a_known_word_whole(from_fields, pre, pieces):
    fields = byte_level_fields(pre=pre)
    assert [
        fields["tokens"][each] for each in from_fields(fields).vocabulary.encode("abc")
    ] == pieces


def test_every_pre_tokenizer_keeps_all_the_text(from_fields):
    text = "".join(cases.mixed_texts(100)[1:]).replace("e\u0301", "é")
    for name in {splitting: name for name, splitting in SPLITTINGS.items()}.values():
        tokenizer = from_fields(byte_level_fields(pre=name))
        assert tokenizer.decoder.decode(tokenizer.vocabulary.encode(text)) == text, name


@pytest.mark.parametrize("pre", ["gpt-4o", "deepseek-v3", "kimi-k2", "seed-coder"])
def test_a_million_spaces_do_not_overflow_the_regex_engine(from_fields, pre):
    encoder = from_fields(byte_level_fields(pre=pre)).vocabulary.encoder
    assert len(encoder.encode(" " * 1_100_000 + "a")) == 1_100_001


def test_keeping_markers_out_of_a_unigram_model_copes_with_a_long_word():
    tokenizer, word = load(cases.T5), "a" * 100_000
    assert tokenizer.decoder.decode(tokenizer.vocabulary.encode(word)) == word


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pre": "galaxy-9"}, "needs the pre-tokenizer 'galaxy-9'"),
        ({"pre": None}, "does not name its pre-tokenizer"),
        ({"model": "rwkv"}, "of the kind 'rwkv'"),
        ({"tokens": None}, r"lacks the GGUF key tokenizer\.ggml\.tokens"),
        ({"tokens": [1, 2]}, "is not an array of str"),
        ({"tokens": ["a", "a"]}, "lists a token twice"),
        ({"token_type": [1]}, "258 tokens but 1 entries"),
        ({"merges": ["a nothing"]}, "is not valid"),
        ({"bos_token_id": "one"}, "is not of type int"),
    ],
)
def test_a_vocabulary_that_cannot_be_trusted_is_refused_by_name(from_fields, changes, cause):
    with pytest.raises(SetupError, match=cause):
        from_fields(byte_level_fields(**changes))


def test_a_file_with_no_template_gets_its_familys_and_its_stop_tokens(from_fields):
    tokenizer = from_fields(sentencepiece_fields())
    prompt = tokenizer.render_chat(Conversation([Message("user", "A")]))
    assert prompt.guarded_text == "<|im_start|>user\nA<|im_end|>\n<|im_start|>assistant\n"
    assert tokenizer.vocabulary.eos_ids == (2, 4)


def test_padding_does_not_change_the_fingerprint(from_fields):
    tokens = byte_level_fields()["tokens"]
    plain, padded, other = (
        from_fields(byte_level_fields(tokens=tokens + more)).vocabulary.fingerprint
        for more in ([], ["[PAD258]"], ["new"])
    )
    assert plain == padded != other
