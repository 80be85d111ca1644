"""Sets of JSON values of one type, each simple enough to write a grammar for.

What lies inside an array or object stays an unread `Schema`, so recursive schemas are finite.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

from tercet.constraints.schema.patterns import matches


class Place(NamedTuple):
    """A keyword, and the path of the subschema that holds it."""

    keyword: str
    path: str


@dataclass(frozen=True, eq=False)
class Node:
    """A subschema as it was written, with the resolver of its references."""

    raw: dict[str, Any]
    resolver: Any
    path: str


@dataclass(frozen=True, eq=False)
class Exactly:
    """One JSON value."""

    value: Any


@dataclass(frozen=True)
class Negation:
    """Every value that `schema` refuses. `place` is the keyword that asked for this."""

    schema: "Schema"
    place: Place = field(compare=False)

    @property
    def depth(self) -> int:
        """How many negations lie within each other here."""
        return 1 + max((t.depth for t in self.schema if isinstance(t, Negation)), default=0)


Term = Node | Exactly | Negation
Schema = tuple[Term, ...]
"""The values that satisfy every one of the terms."""

ANY: Schema = ()
NEVER: Schema = (Negation(ANY, Place("false", "#")),)


def both(first: Schema, second: Schema) -> Schema:
    """The values that both schemas accept."""
    return NEVER if NEVER in (first, second) else tuple(dict.fromkeys(first + second))


@dataclass(frozen=True)
class Constant:
    """One null, boolean, number or string. `kind` keeps `true` apart from `1`."""

    kind: type
    value: Any


class Bound(NamedTuple):
    """One end of a range. `nudge` is 1 or -1 for just above or below `value`, and 0 for at it."""

    value: Fraction | float
    nudge: int = 0


NO_MINIMUM, NO_MAXIMUM = Bound(-math.inf), Bound(math.inf)


@dataclass(frozen=True)
class Number:
    """The numbers in a range that are multiples of `step`, if there is one."""

    low: Bound = NO_MINIMUM
    high: Bound = NO_MAXIMUM
    step: Fraction | None = None
    path: str = field(default="", compare=False)


@dataclass(frozen=True)
class Text:
    """The strings that match all `patterns` and none of `banned`, and are not `excluded`."""

    shortest: int = 0
    longest: float = math.inf
    patterns: tuple[str, ...] = ()
    banned: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    path: str = field(default="", compare=False)


@dataclass(frozen=True)
class Array:
    """The arrays whose first items obey `prefix` and whose others obey `items`."""

    prefix: tuple[Schema, ...] = ()
    items: Schema = ANY
    fewest: int = 0
    most: float = math.inf
    unique: bool = False
    path: str = field(default="", compare=False)

    def item(self, index: int) -> Schema:
        """What the item at `index` must obey."""
        return self.prefix[index] if index < len(self.prefix) else self.items


class OtherKeys(NamedTuple):
    """What one subschema asks of the keys that it does not name."""

    patterns: tuple[tuple[str, Schema], ...]
    otherwise: Schema

    def given(self, matched: set[str]) -> Schema:
        """What the value must obey under a key that matches just the patterns in `matched`."""
        schemas = [schema for regex, schema in self.patterns if regex in matched]
        return sum(schemas, ANY) if schemas else self.otherwise


@dataclass(frozen=True)
class Object:
    """A set of objects.

    `properties` holds all that is asked of each named key, `others` what is asked of the rest, and
    `names` what the keys themselves obey. `lists_keys` says that the author listed the keys.
    """

    properties: dict[str, Schema] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    others: tuple[OtherKeys, ...] = ()
    names: Schema = ANY
    fewest: int = 0
    most: float = math.inf
    lists_keys: bool = False
    path: str = field(default="", compare=False)

    @property
    def patterns(self) -> list[str]:
        """The patterns that decide what an unnamed key's value obeys."""
        return list(dict.fromkeys(regex for rule in self.others for regex, _ in rule.patterns))

    def value(self, key: str) -> Schema:
        """What the value under `key` must obey."""
        if key in self.properties:
            return self.properties[key]
        return self.other_value({regex for regex in self.patterns if matches(regex, key)})

    def other_value(self, matched: set[str]) -> Schema:
        """What the value must obey under an unnamed key that matches just these patterns."""
        schema = ANY
        for rule in self.others:
            schema = both(schema, rule.given(matched))
        return schema


Shape = Constant | Number | Text | Array | Object

NULL = Constant(type(None), None)
BOOLEANS = [Constant(bool, True), Constant(bool, False)]
EVERYTHING: list[Shape] = [Object(), Array(), Text(), Number(), *BOOLEANS, NULL]
_SHAPE_OF_KIND: dict[type, type] = {str: Text, Fraction: Number}


