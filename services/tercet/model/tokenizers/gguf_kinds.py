"""Converts each kind of GGUF vocabulary: BPE, SentencePiece, WordPiece and Unigram."""

import base64
import re
from collections.abc import Callable
from typing import Any

from tercet.errors import SetupError
from tercet.model.tokenizers.files import WORD_START, Spec, regex, split_on
from tercet.model.tokenizers.gguf_tokens import KEY_PREFIX, GgufTokens, TokenKind
from tercet.model.tokenizers.splitting import find_splitting


def _byte_level_bpe(tokens: GgufTokens) -> Spec:
    path = tokens.metadata.path
    if KEY_PREFIX + "pre" not in tokens.metadata:
        raise SetupError(
            f"{path} does not name its pre-tokenizer ({KEY_PREFIX}pre), so its ids cannot be "
            "known. Convert the model again with a current llama.cpp.",
            reason="UNKNOWN_PRE_TOKENIZER",
        )
    splitting = find_splitting(tokens.metadata.require(KEY_PREFIX + "pre", str), str(path))
    model = {
        "type": "BPE",
        "vocab": tokens.ids(),
        "merges": tokens.merges(),
        "byte_level": True,
        "ignore_merges": splitting.whole_words,
    }
    components = {"pre_tokenizer": split_on(*splitting.patterns), "decoder": {"type": "ByteLevel"}}
    if tokens.flag("normalizer.nfc", splitting.nfc):
        components["normalizer"] = {"type": "NFC"}
    if tokens.flag("add_space_prefix", False):
        components["piece_normalizer"] = {"type": "PrefixSpace"}
    return tokens.spec(model, bos=splitting.adds_bos, end=None, **components)


def _sentencepiece_bpe(tokens: GgufTokens) -> Spec:
    ids, scores = tokens.ids(), tokens.scores()
    best_first = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    merged = [tokens.texts[at] for at in best_first if tokens.kinds[at] == TokenKind.NORMAL]
    merges = [
        (text[:at], text[at:])
        for text in merged
        for at in range(1, len(text))
        if text[:at] in ids and text[at:] in ids
    ]
    return _with_word_starts(tokens, merges, tokens.flag("add_space_prefix", True))


def _gemma_bpe(tokens: GgufTokens) -> Spec:
    return _with_word_starts(tokens, tokens.merges(), tokens.flag("add_space_prefix", False))


def _with_word_starts(tokens: GgufTokens, merges: list[Any], prefix: bool) -> Spec:
    model = {"type": "BPE", "vocab": tokens.ids(), "merges": merges, "byte_fallback": True}
    if "unk_token" in tokens.named_ids:
        model["unk_token"] = tokens.texts[tokens.unknown_id()]
    steps = [_replace({"String": " "}, WORD_START)]
    undo = [_replace({"String": WORD_START}, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if prefix:
        steps.insert(0, {"type": "Prepend", "prepend": WORD_START})
        undo.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return tokens.spec(
        model,
        bos=True,
        normalizer={"type": "Sequence", "normalizers": steps},
        decoder={"type": "Sequence", "decoders": undo},
    )


def _wordpiece(tokens: GgufTokens) -> Spec:
    tokens.texts = list(map(_as_bert_spells, tokens.texts, tokens.kinds))
    model = {
        "type": "WordPiece",
        "vocab": tokens.ids(),
        "unk_token": tokens.texts[tokens.unknown_id()],
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    lowercase = tokens.flag("normalizer.lowercase", True)
    normalizer = {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": True,
        "lowercase": lowercase,
        "strip_accents": tokens.flag("normalizer.strip_accents", lowercase),
    }
    return tokens.spec(
        model,
        bos=True,
        end="sep_token",
        normalizer=normalizer,
        pre_tokenizer={"type": "BertPreTokenizer"},
        decoder={"type": "WordPiece", "prefix": "##", "cleanup": True},
    )


def _as_bert_spells(text: str, kind: float) -> str:
    """The file marks the start of a word, where BERT marks the rest."""
    if text.startswith(WORD_START):
        return text[1:]
    is_marker = kind != TokenKind.NORMAL or re.fullmatch(r"\[.+\]", text)
    return text if is_marker else f"##{text}"


def _unigram(tokens: GgufTokens) -> Spec:
    vocabulary = list(zip(tokens.texts, tokens.scores(), strict=True))
    steps: list[Spec] = []
    if (key := KEY_PREFIX + "precompiled_charsmap") in tokens.metadata:
        charsmap = bytes(byte & 0xFF for byte in tokens.metadata.require_list(key, int))
        encoded = base64.b64encode(charsmap).decode()
        steps.append({"type": "Precompiled", "precompiled_charsmap": encoded})
    if tokens.flag("remove_extra_whitespaces", False):
        steps += [_replace(regex(" {2,}"), " "), _replace(regex(r"\A | \z"), "")]
    prepend = "always" if tokens.flag("add_space_prefix", False) else "never"
    metaspace = {"type": "Metaspace", "replacement": WORD_START}
    return tokens.spec(
        {"type": "Unigram", "vocab": vocabulary, "unk_id": tokens.unknown_id()},
        bos=False,
        end="eos_token",
        normalizer={"type": "Sequence", "normalizers": steps},
        piece_normalizer=metaspace | {"prepend": prepend, "whitespace_match": "only_space"},
        pre_tokenizer={
            "type": "Split",
            "pattern": {"String": WORD_START},
            "behavior": "MergedWithNext",
        },
        decoder=metaspace | {"prepend_scheme": prepend},
    )


def _replace(pattern: Spec, content: str) -> Spec:
    return {"type": "Replace", "pattern": pattern, "content": content}


CONVERTERS: dict[str, Callable[[GgufTokens], Spec]] = {
    "gpt2": _byte_level_bpe,
    "llama": _sentencepiece_bpe,
    "gemma4": _gemma_bpe,
    "bert": _wordpiece,
    "t5": _unigram,
}
