"""How values are spelled. JSON is the default, and call formats bring their own."""

import json
import math
from dataclasses import dataclass

from tercet.constraints.rules import ANY_TEXT, Rules, either, json_block, literal, repeat
from tercet.constraints.schema.shapes import Text
from tercet.json_text import quote

LONGEST_COUNT = 1_000_000
"""Lengths and counts above this, which no reply reaches, are treated as this."""

_UNESCAPED = r'[^"\\\x00-\x1F\x7F]'
_HEX = "[0-9a-fA-F]"
_SCALAR_ESCAPE = (
    rf"\\u(?:[0-9a-cefA-CEF]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}"
    rf"|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}})"
)
_JSON_CHARACTER = rf'/{_UNESCAPED}|\\["\\\/bfnrt]|{_SCALAR_ESCAPE}/'


def counted(character: str, shape: Text) -> str:
    """As many of `character` as `shape` has room for."""
    longest = shape.longest if shape.longest == math.inf else min(shape.longest, LONGEST_COUNT)
    return repeat(character, shape.shortest, longest)


def bare_text(shape: Text) -> str:
    """The body of a terminal for the strings of `shape`, with no quotes and no escapes."""
    sized = shape.shortest > 0 or shape.longest < math.inf
    factors = [counted("/(?s:.)/", shape) if sized else ANY_TEXT]
    factors += [f"/{regex}/" for regex in shape.patterns]
    factors += [f"~/{regex}/" for regex in shape.banned]
    if shape.excluded:
        factors.append(f"~{either(map(literal, shape.excluded))}")
    return " & ".join(factors)


@dataclass(frozen=True)
class Notation:
    """JSON with fixed separators, which lets the grammar force them."""

    item_separator: str = ", "
    key_separator: str = ": "

    def word(self, value: bool | None) -> str:
        """The spelling of true, false or null."""
        return json.dumps(value)

    def strings(self, rules: Rules, values: list[str]) -> str:
        """The expression for any one of `values`."""
        return rules.terminal(either(literal(quote(value)) for value in values))

    def text(self, rules: Rules, shape: Text) -> str:
        """The expression for any string of `shape`."""
        if shape.banned or shape.excluded:
            return rules.terminal(_canonical(shape))
        if shape.patterns:
            return rules.rule(_matching(shape))
        return self.free_text(rules, shape)

    def free_text(self, rules: Rules, shape: Text) -> str:
        """The same for a shape that bounds only the length."""
        return rules.terminal(f'"\\"" {counted(rules.terminal(_JSON_CHARACTER), shape)} "\\""')

    def key(self, name: str) -> str:
        """The text that comes before the value of `name`."""
        return quote(name) + self.key_separator

    def other_key(self, rules: Rules, names: Text) -> str:
        """The expression that comes before the value of any key in `names`."""
        return rules.terminal(f"{_canonical(names)} {literal(self.key_separator)}")


def _canonical(shape: Text) -> str:
    """A terminal's body with one spelling for each string, so no escape evades an exclusion."""
    if shape.patterns or shape.banned:
        inside = f"{bare_text(shape)} & /{_UNESCAPED}*/"
    else:
        inside = counted(rf'/{_UNESCAPED}|\\["\\nrt]/', shape)
        if shape.excluded:
            inside += f" & ~{either(literal(quote(value)[1:-1]) for value in shape.excluded)}"
    return f'"\\"" ({inside}) "\\""'


def _matching(shape: Text) -> str:
    """A rule's body for a JSON string whose decoded text matches the patterns of `shape`."""
    schema: dict[str, object] = {"type": "string", "minLength": shape.shortest}
    if shape.longest < math.inf:
        schema["maxLength"] = min(shape.longest, LONGEST_COUNT)
    schema["allOf"] = [{"pattern": f"^(?:{regex})$"} for regex in shape.patterns]
    return json_block(schema)
