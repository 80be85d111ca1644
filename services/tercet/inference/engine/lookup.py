"""Finds where the end of a sequence has been seen before, and what came next.

Tokens are kept as strings, one character each, so that searching them is `str.rfind`.
"""

from collections.abc import Iterable
from typing import NamedTuple

LONGEST_MATCH = 8
# No token has this number, so no match runs across it.
BOUNDARY = chr(0x10FFFF)


def spell(tokens: Iterable[int]) -> str:
    return "".join(map(chr, tokens))


class Match(NamedTuple):
    """The last `length` tokens were once followed by `token`."""

    token: int
    length: int


def longest_match(text: str, ending: str) -> Match | None:
    """The latest place in `text` where the most of `ending` appears and something follows."""
    match, before = None, len(text) - 1
    for length in range(1, min(LONGEST_MATCH, len(ending)) + 1):
        # A longer match is also a shorter one, so it cannot end any later.
        found = text.rfind(ending[-length:], 0, before)
        if found < 0:
            break
        before = found + length
        if text[before] != BOUNDARY:
            match = Match(ord(text[before]), length)
    return match
