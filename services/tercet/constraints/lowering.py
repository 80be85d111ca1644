"""Turns every kind of constraint into Lark."""

from dataclasses import dataclass

from tercet.constraints.gbnf import gbnf_to_lark
from tercet.constraints.hints import write_hints
from tercet.constraints.kinds import Choices, Constraint, Gbnf, JsonSchema, Lark, Regex
from tercet.constraints.rules import Rules, either, lark_regex, literal
from tercet.constraints.schema.document import Document
from tercet.constraints.schema.notation import Notation
from tercet.constraints.schema.writer import SchemaWriter
from tercet.errors import InvalidInputError, check_limit

MAX_GRAMMAR_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Language:
    """A part of a grammar: an expression, the rules behind it, and hints for writing it."""

    expression: str
    rules: Rules
    hints: tuple[str, ...] = ()


def to_lark(constraint: Constraint) -> str:
    """The whole grammar of `constraint`."""
    if isinstance(constraint, Lark | Gbnf):
        return _own_grammar(constraint)
    language = lower(constraint)
    hints = write_hints(language.hints, {}) if language.hints else ""
    return hints + language.rules.lark(language.expression)


def lower(constraint: Constraint) -> Language:
    """`constraint` as a part for a larger grammar.

    Raises:
        InvalidInputError: It is malformed, cannot be enforced or is over a limit.
    """
    rules = Rules()
    match constraint:
        case JsonSchema(text):
            document = Document(text, "schema_json", "the schema")
            writer = SchemaWriter(document, Notation(), strict=True, arguments=False)
            expression = either(writer.options(writer.root()))
            writer.finish()
            return Language(expression, writer.rules, tuple(writer.keys))
        case Regex(text):
            check_size("regex", len(text))
            return Language(rules.terminal(f"/{lark_regex(text) or '(?:)'}/"), rules)
        case Choices(values):
            if not values:
                raise InvalidInputError("choices must hold at least one string.", field="choices")
            check_size("choices", sum(len(value) + 1 for value in values))
            return Language(rules.terminal(either(map(literal, values))), rules)
    return Language(rules.rule(f"%lark {{\n{_own_grammar(constraint)}\n}}"), rules)


def _own_grammar(constraint: Lark | Gbnf) -> str:
    text = constraint.text.removeprefix("\ufeff").replace("\r\n", "\n")
    if isinstance(constraint, Gbnf):
        return gbnf_to_lark(text)
    check_size("lark", len(text))
    return text


def check_size(field: str, characters: int) -> None:
    """Refuse a grammar that is too long to compile."""
    check_limit(f"characters in {field}", characters, MAX_GRAMMAR_CHARACTERS, field=field)
