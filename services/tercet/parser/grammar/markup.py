"""Spells a format's patterns for one vocabulary, in which some markers are single tokens."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tercet.constraints.rules import literal
from tercet.parser.description import HOLE

# The lexer is greedy and never backs up, so markup that competes with other markup, or with a
# JSON answer, must be cut at the same places: words, JSON keys and strings, and single signs.
_LEXEME = re.compile(r'"[\w.-]+"(?:: )?|, |\w+|.', re.DOTALL)
_FREE_HOLES = {"id": "/[A-Za-z0-9_-]{1,40}/", "index": "/0|[1-9][0-9]{0,3}/"}


@dataclass(frozen=True)
class Hole:
    """A part of a pattern that has no fixed text."""

    name: str


Part = str | int | Hole
"""Text, the id of a marker token, or a hole."""


@dataclass(frozen=True)
class Markup:
    """The marker tokens, each as its text and its id."""

    markers: tuple[tuple[str, int], ...]

    def parts(self, pattern: str, **values: str) -> list[Part]:
        """Split `pattern`. The `values` fill their holes, and stay text whatever they hold."""
        parts: list[Part] = []
        for index, piece in enumerate(HOLE.split(pattern)):
            if index % 2 == 0:
                cuts = enumerate(self._marker.split(piece))
                parts += [self._ids[cut] if at % 2 else cut for at, cut in cuts]
            elif piece != "any":
                parts.append(values.get(piece, Hole(piece)))
        return _joined(parts)

    def write(self, pattern: str, **values: str) -> str:
        """The expression for `pattern`."""
        return _write(self, pattern, **values)

    @cached_property
    def _ids(self) -> Mapping[str, int]:
        return dict(self.markers)

    @cached_property
    def _marker(self) -> re.Pattern[str]:
        longest_first = sorted(self._ids, key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")


# A format's fixed markup is the same in every grammar.
@lru_cache(maxsize=4096)
def _write(markup: Markup, pattern: str, **values: str) -> str:
    return spell(markup.parts(pattern, **values))


def spell(parts: Iterable[Part]) -> str:
    """The expression for `parts`."""
    lexemes: list[str] = []
    for part in parts:
        if isinstance(part, str):
            lexemes += map(literal, _LEXEME.findall(part))
        else:
            lexemes.append(_FREE_HOLES[part.name] if isinstance(part, Hole) else f"<[{part}]>")
    return " ".join(lexemes) or '""'


def leading_text(parts: list[Part]) -> tuple[str, list[Part]]:
    """The text before the first token or hole, and the other parts."""
    return (parts[0], parts[1:]) if parts and isinstance(parts[0], str) else ("", parts)


def _joined(parts: list[Part]) -> list[Part]:
    joined: list[Part] = []
    for part in parts:
        if isinstance(part, str) and joined and isinstance(joined[-1], str):
            joined[-1] += part
        elif part != "":
            joined.append(part)
    return joined
