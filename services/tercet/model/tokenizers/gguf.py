"""Converts the vocabulary in a GGUF file: BPE, SentencePiece, WordPiece or Unigram."""

import base64
import math
import re
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any

from tercet.errors import SetupError, check_limit
from tercet.model.gguf import Metadata, read_gguf
from tercet.model.tokenizers.files import (
    MAX_TOKEN_LENGTH,
    WORD_START,
    Spec,
    TokenizerFiles,
    added_token,
    new_spec,
    regex,
    split_on,
)
from tercet.model.tokenizers.splitting import find_splitting

PADDING = re.compile(r"\[PAD\d+\]")
"""Converters fill the vocabulary with these up to the width of the model's output."""

_PREFIX = "tokenizer.ggml."
_ID_KEYS = {
    "bos_token": ("bos_token_id", "cls_token_id"),
    "eos_token": ("eos_token_id",),
    "unk_token": ("unknown_token_id",),
    "sep_token": ("seperator_token_id",),  # The format's own spelling.
    "pad_token": ("padding_token_id",),
    "mask_token": ("mask_token_id",),
}
_TEMPLATE_KEYS = {
    "default": "tokenizer.chat_template",
    "tool_use": "tokenizer.chat_template.tool_use",
}
_DEFAULT_IDS = {
    "llama": {"unk_token": 0, "bos_token": 1, "eos_token": 2},
    "bert": {"unk_token": 100, "bos_token": 101, "sep_token": 102},
    "t5": {"eos_token": 1, "unk_token": 2},
}


class _Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4


def read_gguf_tokenizer(path: Path) -> TokenizerFiles:
    """Read only the metadata, and leave the long lists in it until they are converted."""
    metadata = read_gguf(path).metadata
    kind = metadata.require(_PREFIX + "model", str)
    if kind not in _CONVERTERS:
        raise SetupError(
            f"{path} has a vocabulary of the kind {kind[:80]!r}. "
            f"Tercet reads {', '.join(_CONVERTERS)}."
        )
    named_ids = dict(_DEFAULT_IDS.get(kind, {}))
    for name, keys in _ID_KEYS.items():
        if ids := _ids(metadata, *keys):
            named_ids[name] = ids[0]
    return TokenizerFiles(
        name=str(path),
        digest=metadata.digest(_PREFIX, "general.name", "general.architecture"),
        convert=partial(_convert, metadata, kind, named_ids),
        named_tokens=named_ids,
        eos_ids=_ids(metadata, "eot_token_id", "eom_token_id"),
        chat_templates={
            name: metadata.require(key, str)
            for name, key in _TEMPLATE_KEYS.items()
            if key in metadata
        },
    )


def _ids(metadata: Metadata, *keys: str) -> list[int]:
    return [metadata.require(_PREFIX + key, int) for key in keys if _PREFIX + key in metadata]


def _convert(metadata: Metadata, kind: str, named_ids: dict[str, int]) -> Spec:
    return _CONVERTERS[kind](_Tokens(metadata, named_ids))


