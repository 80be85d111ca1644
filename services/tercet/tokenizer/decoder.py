"""Ids to text, whole or as they are generated, at a constant cost for each token."""

import codecs
from collections.abc import Sequence
from typing import NamedTuple

from tercet.errors import InvalidInputError, check_limit
from tercet.model.vocabulary import Vocabulary

MAX_DECODED_BYTES = 32 * 2**20

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")
_LONGEST_CHARACTER_BYTES = 4


class Decoded(NamedTuple):
    """The fields are those of DecodeStreamResponse."""

    text: str
    control_spans: list[tuple[int, int]]
    token_ends: list[int]


class Decoder:
    """One vocabulary's tables. Bytes that are not UTF-8 become U+FFFD."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._longest_bytes = max(map(len, vocabulary.token_bytes))
        self.control_lengths = {
            token_id: len(text)
            for text, token_id in vocabulary.added_tokens.items()
            if text in vocabulary.markers or text.strip().strip("▁")
        }
        self.ready_texts: dict[int, str] = {}
        """The ordinary tokens that are whole characters, which is nearly all of them."""
        for token_id, piece in enumerate(vocabulary.token_bytes):
            if piece and token_id not in self.control_lengths:
                text = piece.decode(errors="replace")
                if "\ufffd" not in text:
                    self.ready_texts[token_id] = text

    def pieces(self, ids: Sequence[int]) -> list[bytes]:
        """The bytes of each token. Raises InvalidInputError for an id that no token has."""
        table, size = self.vocabulary.token_bytes, self.vocabulary.size
        if not ids or (min(ids) >= 0 and max(ids) < size):
            pieces = [table[token_id] for token_id in ids]
            if all(pieces):
                return pieces
        unknown = next(each for each in ids if not (0 <= each < size and table[each]))
        raise InvalidInputError(
            f"No token has the id {unknown}. This vocabulary's ids run from 0 to {size - 1}.",
            reason="UNKNOWN_TOKEN_ID",
            field="ids",
            id=unknown,
            vocabulary_size=size,
        )

    def decode(self, ids: Sequence[int], *, skip_special_tokens: bool = False) -> str:
        """The same text as a stream of these ids gives."""
        if skip_special_tokens:
            ids = [each for each in ids if each not in self.vocabulary.special_ids]
        text = b"".join(self.pieces(ids)).decode(errors="replace")
        return text.removeprefix(" ") if self.vocabulary.drops_first_space else text

    def check_size(self, inputs: Sequence[Sequence[int]]) -> None:
        """Refuse lists of ids whose text would be too large, before making it."""
        if sum(map(len, inputs)) * self._longest_bytes > MAX_DECODED_BYTES:
            size = sum(sum(map(len, self.pieces(ids))) for ids in inputs)
            check_limit("bytes of decoded text", size, MAX_DECODED_BYTES, field="ids")


class DecodeStream:
    """Holds back only the bytes of an unfinished character.

    `context_ids` are the last few ids of the prompt. After any, a first space is real, and a
    character that they leave unfinished is delivered once it is whole.
    """

    def __init__(self, decoder: Decoder, context_ids: Sequence[int] = ()) -> None:
        self._decoder = decoder
        self._drops_space = decoder.vocabulary.drops_first_space and not context_ids
        self._utf8 = _Utf8Decoder("replace")
        self._utf8.decode(b"".join(decoder.pieces(context_ids)[-_LONGEST_CHARACTER_BYTES:]))
        self._careful = self._needs_care()

    def feed(self, ids: Sequence[int], *, last: bool = False) -> Decoded:
        """The text that these ids complete. After the last, an unfinished character is U+FFFD."""
        ready_text = self._decoder.ready_texts.get
        texts, spans, ends, end = [], [], [], 0
        for token_id in ids:
            if self._careful or (text := ready_text(token_id)) is None:
                text = self._decode_bytes(token_id)
                if length := self._decoder.control_lengths.get(token_id):
                    spans.append((end + max(len(text) - length, 0), end + len(text)))
            texts.append(text)
            end += len(text)
            ends.append(end)
        if last:
            texts.append(self._utf8.decode(b"", final=True))
        return Decoded("".join(texts), spans, ends)

    def _decode_bytes(self, token_id: int) -> str:
        (piece,) = self._decoder.pieces((token_id,))
        if self._drops_space:
            piece, self._drops_space = piece.removeprefix(b" "), False
        text = self._utf8.decode(piece)
        self._careful = self._needs_care()
        return text

    def _needs_care(self) -> bool:
        return self._drops_space or bool(self._utf8.getstate()[0])
