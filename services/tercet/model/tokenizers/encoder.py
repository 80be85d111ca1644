"""Text to ids, on the tokenizers library, with markers read only where they are meant."""

import re
import secrets
from collections.abc import Collection
from itertools import groupby, takewhile
from operator import eq, itemgetter

from tokenizers import (
    AddedToken,
    Encoding,
    Regex,
    Tokenizer,
    normalizers,
    pre_tokenizers,
    set_max_threads,
)

from tercet.errors import InvalidInputError
from tercet.model.tokenizers.files import Spec

GUARD = f"{secrets.randbits(100):031d}"
"""Put inside a marker, this keeps it text: markers are matched first, and then it is removed.

It is digits because templates escape other unusual characters, and random so that no text has it.
"""

# Callers run in threads of their own, and the library's pool would take the engine's cores.
set_max_threads(1)


def guarded(marker: str) -> str:
    """A spelling of `marker` that encodes as its plain text."""
    if len(marker) == 1:
        return f"{GUARD[::-1]}{ord(marker):07d}"
    return marker[0] + GUARD + marker[1:]


def unguard(text: str) -> str:
    """The text that the model sees for `text`."""
    text = text.replace(GUARD, "")
    if GUARD[::-1] in text:
        return re.sub(rf"{GUARD[::-1]}(\d{{7}})", lambda match: chr(int(match[1])), text)
    return text


class Encoder:
    """A compiled tokenizer. It is immutable, and releases the GIL while it works."""

    def __init__(self, spec_json: str, markers: Collection[Spec]) -> None:
        """`markers` are those of the spec's added tokens that plain text must not yield."""
        tokenizer = Tokenizer.from_str(spec_json)
        tokenizer.add_special_tokens([_matched_before_normalizing(token) for token in markers])
        steps: list[normalizers.Normalizer] = [normalizers.Replace(GUARD, "")]
        texts = {token["content"]: token["id"] for token in markers}
        steps += [normalizers.Replace(guarded(text), text) for text in texts if len(text) == 1]
        steps += [tokenizer.normalizer] if tokenizer.normalizer is not None else []
        tokenizer.normalizer = normalizers.Sequence(steps)
        self._compiled = tokenizer.compile()

        # Some models, Unigram ones above all, hold markers among their ordinary pieces too.
        if leaks := [
            text for text, at in texts.items() if text[1:] and at in self.encode(text).ids
        ]:
            splits = [tokenizer.pre_tokenizer] if tokenizer.pre_tokenizer is not None else []
            for first, group in groupby(sorted(leaks), itemgetter(0)):
                # With one lookahead, at the very end, the pattern runs without backtracking.
                pattern = f"{_escape(first)}(?={'|'.join(_escape(text[1:]) for text in group)})"
                splits.append(pre_tokenizers.Split(Regex(pattern), "merged_with_previous"))
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence(splits)
            self._compiled = tokenizer.compile()

        empty, letter = (self.encode(text, add_special_tokens=True).ids for text in ("", "a"))
        self.ids_before = empty[: sum(takewhile(bool, map(eq, empty, letter)))]
        """What the model expects ahead of a text, which is BOS or nothing."""

    def encode(
        self, text: str, *, add_special_tokens: bool = False, parse_markers: bool = False
    ) -> Encoding:
        """The result has `ids`, and a length that is quicker to get.

        A text that begins with its own BOS marker is not given a second.
        """
        if add_special_tokens and parse_markers and self.ids_before:
            own = self.encode(text, parse_markers=True)
            if own.ids[: len(self.ids_before)] == self.ids_before:
                return own
        try:
            return self._compiled.encode(
                text, add_special_tokens=add_special_tokens, encode_special_tokens=not parse_markers
            )
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Rust, as damaged tables cause, is no Exception.
            raise InvalidInputError(
                f"The tokenizer failed on this text, so its file may be damaged: {error!s:.200}",
                reason="ENCODING_FAILED",
            ) from error


def _matched_before_normalizing(token: Spec) -> AddedToken:
    flags = {flag: token[flag] for flag in ("single_word", "lstrip", "rstrip")}
    return AddedToken(token["content"], normalized=False, special=True, **flags)


def _escape(text: str) -> str:
    return "".join(f"\\x{{{ord(character):X}}}" for character in text)
