"""Tells from a grammar's text whether it may be slow to compile.

The work can grow with the square of a definition's length, once its repetitions and the terminals
that it uses are written out. This is a rough reading, since it only decides who gets a trial.
"""

import re
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

_LONG_GRAMMAR = 500_000
_LONG_DEFINITION = 12_000

_NAME = re.compile(r"\b_?[A-Z][A-Z0-9_]*\b")
_TERMINAL = re.compile(rf"\s*({_NAME.pattern})\s*:(.*)")
_COUNT = re.compile(r"[{~] *([0-9]{1,19})[0-9,. ]*\}?")
_PIECE = re.compile(rf"{_COUNT.pattern}|{_NAME.pattern}|(?:\\.|[^\\(){{~A-Z_ ])+|\S")


def may_be_slow(lark: str) -> bool:
    """Whether the definitions in `lark` together weigh more than one long one."""
    if len(lark) > _LONG_GRAMMAR:
        return True
    terminals: dict[str, str] = {}
    rest = []
    for line in lark.split("\n"):
        if found := _TERMINAL.match(line):
            terminals[found[1]] = found[2]
        elif line.startswith("//"):
            continue
        elif _COUNT.search(line):
            rest.append(_written_out(line, {}))
        else:
            rest += map(len, line.split(" | "))  # A rule's alternatives cost no more together.
    uses = {name: terminals.keys() & _NAME.findall(body) for name, body in terminals.items()}
    lengths: dict[str, int] = {}
    with suppress(CycleError):  # llguidance refuses a terminal that uses itself.
        for name in TopologicalSorter(uses).static_order():
            lengths[name] = _written_out(terminals[name], lengths)
    return sum(length**2 for length in (*lengths.values(), *rest)) >= _LONG_DEFINITION**2


def _written_out(body: str, lengths: dict[str, int]) -> int:
    """The length of `body`, or that of a long definition if it is more."""
    groups: list[list[int]] = [[0]]
    for piece in _PIECE.finditer(body):
        if piece[1]:
            groups[-1][-1] = min(groups[-1][-1] * max(int(piece[1]), 1), _LONG_DEFINITION)
        elif piece[0] == "(":
            groups.append([0])
        elif piece[0] == ")" and len(groups) > 1:
            inside = sum(groups.pop())
            groups[-1].append(inside)
        else:
            groups[-1].append(lengths.get(piece[0], len(piece[0])))
    return min(sum(map(sum, groups)), _LONG_DEFINITION)
