"""Works out what text each id stands for, from a tokenizer's vocabulary and decoder."""

import codecs
import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from tercet.errors import SetupError, check_limit
from tercet.model.tokenizers.files import BYTE_ALPHABET, PADDING, Spec

MAX_VOCABULARY_SIZE = 4_000_000

_BYTE_OF_LETTER = codecs.charmap_build(BYTE_ALPHABET)
_BYTE_TOKENS = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(0x100)}
_CLINGS_TO_LAST_WORD = re.compile(r" (?=[.?!,]|n't|'m|'s|'ve|'re)")


@dataclass(frozen=True)
class TokenTable:
    """All that decoding needs.

    Attributes:
        token_bytes: What each id adds to a text that has begun. Empty for an id with no token.
        drops_first_space: Whether a space that opens a text is only there to start a word.
        fingerprint: A hash of `token_bytes`, which no file format or padding changes.
    """

    token_bytes: list[bytes]
    added_tokens: list[Spec]
    drops_first_space: bool
    fingerprint: str


def build_table(spec: Spec) -> TokenTable:
    """Apply the decoder to each token on its own."""
    vocabulary = spec["model"]["vocab"]
    if isinstance(vocabulary, dict):
        texts = {token_id: text for text, token_id in vocabulary.items()}
    else:
        texts = {token_id: text for token_id, (text, _score) in enumerate(vocabulary)}
    added = {token["id"]: token["content"] for token in spec["added_tokens"]}
    size = max(texts.keys() | added.keys()) + 1
    check_limit("ids in the vocabulary", size, MAX_VOCABULARY_SIZE)

    decoder = _Decoder(spec.get("decoder"))
    token_bytes = [b""] * size
    for token_id, text in texts.items():
        token_bytes[token_id] = decoder.decode(text)
    for token_id, text in added.items():
        # Added tokens are written as themselves, not in the byte alphabet.
        token_bytes[token_id] = text.encode() if decoder.byte_level else decoder.decode(text)

    while PADDING.fullmatch(texts.get(size - 1, "")):
        size -= 1
    return TokenTable(
        token_bytes=token_bytes,
        added_tokens=spec["added_tokens"],
        drops_first_space=decoder.drops_first_space,
        fingerprint=hashlib.sha256(repr(token_bytes[:size]).encode()).hexdigest()[:32],
    )


class _Decoder:
    """A decoder's steps, as they treat a token in the middle of a text."""

    def __init__(self, spec: Spec | None) -> None:
        self.byte_level = self.byte_fallback = self.drops_first_space = False
        self._rewrites: list[Callable[[str], str]] = []
        # With no decoder, tokens are joined by spaces.
        self._add(spec or {"type": "WordPiece", "prefix": "\0", "cleanup": False})

    def decode(self, token: str) -> bytes:
        if self.byte_level:
            try:
                return codecs.charmap_encode(token, "strict", _BYTE_OF_LETTER)[0]
            except UnicodeEncodeError:
                return token.encode()
        if self.byte_fallback and token in _BYTE_TOKENS:
            return _BYTE_TOKENS[token]
        for rewrite in self._rewrites:
            token = rewrite(token)
        return token.encode()

    def _add(self, step: Spec) -> None:
        match step:
            case {"type": "Sequence", "decoders": steps}:
                for each in steps:
                    self._add(each)
            case {"type": "ByteLevel"}:
                self.byte_level = True
            case {"type": "ByteFallback"}:
                self.byte_fallback = True
            case {"type": "Fuse"}:
                pass
            case {"type": "Strip", "content": " ", "start": 0 | 1 as start, "stop": 0}:
                self.drops_first_space = bool(start)
            case {"type": "Replace", "pattern": {"String": old}, "content": new}:
                self._rewrites.append(lambda token: token.replace(old, new))
            case {"type": "BPEDecoder", "suffix": suffix}:
                self._rewrites.append(lambda token: token.replace(suffix, " "))
            case {"type": "Metaspace", "replacement": word_start}:
                self._rewrites.append(lambda token: token.replace(word_start, " "))
                prepends = step.get("prepend_scheme") != "never"
                self.drops_first_space = prepends and step.get("add_prefix_space", True)
            case {"type": "WordPiece", "prefix": prefix, "cleanup": cleanup}:
                self._rewrites.append(lambda token: f" {token}".removeprefix(f" {prefix}"))
                if cleanup:
                    self._rewrites.append(lambda token: _CLINGS_TO_LAST_WORD.sub("", token))
                self.drops_first_space = True
            case _:
                raise SetupError(f"Tercet does not support the decoder {step.get('type')!r}.")
