"""Converts llama.cpp's GBNF to Lark, mending what llguidance's converter gets wrong."""

import re
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from llguidance import gbnf_to_lark as gbnf

from tercet.constraints.rules import literal
from tercet.errors import InvalidInputError, check_limit

MAX_GBNF_CHARACTERS = 100_000

_ESCAPE = re.compile(r"\\(?:x(\w\w)|u\{(\w+)\}|(.))", re.DOTALL)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


class _Parser(gbnf.GrammarParser):
    def _parse_char(self, pos: gbnf.Position) -> tuple[str, gbnf.Position]:
        # The original drops leading zeros, so the next character would read as a digit.
        text, after = super()._parse_char(pos)
        return (f"\\u{{{text[2:] or 0}}}" if text[:2] in ("\\u", "\\U") else text), after

    def _parse_literal(self, pos: gbnf.Position) -> tuple[gbnf.ASTNode, gbnf.Position]:
        node, after = super()._parse_literal(pos)
        text = _ESCAPE.sub(_unescape, str(node)[1:-1])
        return gbnf.LiteralNode(literal(text)[1:-1]), after


def gbnf_to_lark(text: str) -> str:
    """The Lark for the GBNF grammar in `text`, or raise `InvalidInputError`."""
    check_limit("characters in gbnf", len(text), MAX_GBNF_CHARACTERS, field="gbnf")
    try:
        rules = _Parser().parse(text)
        uses = {name: _link(rule.alternatives, rules) for name, rule in rules.items()}
        if "root" not in rules:
            raise ValueError('it has no rule named "root"')
        _name(rules, uses)
        lines = [f"{rule.name}: {rule.alternatives.top_str()}" for rule in rules.values()]
    except (gbnf.GbnfToLarkError, ValueError, IndexError, RecursionError) as error:
        raise InvalidInputError(
            f"gbnf is not a valid grammar: {str(error)[:200]}.",
            reason="INVALID_GRAMMAR",
            field="gbnf",
        ) from None
    return "\n".join([f"start: {rules['root'].name}", *lines])


def _link(node: gbnf.ASTNode, rules: dict[str, gbnf.RuleNode]) -> set[str]:
    """Point each reference under `node` at its rule, and return the names used."""
    if isinstance(node, gbnf.RegexNode) and node.rx == ".":
        node.rx = "(?s:.)"
    if isinstance(node, gbnf.RuleRefNode):
        if node.name not in rules:
            raise ValueError(f'it has no rule named "{node.name}"')
        node.target = rules[node.name]
        return {node.name}
    return {name for child in node.children() for name in _link(child, rules)}


def _name(rules: dict[str, gbnf.RuleNode], uses: dict[str, set[str]]) -> None:
    """Make a terminal of every rule that reaches no recursion: inside one, matching is exact."""
    regular: set[str] = set()
    order = TopologicalSorter(uses)
    with suppress(CycleError):  # What does not depend on a cycle still comes out.
        order.prepare()
    while ready := order.get_ready():
        regular.update(ready)
        order.done(*ready)
    for index, (name, rule) in enumerate(rules.items()):
        rule.name = f"T{index}" if name in regular else f"r{index}"


def _unescape(escape: re.Match[str]) -> str:
    digits = escape[1] or escape[2]
    character = chr(int(digits, 16)) if digits else _CONTROLS.get(escape[3], escape[3])
    return character.encode().decode()  # Refuses half a surrogate pair.