def exact(number: float) -> Fraction:
    """The number as its author wrote it: 0.1 is one tenth."""
    return Fraction(repr(number))


def shape_of(value: Any) -> Shape:
    """The shape that holds only `value`."""
    match value:
        case dict():
            properties: dict[str, Schema] = {key: (Exactly(value[key]),) for key in value}
            return Object(properties, tuple(value), (OtherKeys((), NEVER),))
        case list():
            return Array(tuple((Exactly(item),) for item in value), NEVER, len(value), len(value))
        case None | bool() | str() | Fraction():
            return Constant(type(value), value)
    return Constant(Fraction, exact(value))


def admits(shape: Shape, constant: Constant) -> bool:
    """Whether `constant` is in `shape`."""
    value = constant.value
    if isinstance(shape, Number) and constant.kind is Fraction:
        return shape.low <= Bound(value) <= shape.high and not (shape.step and value % shape.step)
    if isinstance(shape, Text) and constant.kind is str:
        return (
            shape.shortest <= len(value) <= shape.longest
            and value not in shape.excluded
            and all(matches(regex, value) for regex in shape.patterns)
            and not any(matches(regex, value) for regex in shape.banned)
        )
    return shape == constant


def needed_parts(shape: Shape) -> list[Schema]:
    """The schemas that must each have a value for `shape` to have one."""
    if isinstance(shape, Object):
        return [shape.value(key) for key in shape.required]
    if isinstance(shape, Array):
        return [shape.item(index) for index in range(min(shape.fewest, len(shape.prefix) + 1))]
    return []


def are_distinct(shapes: list[Shape]) -> bool:
    """Whether no value is in two of `shapes`, as far as their types and constants show."""
    constants = {shape for shape in shapes if isinstance(shape, Constant)}
    by_type = {type(shape): shape for shape in shapes if not isinstance(shape, Constant)}
    return len(constants) + len(by_type) == len(shapes) and not any(
        _SHAPE_OF_KIND.get(constant.kind) in by_type for constant in constants
    )


def meet(a: Shape, b: Shape) -> Shape | None:
    """The values in both shapes, or None if there plainly are none."""
    if isinstance(a, Constant):
        return a if admits(b, a) else None
    if isinstance(b, Constant):
        return b if admits(a, b) else None
    if isinstance(a, Number) and isinstance(b, Number):
        low, high = max(a.low, b.low), min(a.high, b.high)
        step = _common_multiple(a.step, b.step) if a.step and b.step else a.step or b.step
        return Number(low, high, step, a.path or b.path) if low <= high else None
    if isinstance(a, Text) and isinstance(b, Text):
        return _meet_texts(a, b)
    if isinstance(a, Array) and isinstance(b, Array):
        return _meet_arrays(a, b)
    if isinstance(a, Object) and isinstance(b, Object):
        return _meet_objects(a, b)
    return None


def _common_multiple(a: Fraction, b: Fraction) -> Fraction:
    return Fraction(math.lcm(a.numerator, b.numerator), math.gcd(a.denominator, b.denominator))


def _union(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(a + b))


def _meet_texts(a: Text, b: Text) -> Text | None:
    shortest, longest = max(a.shortest, b.shortest), min(a.longest, b.longest)
    if shortest > longest:
        return None
    patterns, banned = _union(a.patterns, b.patterns), _union(a.banned, b.banned)
    excluded = _union(a.excluded, b.excluded)
    return Text(shortest, longest, patterns, banned, excluded, a.path or b.path)


def _meet_arrays(a: Array, b: Array) -> Array | None:
    fewest, most = max(a.fewest, b.fewest), min(a.most, b.most)
    if fewest > most:
        return None
    prefix = tuple(both(a.item(i), b.item(i)) for i in range(max(len(a.prefix), len(b.prefix))))
    items = both(a.items, b.items)
    return Array(prefix, items, fewest, most, a.unique or b.unique, a.path or b.path)


def _meet_objects(a: Object, b: Object) -> Object | None:
    merged = Object(
        {key: both(a.value(key), b.value(key)) for key in a.properties | b.properties},
        _union(a.required, b.required),
        _union(a.others, b.others),
        both(a.names, b.names),
        max(a.fewest, b.fewest),
        min(a.most, b.most),
        a.lists_keys or b.lists_keys,
        a.path or b.path,
    )
    impossible = any(merged.value(key) == NEVER for key in merged.required)
    return None if impossible or merged.fewest > merged.most else merged