class _Tokens:
    """The parts of a vocabulary that every kind has, checked against each other."""

    def __init__(self, metadata: Metadata, named_ids: dict[str, int]) -> None:
        self.metadata = metadata
        self.texts = metadata.require_list(_PREFIX + "tokens", str)
        longest = max(map(len, self.texts), default=0)
        check_limit(f"characters in a token of {metadata.path}", longest, MAX_TOKEN_LENGTH)
        self.kinds = self._column("token_type", _Kind.NORMAL)
        self.named_ids = {name: at for name, at in named_ids.items() if 0 <= at < len(self.texts)}

    def flag(self, key: str, default: bool) -> bool:
        return self.metadata.optional(_PREFIX + key, bool, default)

    def scores(self) -> list[float]:
        scores = self._column("scores", 0.0)
        if any(map(math.isnan, scores)):
            raise SetupError(f"{self.metadata.path} has a token whose score is not a number.")
        return scores

    def unknown_id(self) -> int:
        if "unk_token" not in self.named_ids:
            raise SetupError(f"{self.metadata.path} names no token for unknown text.")
        return self.named_ids["unk_token"]

    def ids(self) -> dict[str, int]:
        ids = {text: token_id for token_id, text in enumerate(self.texts) if text}
        if len(ids) != len(self.texts) - self.texts.count(""):
            raise SetupError(f"{self.metadata.path} lists a token twice.")
        return ids

    def merges(self) -> list[str]:
        return self.metadata.require_list(_PREFIX + "merges", str)

    def spec(self, model: Spec, *, bos: bool, end: str | None = None, **components: Spec) -> Spec:
        """The whole tokenizer. `bos` and the token named `end` are the kind's defaults."""
        before = self._named("bos_token") if self.flag("add_bos_token", bos) else []
        if end == "sep_token":
            after = self._named(end) if self.flag("add_sep_token", True) else []
        else:
            after = self._named("eos_token") if self.flag("add_eos_token", bool(end)) else []
        single = [*before, {"seq": "A"}, *after]
        around = {"type": "TemplateProcessing", "single": single, "pair": [*single, {"seq": "B"}]}
        return new_spec(model, self._added(), post_processor=around, **components)

    def _named(self, name: str) -> list[Spec]:
        return [{"ids": [self.named_ids[name]]}] if name in self.named_ids else []

    def _added(self) -> list[Spec]:
        # The format has no field for it, but Phi-3's markers swallow the space after them.
        model_name = self.metadata.optional("general.name", str, "")
        swallows = re.search("phi.?3", model_name, re.IGNORECASE) is not None
        return [
            added_token(
                token_id,
                text,
                special=kind != _Kind.USER_DEFINED,
                rstrip=swallows and text not in ("<unk>", "<s>", "<|endoftext|>"),
            )
            for token_id, (text, kind) in enumerate(zip(self.texts, self.kinds, strict=True))
            if 2 <= kind <= 4 and text and not PADDING.fullmatch(text)
        ]

    def _column(self, key: str, default: float) -> list[float]:
        if _PREFIX + key not in self.metadata:
            return [default] * len(self.texts)
        values: list[float] = self.metadata.require_list(_PREFIX + key, float, int)
        if len(values) != len(self.texts):
            raise SetupError(
                f"{self.metadata.path} has {len(self.texts):,} tokens "
                f"but {len(values):,} entries in {_PREFIX}{key}."
            )
        return values


def _byte_level_bpe(tokens: _Tokens) -> Spec:
    path = tokens.metadata.path
    if _PREFIX + "pre" not in tokens.metadata:
        raise SetupError(
            f"{path} does not name its pre-tokenizer ({_PREFIX}pre), so its ids cannot be known. "
            "Convert the model again with a current llama.cpp.",
            reason="UNKNOWN_PRE_TOKENIZER",
        )
    splitting = find_splitting(tokens.metadata.require(_PREFIX + "pre", str), str(path))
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


def _sentencepiece_bpe(tokens: _Tokens) -> Spec:
    ids, scores = tokens.ids(), tokens.scores()
    best_first = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    merged = [tokens.texts[at] for at in best_first if tokens.kinds[at] == _Kind.NORMAL]
    merges = [
        (text[:at], text[at:])
        for text in merged
        for at in range(1, len(text))
        if text[:at] in ids and text[at:] in ids
    ]
    return _with_word_starts(tokens, merges, tokens.flag("add_space_prefix", True))


def _gemma_bpe(tokens: _Tokens) -> Spec:
    return _with_word_starts(tokens, tokens.merges(), tokens.flag("add_space_prefix", False))


def _with_word_starts(tokens: _Tokens, merges: list[Any], prefix: bool) -> Spec:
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


def _wordpiece(tokens: _Tokens) -> Spec:
    # The file marks the start of a word, where BERT marks the rest.
    tokens.texts = [
        text[1:]
        if text.startswith(WORD_START)
        else text
        if kind != _Kind.NORMAL or re.fullmatch(r"\[.+\]", text)
        else f"##{text}"
        for text, kind in zip(tokens.texts, tokens.kinds, strict=True)
    ]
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


def _unigram(tokens: _Tokens) -> Spec:
    vocabulary = list(zip(tokens.texts, tokens.scores(), strict=True))
    steps: list[Spec] = []
    if (key := _PREFIX + "precompiled_charsmap") in tokens.metadata:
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


_CONVERTERS: dict[str, Callable[[_Tokens], Spec]] = {
    "gpt2": _byte_level_bpe,
    "llama": _sentencepiece_bpe,
    "gemma4": _gemma_bpe,
    "bert": _wordpiece,
    "t5": _unigram,
}
