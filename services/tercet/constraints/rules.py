"""Writes grammars in llguidance's Lark dialect."""

import json
from collections.abc import Iterable, Mapping
from hashlib import blake2b

from llguidance import regex_to_lark

from tercet.errors import InvalidInputError
from tercet.json_text import quote

ANY_TEXT = "/(?s:.*)/"
NO_FORCING = '%llguidance {"no_forcing": true}'


class Rules:
    """The definitions of a grammar.

    A definition is named by a hash of its content. Equal ones therefore merge, and grammars that
    were written apart, such as one for each tool, join without a clash.

    Attributes:
        may_force: Whether llguidance may look ahead for forced text.
    """

    def __init__(self) -> None:
        self._bodies: dict[str, str] = {}
        self.may_force = True

    def rule(self, body: str, *options: str) -> str:
        """Define a rule, with options such as "lazy", and return its name."""
        attributes = f"[{', '.join(options)}]" if options else ""
        name = f"r{digest(attributes + body)}"
        self.define(name + attributes, body)
        return name

    def terminal(self, body: str) -> str:
        """Define a terminal, which the lexer matches in one piece, and return its name."""
        return self.define(f"T{digest(body).upper()}", body)

    def closed(self, body: str, closer: str) -> str:
        """Define the lexeme for a terminal's body and the text `closer`, and return its name."""
        # Lazy, so that it ends with the closer. Otherwise the lexer would wait for another byte.
        text = f"{body} {literal(closer)}"
        return self.rule(text, "lazy") if closer.strip() else self.terminal(text)

    def define(self, name: str, body: str) -> str:
        """Define `name`, which the caller keeps unique, and return it."""
        self._bodies[name] = body
        return name

    def include(self, other: "Rules") -> None:
        """Add every definition of `other`."""
        self._bodies.update(other._bodies)
        self.may_force &= other.may_force

    @property
    def size(self) -> int:
        """The characters in the definitions."""
        return sum(len(name) + len(body) for name, body in self._bodies.items())

    def lark(self, start: str) -> str:
        """The whole grammar, for the language of the expression `start`."""
        # With this option `%json` blocks share the grammar's lexer, so they can be alternatives.
        lines = ['%llguidance {"ignore_once": true}', f"start: {start}"]
        lines += [] if self.may_force else [NO_FORCING]
        return "\n".join(lines + [f"{name}: {body}" for name, body in self._bodies.items()])


def digest(text: str) -> str:
    """A short name for `text`."""
    return blake2b(text.encode(), digest_size=6).hexdigest()


def literal(text: str) -> str:
    """The expression for exactly `text`."""
    return quote(text).replace("\x7f", "\\u007f")


def lark_regex(regex: str) -> str:
    """`regex` as it can stand between slashes, with `\\d` and `\\w` meaning ASCII."""
    if (len(regex) - len(regex.rstrip("\\"))) % 2:  # The library would drop it in silence.
        raise InvalidInputError("The regex ends in half an escape.", reason="INVALID_GRAMMAR")
    return regex_to_lark(regex, "dw")


def either(options: Iterable[str]) -> str:
    """The expression for any one of `options`, of which there is at least one."""
    distinct = list(dict.fromkeys(options))
    return distinct[0] if len(distinct) == 1 else f"({' | '.join(distinct)})"


def repeat(expression: str, least: int, most: float) -> str:
    """The expression for `least` to `most` of `expression`; `most` may be infinite."""
    if most == 0:
        return '""'
    if most == float("inf"):
        return f"({expression}){{{least},}}" if least else f"({expression})*"
    return f"({expression}){{{least},{most}}}"


def json_block(schema: Mapping[str, object]) -> str:
    """A rule's body for a scalar that llguidance's own schema compiler checks."""
    return f"%json {json.dumps({**schema, 'x-guidance': {'whitespace_flexible': False}})}"


def is_terminal(expression: str) -> bool:
    """Whether `expression` is the name of a terminal."""
    return expression.startswith("T") and expression.isalnum()


def lacking(texts: Iterable[str]) -> str:
    """A factor for a terminal, to follow `&`: none of `texts` occurs."""
    return f"~({ANY_TEXT} {either(map(literal, texts))} {ANY_TEXT})"
