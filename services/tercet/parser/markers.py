"""Finds the tags in a format's markup. Reading, detection and the grammar must agree on them."""

import re

from tercet.parser.description import HOLE

ATOM = re.compile(
    r"<+[^<>\n]+>+|\[+[/|\w:-]+\]+|[⟦«‹【〈《「][^\n⟦«‹【〈《「⟧»›】〉》」]+[⟧»›】〉》」]|\w+|.",
    re.DOTALL,
)
"""Cuts markup into bracketed tags, words and single characters."""

FENCE = "```"
NAME_CHARACTER = r"[\w.:/-]"


def is_tag(atom: str) -> bool:
    """Whether an atom is a bracketed tag, not a word or a character."""
    return len(atom) > 1 and not re.match(r"\w", atom)


def first_marker(spelling: str) -> str:
    """As much of an opener as commits a model to it: the tags before its first hole."""
    literal = HOLE.split(spelling)[0]
    ends = [atom.end() for atom in ATOM.finditer(literal) if is_tag(atom[0])]
    return literal[: ends[-1]] if ends else spelling


def last_marker(spelling: str) -> str:
    """The end of a closer, from its last line or the last tag on that."""
    line = spelling.strip().rpartition("\n")[2]
    starts = [atom.start() for atom in ATOM.finditer(line) if is_tag(atom[0])]
    return line[starts[-1] :] if starts else line
