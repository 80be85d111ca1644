"""A schema's `pattern`, as regular expressions that match a whole string."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile

from llguidance import LLMatcher

from tercet.constraints import engine
from tercet.constraints.rules import lark_regex
from tercet.errors import InvalidInputError

_ANYTHING = "(?s:.*)"
_NO_LINE_END = r"[^\n\r\u2028\u2029]"
_NEEDS_AN_ESCAPE = rf'{_ANYTHING}["\\\x00-\x1F]{_ANYTHING}'
_CLASS_PART = r"\\.|[^\]\\]"
_OPENER = r"\((?:\?[is]*:|\?[=!]|\?P?<\w+>)?"
# `\d` within a class has become a class within a class.
_ATOM = re.compile(
    rf"\\.|\[\^?\]?(?:\[\^?0-9(?:a-zA-Z_)?\]|{_CLASS_PART})*+\]?|{_OPENER}|.",
    re.DOTALL,
)
_QUANTIFIERS = ("*", "+", "?", "{")
_DEEPEST_ANCHOR = 16
_SPELLING = re.compile(
    r"(?P<anything>\[\^\](?![^\[]*\]))"
    rf"|(?P<opener>\[\^?)(?P<set>\]?(?:\[:\w+:\]|{_CLASS_PART})*+)"
    r"|\\[pPux]\{\w[\w=]*\}|\\.|\{(?![\d, ]+\})",
    re.DOTALL,
)
_ONE_CHARACTER = r"\\[^dDwWsSpP]|[^\\]"
_MEMBER_OF_SET = re.compile(rf"\[:\w+:\]|({_ONE_CHARACTER})-({_ONE_CHARACTER})|\\.|.", re.DOTALL)
_LEADING_FLAGS = re.compile(r"\A\(\?([is]+)\)(.*)", re.DOTALL)
# Each is a plain character in JavaScript, and an operator to the grammar engine.
_PLAIN = {r"\<": "<", r"\>": ">", "{": r"\{"}
_PLAIN_IN_SET = {r"\<": "<", r"\>": ">", "[": r"\[", "&": r"\&", "~": r"\~", "-": r"\-"}
_ANCHORS = {r"\A": "^", r"\z": "$", r"\Z": "$"}  # As Python, Go, Rust and Ruby spell them.


def whole_match(pattern: str) -> str:
    """Rewrite `pattern`, which may match anywhere in a string, to match all of it.

    Raises:
        InvalidInputError: The grammar engine cannot use it.
    """
    return _whole(_atoms(pattern))


def conditions(pattern: str) -> tuple[list[str], list[str]]:
    """The regexes that must match all of a string for `pattern` to hold, and those that must not.

    A look-ahead at the very start is one more condition on the whole string.

    Raises:
        InvalidInputError: The grammar engine cannot use it.
    """
    atoms = _atoms(pattern)
    units = _units(atoms)
    if units[:1] != [["^"]] or ["|"] in units:
        return [_whole(atoms)], []
    found: dict[str, list[str]] = {"(?=": [], "(?!": []}
    looks = list(takewhile(lambda unit: unit[0] in found and unit[-1] == ")", units[1:]))
    for opener, *inside, _ in looks:
        branches = (each[each[:1] == ["^"] :] for each in _alternatives(inside))
        anchored = [atom for branch in branches for atom in ("|", "^", *branch)]
        found[opener].append(_whole(anchored[1:]))
    rest = atoms[1 + sum(map(len, looks)) :]
    main, banned = _whole(["^", *rest]), found["(?!"]
    # A string under a ban is written with no escapes, which must not cost it any character.
    if banned and not matches_nothing(f"/{main}/ & /{_NEEDS_AN_ESCAPE}/"):
        raise InvalidInputError("A negative look-ahead guards text that may need escapes.")
    return [main, *found["(?="]], banned


def matches(regex: str, text: str) -> bool:
    """Whether `regex` matches all of `text`, in linear time."""
    matcher = _compiled(regex).deep_copy()
    data = list(text.encode())
    return matcher.try_consume_tokens(data) == len(data) and matcher.is_accepting()


@lru_cache(maxsize=1024)
def matches_nothing(terminal: str) -> bool:
    """Whether no text at all matches the body of a Lark terminal."""
    matcher = engine.start_on_bytes(f'start: T\nT: "<" ({terminal}) ">"')
    return matcher.validate_tokens([ord("<")]) == 0


@lru_cache(maxsize=256)
def _compiled(regex: str) -> LLMatcher:
    return engine.start_on_bytes(f"start: /{regex}/")


def _atoms(pattern: str) -> list[str]:
    spelled = lark_regex(_SPELLING.sub(_respell, pattern))
    # With the flags on a group, the anchors are at its ends, where `_pad` finds them.
    atoms = _ATOM.findall(_LEADING_FLAGS.sub(r"(?\1:\2)", spelled))
    return list(_with_javascript_dots(atoms))


def _with_javascript_dots(atoms: list[str]) -> Iterator[str]:
    """Without the flag `s`, a dot stops at four line ends, and the engine's at only one."""
    dot_all = [False]
    for atom in atoms:
        if atom[0] == "(":
            dot_all.append(dot_all[-1] or atom in ("(?s:", "(?is:", "(?si:"))
        elif atom == ")" and len(dot_all) > 1:
            dot_all.pop()
        yield _NO_LINE_END if atom == "." and not dot_all[-1] else atom


def _respell(found: re.Match[str]) -> str:
    if found["anything"]:
        return r"[\s\S]"
    if found["opener"]:
        return found["opener"] + _MEMBER_OF_SET.sub(_respell_member, found["set"])
    return _ANCHORS.get(found[0]) or _PLAIN.get(found[0], found[0])


def _respell_member(member: re.Match[str]) -> str:
    """A range, or else one character or class."""
    ends = member.groups() if member[1] else [member[0]]
    return "-".join(_PLAIN_IN_SET.get(end, end) for end in ends)


def _whole(atoms: list[str]) -> str:
    regex = "".join(_pad(_pad(atoms, "^"), "$")) or "(?:)"
    _compiled(regex)
    return f"(?:{regex})"


def _pad(atoms: list[str], anchor: str, depth: int = 0) -> list[str]:
    """At one end of each alternative, drop `anchor` or else let any text stand."""
    padded: list[str] = []
    for branch in _alternatives(atoms):
        units = _units(branch)
        at = 0 if anchor == "^" else len(units) - 1
        edge = units[at] if units else []
        repeated = at + 1 < len(units) and units[at + 1][0] in _QUANTIFIERS
        if edge == [anchor]:
            units[at] = []
        elif anchor in edge and edge[-1] == ")" and not repeated and depth < _DEEPEST_ANCHOR:
            units[at] = [edge[0], *_pad(edge[1:-1], anchor, depth + 1), ")"]
        else:
            units.insert(0 if anchor == "^" else len(units), [_ANYTHING])
        padded += [*(atom for unit in units for atom in unit), "|"]
    return padded[:-1]


def _units(atoms: list[str]) -> list[list[str]]:
    """Gather the atoms of each outermost group."""
    units: list[list[str]] = []
    depth = 0
    for atom in atoms:
        if depth <= 0:
            units.append([])
        units[-1].append(atom)
        depth += (atom[0] == "(" and atom != _ANYTHING) - (atom == ")")
    return units


def _alternatives(atoms: list[str]) -> list[list[str]]:
    branches: list[list[str]] = [[]]
    for unit in _units(atoms):
        if unit == ["|"]:
            branches.append([])
        else:
            branches[-1] += unit
    return branches
