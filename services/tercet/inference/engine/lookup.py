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
    """The last `length` tokens were once followed by `token`.

    Attributes:
        repeated: Whether the same followed them the time before; None if there was no such time.
    """

    token: int
    length: int
    repeated: bool | None = None


def longest_match(text: str, ending: str) -> Match | None:
    """The latest place in `text` where the most of `ending` appears and something follows."""
    length, end = 0, len(text) - 1
    while length < min(LONGEST_MATCH, len(ending)):
        # A longer match is also a shorter one, so it cannot end any later.
        found = text.rfind(ending[-length - 1 :], 0, end)
        if found < 0:
            break
        length += 1
        end = found + length
    if not length or text[end] == BOUNDARY:
        return None
    before = text.rfind(ending[-length:], 0, end - 1)
    return Match(ord(text[end]), length, None if before < 0 else text[before + length] == text[end])
