"""A schema's `pattern` and `format`, as regular expressions that match a whole string."""

import re
from functools import lru_cache

from llguidance import LLMatcher

from tercet.constraints import engine
from tercet.constraints.rules import lark_regex

_ANYTHING = "(?s:.*)"
_CLASS_PART = r"\\.|[^\]\\]"
# `\d` within a class has become a class within a class.
_ATOM = re.compile(
    rf"\\.|\[\^?\]?(?:\[\^?0-9(?:a-zA-Z_)?\]|{_CLASS_PART})*+\]?|\((?:\?:|\?P?<\w+>)?|.", re.DOTALL
)
_QUANTIFIERS = ("*", "+", "?", "{")
_DEEPEST_ANCHOR = 16


def whole_match(pattern: str) -> str:
    """Rewrite `pattern`, which may match anywhere in a string, to match all of it.

    Raises:
        InvalidInputError: The grammar engine cannot use it.
    """
    atoms = _ATOM.findall(lark_regex(pattern))
    regex = "".join(_pad(_pad(atoms, "^"), "$")) or "(?:)"
    _compiled(regex)
    return regex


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


def _ipv6() -> str:
    group = "[0-9a-fA-F]{1,4}"
    forms = [f"(?:{group}:){{7}}{group}", f"(?:{group}:){{6}}{_IPV4}"]
    for count in range(8):
        head = ":".join([group] * count) + "::"
        forms.append(f"{head}(?:(?:{group}:){{0,{6 - count}}}{group})?" if count < 7 else head)
        if count < 6:
            forms.append(f"{head}(?:{group}:){{0,{5 - count}}}{_IPV4}")
    return "|".join(forms)


_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DATE = (
    f"(?:{_YEAR}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
    "|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    f"|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
)
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]{{1,9}})?(?:Z|[+-]{_CLOCK})"
_SPAN = "T(?:#H(?:#M(?:#S)?)?|#M(?:#S)?|#S)"
_DURATION = f"P(?:(?:#Y(?:#M(?:#D)?)?|#M(?:#D)?|#D)(?:{_SPAN})?|{_SPAN}|#W)"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = rf"(?:{_OCTET}\.){{3}}{_OCTET}"
_LABEL = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_WORD = r"[a-zA-Z0-9!#$%&'*+\/=?^_`{|}~-]+"
_NAME_PART = "(?:[a-zA-Z0-9._~!$&'()*+,;=-]|%[0-9a-fA-F]{2})"
_PATH_PART = f"(?:{_NAME_PART}|[:@])"
_AUTHORITY = rf"(?:(?:{_NAME_PART}|:)*@)?(?:{_NAME_PART}*|\[(?:{_ipv6()})\])(?::[0-9]*)?"
_SEGMENTS = rf"(?:\/{_PATH_PART}*)*"
_QUERY = rf"(?:{_PATH_PART}|[\/?])*"
_ROOTED = rf"\/\/{_AUTHORITY}{_SEGMENTS}|\/(?:{_PATH_PART}+{_SEGMENTS})?"
_URI_END = rf"(?:\?{_QUERY})?(?:#{_QUERY})?"
_URI = f"[a-zA-Z][a-zA-Z0-9+.-]*:(?:{_ROOTED}|{_PATH_PART}+{_SEGMENTS})?{_URI_END}"

FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": _DURATION.replace("#", "[0-9]{1,9}"),
    "email": rf"{_WORD}(?:\.{_WORD})*@{_LABEL}(?:\.{_LABEL})+",
    "hostname": rf"{_LABEL}(?:\.{_LABEL})*",
    "ipv4": _IPV4,
    "ipv6": _ipv6(),
    "uuid": "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "uri": _URI,
    "uri-reference": f"{_URI}|(?:{_ROOTED}|(?:{_NAME_PART}|@)+{_SEGMENTS})?{_URI_END}",
}
