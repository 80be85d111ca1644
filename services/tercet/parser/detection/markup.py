"""Compares pieces of rendered markup, without ever cutting a tag or a word in two."""

from itertools import takewhile

from tercet.parser.reading.pattern import ATOM, is_tag


def common_prefix(first: str, second: str) -> str:
    return "".join(_shared(ATOM.findall(first), ATOM.findall(second)))


def common_suffix(first: str, second: str) -> str:
    return "".join(_shared(ATOM.findall(first)[::-1], ATOM.findall(second)[::-1])[::-1])


def without_prefix(text: str, *others: str) -> str:
    """The text after the most that it shares with the start of another, whitespace aside."""
    atoms = [atom for atom in ATOM.finditer(text) if not atom[0].isspace()]
    counts = [
        len(_shared([atom[0] for atom in atoms], [a for a in ATOM.findall(other) if a.strip()]))
        for other in others
    ]
    return text[atoms[max(counts) - 1].end() :] if max(counts) else text


def from_last_tag(text: str) -> str:
    """The end of the text, from its last tag; empty if it has none."""
    starts = [atom.start() for atom in ATOM.finditer(text) if is_tag(atom[0])]
    return text[starts[-1] :] if starts else ""


def squeeze(text: str) -> str:
    return "".join(text.split())


def _shared(first: list[str], second: list[str]) -> list[str]:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return [atom for atom, _ in pairs]
