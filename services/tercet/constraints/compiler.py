"""Compiles constraints for one vocabulary, and keeps the recent ones."""

from collections.abc import Collection
from threading import Condition

from cachetools import LRUCache, cached
from llguidance import LLTokenizer, TokenizerWrapper

from tercet.constraints import engine
from tercet.constraints.kinds import Constraint
from tercet.constraints.lowering import to_lark
from tercet.constraints.matcher import Matcher
from tercet.errors import SetupError
from tercet.model.vocabulary import Vocabulary

CACHE_BYTES = 64 << 20

# Estimates of a compiled grammar's memory, from the resident size of many.
_BYTES_FOR_A_GRAMMAR = 256 << 10
_BYTES_FOR_A_CHARACTER = 64


class GrammarCompiler:
    """Makes matchers for one model. Any thread may call it.

    Args:
        vocabulary: The model's tokens.
        logits_width: How many logits the model gives. Ids past the vocabulary are never allowed.
        eos_ids: The tokens that end an output, allowed wherever it is complete.
    """

    def __init__(self, vocabulary: Vocabulary, logits_width: int, eos_ids: Collection[int]) -> None:
        if not eos_ids:
            raise SetupError("The model names no token that ends an output; set its eos_token.")
        self._width = logits_width
        self._tokenizer = _Tokens(vocabulary, logits_width, eos_ids).tokenizer
        cache: LRUCache[object, tuple[Matcher, int]] = LRUCache(CACHE_BYTES, lambda item: item[1])
        # The condition makes requests that arrive together wait for one compilation.
        self._compile_once = cached(cache, condition=Condition())(self._compile)

    def compile(self, constraint: Constraint) -> Matcher:
        """Return a matcher at the start of `constraint`.

        Raises:
            InvalidInputError: The constraint is malformed, cannot be enforced or is over a limit.
        """
        return self._compile_once(constraint)[0].copy()

    def _compile(self, constraint: Constraint) -> tuple[Matcher, int]:
        lark = to_lark(constraint)
        inner = engine.start(self._tokenizer, lark)
        matcher = Matcher(inner, self._tokenizer, self._width, lark)
        # The first mask is often the dearest, and this keeps it off the engine's step loop.
        matcher.bitmask()
        return matcher, _BYTES_FOR_A_GRAMMAR + _BYTES_FOR_A_CHARACTER * len(lark)


class _Tokens:
    """A vocabulary as llguidance reads it. It calls this to spell forced text."""

    def __init__(self, vocabulary: Vocabulary, width: int, eos_ids: Collection[int]) -> None:
        self._vocabulary = vocabulary
        self.tokens = vocabulary.token_bytes[:width]
        self.special_token_ids = [*vocabulary.markers.values(), *eos_ids]
        self.eos_token_id = min(eos_ids)
        self.bos_token_id = None
        self.tokenizer = LLTokenizer(TokenizerWrapper(self), eos_token=list(eos_ids))

    def __call__(self, text: str) -> list[int]:
        # Forced text continues an output, so a space that the encoder puts in front must go.
        ids = self._vocabulary.encode(f"\n{text}" if self._vocabulary.drops_first_space else text)
        pieces = [self.tokens[token] if token < len(self.tokens) else b"" for token in ids]
        wanted = text.encode()
        extra, first = sum(map(len, pieces)) - len(wanted), 0
        while extra > 0:
            extra, first = extra - len(pieces[first]), first + 1
        if b"".join(pieces[first:]) == wanted and all(pieces):
            return ids[first:]
        # The encoder normalised the text, and the grammar needs these very bytes.
        return self.tokenizer.greedy_tokenize(text)
