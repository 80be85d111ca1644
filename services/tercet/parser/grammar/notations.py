"""The spellings of values in formats whose arguments look like a programming language's."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tercet.constraints.rules import Rules, either, lacking, literal
from tercet.constraints.schema.notation import Notation, bare_text, counted
from tercet.constraints.schema.patterns import matches_nothing
from tercet.constraints.schema.shapes import Text
from tercet.errors import InvalidInputError
from tercet.json_text import quote
from tercet.parser.description import Literal
from tercet.parser.grammar.markup import Markup, leading_text, spell

_PLAIN_KEY = re.compile(r"[\w$@./#+-]+( [\w$@./#+-]+)*")
# Python reads neither `\/` nor a surrogate pair as JSON does.
_PYTHON_ESCAPE = r"""\\["'\\nrt]|\\u[0-9a-cefA-CEF][0-9a-fA-F]{3}"""


def bare_key(names: Text) -> str:
    """A terminal's body for the keys in `names` that can be written with no quotes."""
    return f"({bare_text(names)} & /[A-Za-z_][A-Za-z0-9_]{{0,63}}/)"


def bare_name(key: str, body: Literal) -> str:
    """How `body` writes `key`: bare if the parser would read that back, and otherwise quoted."""
    if _PLAIN_KEY.fullmatch(key):
        return key
    if body.quote or not key:
        raise unspellable(key)
    return quote(key)


def may_end_unseen(shape: Text, factors: Sequence[str] = ()) -> bool:
    """Whether a pattern might go on where the rest of `shape`, or one of `factors`, forbids it.

    The lexer then does not see that the string is over, and llguidance fails an assertion when it
    forces the marker token that follows. Such a grammar has to do without forcing.
    """
    if shape.banned or not shape.patterns:
        return bool(shape.banned)
    pattern, *others = shape.patterns
    if others or shape.excluded or shape.longest < math.inf:
        return True
    return not all(matches_nothing(f"/{pattern}/ & ~({factor})") for factor in factors)


def unspellable(key: str) -> InvalidInputError:
    """The error for a key that a format has no way to write."""
    return InvalidInputError(
        f"This model's call format cannot write the key {quote(key[:100])}; rename it.",
        reason="UNENFORCEABLE_SCHEMA",
        field="tools",
    )


def literal_notation(body: Literal, markup: Markup) -> Notation:
    """How `body` writes an argument's value."""
    if body.quote:
        return _Delimited(body.separator, body.assign, body=body, markup=markup)
    return _Python(body=body)


@dataclass(frozen=True, kw_only=True)
class _Literal(Notation):
    body: Literal

    def word(self, value: bool | None) -> str:
        return self.body.constants[(True, False, None).index(value)]


@dataclass(frozen=True)
class _Python(_Literal):
    """Models differ in the quote they prefer, so a value may have either."""

    def strings(self, rules: Rules, values: list[str]) -> str:
        single = [f"'{value}'" for value in values if repr(value) == f"'{value}'"]
        return rules.terminal(either(map(literal, [*map(quote, values), *single])))

    def free_text(self, rules: Rules, shape: Text) -> str:
        forms = []
        for mark in "\"'":
            character = rf"/[^{mark}\\\x00-\x1F\x7F]|{_PYTHON_ESCAPE}/"
            forms.append(f"{literal(mark)} {counted(character, shape)} {literal(mark)}")
        return rules.terminal(either(forms))


@dataclass(frozen=True, kw_only=True)
class _Delimited(_Literal):
    """Raw strings between two delimiters, and bare keys."""

    markup: Markup

    def strings(self, rules: Rules, values: list[str]) -> str:
        return self._delimited(rules, either(map(literal, values)))

    def text(self, rules: Rules, shape: Text) -> str:
        if not leading_text(self.markup.parts(self.body.quote))[0] and may_end_unseen(shape):
            rules.may_force = False
        return self._delimited(rules, bare_text(shape))

    def key(self, name: str) -> str:
        return bare_name(name, self.body) + self.key_separator

    def other_key(self, rules: Rules, names: Text) -> str:
        return rules.terminal(f"{bare_key(names)} {literal(self.key_separator)}")

    def _delimited(self, rules: Rules, terminal: str) -> str:
        parts = self.markup.parts(self.body.quote)
        text, rest = leading_text(parts)
        inside = f"({terminal} & {lacking([text])})" if text else terminal
        return rules.rule(f"{spell(parts)} {rules.closed(inside, text)} {spell(rest)}")
