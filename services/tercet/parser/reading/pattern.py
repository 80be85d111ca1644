"""Turns the patterns of a description into regular expressions that can match unfinished text."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import pairwise

from tercet.parser.description import HOLE
from tercet.parser.markers import ATOM, NAME_CHARACTER, is_tag

# Every hole and gap is bounded, so a pattern is decided within a few hundred characters.
_GAP = r"\s{0,64}+"
_HOLES = {
    "name": NAME_CHARACTER + "{1,256}",
    "id": NAME_CHARACTER + "{1,256}",
    "key": r"[^\n<]{0,256}?",
    "type": r"\w{1,16}",
    "index": r"\d{1,9}",
    "any": r"[^\n]{0,64}?",
}


class Pattern:
    """A compiled pattern. It neither starts nor ends with whitespace, except for `frame`.

    Every step of `unfinished` may also match the end of the text. So a match that sets the group
    `done` is certain whatever follows, any other match needs more text, and no match is final.
    """

    def __init__(self, spelling: str, frame: str = "") -> None:
        self.spelling = spelling.strip()
        self.initial = frame[:1] or HOLE.split(self.spelling)[0][:1]
        self._steps = [*map(re.escape, frame), *_steps(self.spelling)]
        # A name or word at the end must not be the start of a longer one.
        self._boundary = ""
        if self.spelling.endswith(("{name}", "{id}")):
            self._boundary = NAME_CHARACTER
        elif re.search(r"\w\s+\Z", spelling):
            self._boundary = r"\w"

    @cached_property
    def whole(self) -> re.Pattern[str]:
        return re.compile("".join(self._steps) + (self._boundary and f"(?!{self._boundary})"))

    @cached_property
    def unfinished(self) -> re.Pattern[str]:
        if self._boundary:
            steps = [*self._steps, f"(?!{self._boundary})(?!\\Z)(?P<done>)"]
        else:
            steps = [*self._steps[:-1], self._steps[-1] + "(?P<done>)"]
        return re.compile(_or_end(steps))

    @cached_property
    def beginning(self) -> str:
        """An expression, cheap to search for, that matches wherever the pattern might."""
        first, *rest = (re.sub(r"\?P<\w+>", "?:", step) for step in self._steps[:12])
        return first + _or_end(rest)


@lru_cache(maxsize=4096)
def pattern(spelling: str, frame: str = "") -> Pattern:
    """The compiled form of a pattern that is not blank."""
    return Pattern(spelling, frame)


def patterns(spellings: Iterable[str]) -> tuple[Pattern, ...]:
    """The compiled forms of those patterns that are not blank."""
    return tuple(pattern(spelling) for spelling in spellings if spelling.strip())


def scanner(candidates: Iterable[Pattern]) -> re.Pattern[str]:
    """Finds the next place where any of the patterns might match."""
    return re.compile("|".join(dict.fromkeys(each.beginning for each in candidates)) or "(?!)")


def initials(candidates: Iterable[Pattern]) -> str | None:
    """The characters that the patterns begin with. None if one begins with a hole."""
    found = [each.initial for each in candidates]
    return "".join(found) if all(found) else None


def _or_end(steps: Iterable[str]) -> str:
    return "".join(step if step == _GAP else f"(?:{step}|\\Z)" for step in steps)


def _steps(spelling: str) -> list[str]:
    """One expression for each character and hole, with gaps around holes, tags and spaces."""
    steps = [_GAP]
    pieces = HOLE.split(spelling)
    for place, piece in enumerate(pieces):
        if place % 2:
            group = "?:" if piece in pieces[place + 2 :: 2] else f"?P<{piece}>"
            steps += [_GAP, f"({group}{_HOLES[piece]})", _GAP]
            continue
        for atom in ATOM.findall(piece):
            letters = [_GAP if letter.isspace() else re.escape(letter) for letter in atom]
            steps += [_GAP, *letters, _GAP] if is_tag(atom) else letters
    steps = [step for last, step in pairwise(steps) if not last == step == _GAP]
    return steps[:-1] if steps and steps[-1] == _GAP else steps
