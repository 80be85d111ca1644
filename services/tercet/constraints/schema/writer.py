"""Writes the grammar of a schema's values."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from fractions import Fraction
from typing import TypeGuard

from tercet.constraints.rules import Rules, digest, either, literal, repeat
from tercet.constraints.schema import numbers
from tercet.constraints.schema.document import Document
from tercet.constraints.schema.inhabitance import Inhabitance
from tercet.constraints.schema.members import MOST_IN_ANY_ORDER, Members
from tercet.constraints.schema.notation import LONGEST_COUNT, Notation
from tercet.constraints.schema.reader import Reader
from tercet.constraints.schema.shapes import (
    Array,
    Constant,
    Exactly,
    Number,
    Object,
    Place,
    Schema,
    Shape,
    Text,
)
from tercet.errors import InvalidInputError

_STEPS_FOR_A_RANGE = 10

Pair = Callable[[str | Text, Schema], str]
"""Writes a key and its value. The key is a name, or a shape for keys that have none."""


class SchemaWriter:
    """Writes one schema into `rules`.

    Args:
        notation: How values are spelled.
        strict: Refuse what cannot be enforced, rather than list it in `unenforced`.
        arguments: It describes a tool's arguments, so keys come in any order, and an object that
            lists its keys has no others unless it says so.
        variant: Tells apart two grammars for one schema that may join in a third.

    Attributes:
        keys: Every declared key as it is spelled, outermost first, for hints.
    """

    def __init__(
        self,
        document: Document,
        notation: Notation,
        *,
        strict: bool,
        arguments: bool,
        variant: str = "",
    ) -> None:
        self.rules = Rules()
        self.keys: dict[str, None] = {}
        self._document = document
        self._reader = Reader(self._document, strict=strict)
        self._inhabitance = Inhabitance(self._reader)
        self._notation = notation
        self._arguments = arguments
        self._separator = literal(notation.item_separator)
        self._prefix = f"v{digest(repr((document.text, notation, strict, arguments, variant)))}"
        self._names: dict[Hashable, str] = {}
        self._unwritten: list[tuple[str, Callable[[], str]]] = []

    @property
    def unenforced(self) -> tuple[str, ...]:
        """A sentence for each keyword that was left out."""
        return tuple(self._reader.unenforced)

    def root(self) -> list[Shape]:
        """The shapes of the whole schema; for arguments, only its objects. There is one or more."""
        shapes = self.shapes(self._document.root)
        if self._arguments:
            shapes = [shape for shape in shapes if isinstance(shape, Object)]
        if not shapes:
            wanted = "object" if self._arguments else "value"
            raise InvalidInputError(
                f"No {wanted} can satisfy {self._document.title}.",
                reason="UNSATISFIABLE_SCHEMA",
                field=self._document.field,
            )
        return shapes

    def shapes(self, schema: Schema) -> list[Shape]:
        """The shapes of `schema` that are not empty."""
        return self._inhabitance.shapes(schema)

    def later(self, identity: Hashable, body: Callable[[], str]) -> str:
        """Name a rule now and have `finish` write it, so that it may refer to itself."""
        if identity not in self._names:
            self._names[identity] = f"{self._prefix}_{len(self._names)}"
            self._unwritten.append((self._names[identity], body))
        return self._names[identity]

    def finish(self) -> None:
        """Write every rule that an expression given out so far refers to."""
        for name, body in self._unwritten:  # It grows meanwhile.
            self.rules.define(name, body())

    def value(self, schema: Schema) -> str:
        """The expression for a value of `schema`, which is not empty."""
        if schema not in self._names:
            shapes = self.shapes(schema)
            if any(isinstance(shape, Array | Object) for shape in shapes):
                return self.later(schema, lambda: either(self.options(shapes)))
            options = self.options(shapes)
            self._names[schema] = self.rules.rule(either(options)) if options[1:] else options[0]
        return self._names[schema]

    def options(self, shapes: list[Shape]) -> list[str]:
        """Expressions that together cover the values of `shapes`."""
        options, strings, words = [], [], []
        self._document.spend(len(shapes) // 4)
        for shape in shapes:
            match shape:
                case Constant(value=str(value)):
                    strings.append(value)
                case Constant(value=Fraction() as value):
                    words.append(numbers.decimal(value))
                case Constant():
                    words.append(self._notation.word(shape.value))
                case Number():
                    options += self._number(shape)
                case Text():
                    options.append(self._notation.text(self.rules, shape))
                case Array():
                    options.append(f'"[" {self.items(shape, self.value, self._separator)} "]"')
                case Object():
                    members = self.members(shape, self._pair, self._separator)
                    options.append(f'"{{" {members} "}}"')
        if strings:
            options.append(self._notation.strings(self.rules, strings))
        if words:
            options.append(self.rules.terminal(either(map(literal, words))))
        return options

    def members(self, shape: Object, pair: Pair, separator: str, *, closed: bool = False) -> str:
        """The expression for what is between an object's brackets.

        Args:
            closed: `pair` cannot write keys that have no name.
        """
        listed = [name.value for name in self.shapes(shape.names) if _is_string(name)]
        keys = dict.fromkeys([*shape.properties, *shape.required, *listed])
        required = set(shape.required)
        self._document.spend(len(keys))
        named = [
            (pair(key, shape.value(key)), key in required)
            for key in keys
            if self.shapes(shape.value(key)) and self._inhabitance.allows_key(shape, key)
        ]
        if self._arguments and shape.lists_keys and not shape.others:
            closed = closed or shape.fewest <= len(named)
        others = [] if closed else [pair(*kind) for kind in self._other_keys(shape, tuple(keys))]
        other = self.rules.rule(either(others)) if others else None
        members = Members(named, other, separator, shape.fewest, _capped(shape.most))
        if members.fewest > max(len(named), bool(other)):
            self._give_up("minProperties", shape, "a grammar can count only declared keys")
            members = replace(members, fewest=0)
        if members.is_counted and len(named) > MOST_IN_ANY_ORDER:
            keyword = "minProperties" if members.fewest > 1 else "maxProperties"
            self._give_up(keyword, shape, f"a grammar can count only {MOST_IN_ANY_ORDER} keys")
            members = replace(members, fewest=0, most=math.inf)
        return members.write(self.rules, any_order=self._arguments)

    def _pair(self, key: str | Text, schema: Schema) -> str:
        if isinstance(key, Text):
            return f"{self._notation.other_key(self.rules, key)} {self.value(schema)}"
        self.keys[self._notation.key(key)] = None
        return f"{literal(self._notation.key(key))} {self.value(schema)}"

    def _other_keys(self, shape: Object, named: tuple[str, ...]) -> list[tuple[Text, Schema]]:
        """Split the keys that have no name by the patterns that they match."""
        classes = [
            replace(names, excluded=names.excluded + named)
            for names in self.shapes(shape.names)
            if isinstance(names, Text)
        ]
        for regex in shape.patterns:
            classes = [
                narrowed
                for names in classes
                for narrowed in (
                    replace(names, patterns=(*names.patterns, regex)),
                    replace(names, banned=(*names.banned, regex)),
                )
                if self._inhabitance.holds(narrowed)
            ]
        values = [(names, shape.other_value(set(names.patterns))) for names in classes]
        return [(names, schema) for names, schema in values if self.shapes(schema)]

    def items(self, shape: Array, item: Callable[[Schema], str], separator: str) -> str:
        """The expression for what is between an array's brackets; `item` writes one value."""
        schemas = [*shape.prefix, shape.items]
        self._document.spend(len(schemas))
        empty = [index for index, schema in enumerate(schemas) if not self.shapes(schema)]
        most = min([_capped(shape.most), *empty])
        if most == 0:
            return '""'
        if shape.unique and most > 1 and (choices := self._choices(shape)):
            named = [(item((Exactly(choice.value),)), False) for choice in choices]
            members = Members(named, None, separator, shape.fewest, most)
            return members.write(self.rules, any_order=True)
        # The first item has no separator before it, so it is always written out.
        listed = int(min(max(len(shape.prefix), 1), most))
        tail = ""
        if most > listed:
            more = f"{separator} {item(shape.items)}"
            tail = repeat(more, max(shape.fewest - listed, 0), most - listed)
        for index in reversed(range(listed)):
            body = f"{separator if index else ''} {item(shape.item(index))} {tail}"
            tail = self.rules.rule(body) + ("?" if index >= shape.fewest else "")
        return tail

    def _choices(self, shape: Array) -> list[Constant]:
        """The few values from which a set takes its items, if there are few."""
        shapes = self.shapes(shape.items)
        choices = list(dict.fromkeys(each for each in shapes if isinstance(each, Constant)))
        finite = not shape.prefix and all(isinstance(each, Constant) for each in shapes)
        if finite and shape.fewest <= len(choices) <= MOST_IN_ANY_ORDER:
            return choices
        why = f"the items must come from an enum of up to {MOST_IN_ANY_ORDER} values"
        self._give_up("uniqueItems", shape, why)
        return []

    def _number(self, shape: Number) -> list[str]:
        terminal = numbers.number_terminal(shape)
        if terminal is not None:
            self._document.spend(_STEPS_FOR_A_RANGE + len(terminal) // 32)
            return [self.rules.terminal(terminal)]
        try:
            return [self.rules.rule(option) for option in numbers.multiples(shape)]
        except numbers.AwkwardStepError:
            self._give_up("multipleOf", shape, "it has too many digits")
            return self._number(replace(shape, step=None))

    def _give_up(self, keyword: str, shape: Number | Array | Object, why: str) -> None:
        self._reader.give_up(self._document.refusal(Place(keyword, shape.path or "#"), why))


def _capped(count: float) -> float:
    return count if count == math.inf else min(count, LONGEST_COUNT)


def _is_string(shape: Shape) -> TypeGuard[Constant]:
    return isinstance(shape, Constant) and shape.kind is str
