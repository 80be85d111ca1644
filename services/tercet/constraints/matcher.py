"""Steps through a compiled constraint one token at a time."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from tercet.constraints.hints import Hints
from tercet.constraints.limits import explain
from tercet.constraints.rules import NO_FORCING
from tercet.errors import InvalidInputError

# A grammar that allows more tokens than this is in free text, where no hint is a fair guess.
_MOST_TOKENS_AT_A_CHOICE = 512
_RECENT_BYTES = 160


class Matcher:
    """One output's place in a constraint. `GrammarCompiler.compile` makes it.

    Every method raises `InvalidInputError` once the grammar has failed or gone over a limit.
    A matcher belongs to one thread at a time.

    Example:
        >>> matcher = compiler.compile(Choices(("yes", "no")))
        >>> while not matcher.finished:
        ...     matcher.advance(matcher.allowed_tokens()[0])
    """

    def __init__(self, inner: LLMatcher, tokenizer: LLTokenizer, width: int, lark: str) -> None:
        self._inner = inner
        self._tokenizer = tokenizer
        self._width = width
        self._may_force = NO_FORCING not in lark
        self._hints = Hints(lark)
        self._likely = self._hints.opening
        self._recent = b""
        self._bits: bytes | None = None

    def bitmask(self) -> bytes:
        """One bit for each logit, lowest bit first, in whole 32-bit words. Set means allowed."""
        if self._bits is None:
            bits = self._inner.compute_bitmask()
            self._check()
            size = (self._width + 31) // 32 * 4
            self._bits = bits[:size].ljust(size, b"\0")
        return self._bits

    def mask(self) -> NDArray[np.bool_]:
        """For each logit, whether its token may come next."""
        packed = np.frombuffer(self.bitmask(), np.uint8)
        return np.unpackbits(packed, count=self._width, bitorder="little").view(np.bool_)

    def allowed_tokens(self) -> list[int]:
        """The tokens that may come next, with the end tokens if the output may end here."""
        tokens: list[int] = np.flatnonzero(self.mask()).tolist()
        return tokens

    def allows(self, token: int) -> bool:
        """Whether `token` is among the allowed tokens."""
        return 0 <= token < self._width and bool(self.bitmask()[token >> 3] >> (token & 7) & 1)

    @property
    def can_end(self) -> bool:
        """Whether the output is complete as it stands."""
        accepting = self._inner.is_accepting()
        self._check()
        return accepting

    @property
    def finished(self) -> bool:
        """Whether nothing but an end token may follow."""
        self._check()
        return self._inner.is_stopped()

    def advance(self, token: int) -> None:
        """Move past `token`. One that the constraint does not allow raises, for good."""
        self._check()
        if not (0 <= token < self._tokenizer.vocab_size and self._inner.consume_token(token)):
            if "doesn't satisfy the grammar" not in self._inner.get_error():
                self._check()
            raise InvalidInputError(
                f"The constraint does not allow token {token} here.", reason="TOKEN_NOT_ALLOWED"
            )
        self._bits = None
        if self._hints:
            piece = self._tokenizer.decode_bytes([token])
            self._recent = self._recent[-_RECENT_BYTES:] + piece
            self._likely = self._hints.after(self._recent, len(piece)) or self._likely

    def forced_tokens(self) -> list[int]:
        """The tokens that must come next, which need no sampling. Does not advance."""
        tokens = self._inner.compute_ff_tokens()
        self._check()
        return tokens

    def likely_token(self) -> int | None:
        """A guess at the next token where the grammar offers a choice, for the model to confirm.

        It guesses a call at the start of a reply, the first unused key in declared order where a
        key comes next, and the usual spelling of forced text that a longer token could also cover.
        """
        if self.finished:
            return None
        pending = self._inner.compute_ff_bytes() if self._may_force else b""
        written = self._recent + pending
        if self._likely and (not written or self._is_at_a_choice()):
            for hint in self._likely:
                if isinstance(hint, int):
                    token = hint if not written and self.allows(hint) else None
                else:
                    starts = (n for n in reversed(range(len(hint))) if written.endswith(hint[:n]))
                    token = self._first_token(pending + hint[next(starts) :])
                if token is not None:
                    return token
        # One pending byte mostly shares a token with what follows, unless it is a space before
        # a number.
        if pending == b" ":
            return self._first_token(b" 1")
        return self._first_token(pending) if len(pending) > 1 else None

    def _is_at_a_choice(self) -> bool:
        return int.from_bytes(self.bitmask()).bit_count() <= _MOST_TOKENS_AT_A_CHOICE

    def _first_token(self, text: bytes) -> int | None:
        """The first token of `text`, if all of it may come next."""
        tokens = self._tokenizer.tokenize_bytes(text)
        whole = tokens and self._inner.validate_tokens(tokens) == len(tokens)
        return tokens[0] if whole and self.allows(tokens[0]) else None

    def valid_prefix_length(self, tokens: Sequence[int]) -> int:
        """How many of `tokens` could be consumed in turn. Does not advance.

        Any spelling of forced text counts here, while the mask allows only the tokenizer's own.
        """
        count = self._inner.validate_tokens(list(tokens))
        self._check()
        return count

    def copy(self) -> Self:
        """An independent matcher at the same place."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _inner=self._inner.deep_copy())
        return twin

    def _check(self) -> None:
        # A failed llguidance matcher looks like a finished one, so every answer is checked.
        if self._inner.is_error():
            raise explain(self._inner.get_error())
