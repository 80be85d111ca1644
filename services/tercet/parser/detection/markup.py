"""Compares pieces of rendered markup, without ever cutting a tag or a word in two."""

from itertools import takewhile

from tercet.parser.markers import ATOM, is_tag


def common_prefix(first: str, second: str) -> str:
    return "".join(_shared(ATOM.findall(first), ATOM.findall(second)))


def common_suffix(first: str, second: str) -> str:
    return "".join(_shared(ATOM.findall(first)[::-1], ATOM.findall(second)[::-1])[::-1])


def without_prefix(text: str, other: str) -> str:
    """The text after what it shares with the start of the other, whitespace aside."""
    atoms = [atom for atom in ATOM.finditer(text) if atom[0].strip()]
    others = [atom for atom in ATOM.findall(other) if atom.strip()]
    count = len(_shared([atom[0] for atom in atoms], others))
    return text[atoms[count - 1].end() :] if count else text


def tags(text: str) -> list[str]:
    return list(filter(is_tag, ATOM.findall(text)))


def from_last_tag(text: str) -> str:
    """The end of the text, from its last tag; empty if it has none."""
    found = tags(text)
    return text[text.rindex(found[-1]) :] if found else ""


def squeeze(text: str) -> str:
    return "".join(text.split())


def _shared(first: list[str], second: list[str]) -> list[str]:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return [atom for atom, _ in pairs]
