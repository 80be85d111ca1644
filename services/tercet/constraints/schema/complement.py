"""The ways in which a value can fall outside a shape, for `not`, `oneOf` and `if`."""

from collections.abc import Iterator
from fractions import Fraction

from tercet.constraints.schema.shapes import (
    ANY,
    NEVER,
    Array,
    Bound,
    Constant,
    Negation,
    Number,
    Object,
    Place,
    Schema,
    Shape,
    Text,
    admits,
)


class InexpressibleError(Exception):
    """What is left of a shape is not a union of shapes."""


def escapes(inside: Shape, outside: Shape, place: Place) -> Iterator[Shape]:
    """Yield shapes such that a value of `inside` is in one of them just if it is not in `outside`.

    The two shapes have values in common, so they are of one type.
    """
    if isinstance(outside, Constant) and not isinstance(inside, Constant):
        if outside.kind is Fraction:
            yield from (Number(high=Bound(outside.value, -1)), Number(Bound(outside.value, 1)))
        else:
            yield Text(excluded=(outside.value,))
    elif isinstance(inside, Constant):
        if not admits(outside, inside):
            yield inside
    elif isinstance(inside, Number) and isinstance(outside, Number):
        yield from _numbers(inside, outside)
    elif isinstance(inside, Text) and isinstance(outside, Text):
        yield from _texts(inside, outside)
    elif isinstance(inside, Array) and isinstance(outside, Array):
        yield from _arrays(inside, outside, place)
    elif isinstance(inside, Object) and isinstance(outside, Object):
        yield from _objects(inside, outside, place)


def _implies(known: Schema, asked: Schema) -> bool:
    return known == NEVER or set(asked) <= set(known)


def _numbers(inside: Number, outside: Number) -> Iterator[Shape]:
    if outside.step and (not inside.step or inside.step % outside.step):
        raise InexpressibleError
    if outside.low > inside.low:
        yield Number(high=Bound(outside.low.value, outside.low.nudge - 1))
    if outside.high < inside.high:
        yield Number(low=Bound(outside.high.value, outside.high.nudge + 1))


def _texts(inside: Text, outside: Text) -> Iterator[Shape]:
    if outside.shortest > inside.shortest:
        yield Text(longest=outside.shortest - 1)
    if outside.longest < inside.longest:
        yield Text(shortest=int(outside.longest) + 1)
    yield from (Text(banned=(regex,)) for regex in outside.patterns if regex not in inside.patterns)
    yield from (Text(patterns=(regex,)) for regex in outside.banned)
    yield from (Constant(str, value) for value in outside.excluded)


def _arrays(inside: Array, outside: Array, place: Place) -> Iterator[Shape]:
    named = max(len(inside.prefix), len(outside.prefix))
    # An array with more items than `outside` allows escapes by its length alone.
    reach = min(inside.most, outside.most)
    if reach > named and not _implies(inside.items, outside.items):
        raise InexpressibleError
    if reach > 1 and outside.unique and not inside.unique:
        raise InexpressibleError
    if outside.fewest > inside.fewest:
        yield Array(most=outside.fewest - 1)
    if outside.most < inside.most:
        yield Array(fewest=int(outside.most) + 1)
    for index in range(int(min(named, reach))):
        if not _implies(inside.item(index), outside.item(index)):
            wrong = (Negation(outside.item(index), place),)
            yield Array((*[ANY] * index, wrong), fewest=index + 1)


def _objects(inside: Object, outside: Object, place: Place) -> Iterator[Shape]:
    closed = not inside.patterns and inside.other_value(set()) == NEVER
    asks_of_others = any(
        rule not in inside.others and (rule.otherwise or any(s for _, s in rule.patterns))
        for rule in outside.others
    )
    if (asks_of_others and not closed) or not _implies(inside.names, outside.names):
        raise InexpressibleError
    if outside.fewest > max(inside.fewest, len(inside.required)):
        yield Object(most=outside.fewest - 1)
    if outside.most < inside.most:
        yield Object(fewest=int(outside.most) + 1)
    yield from (Object({key: NEVER}) for key in outside.required if key not in inside.required)
    for key in inside.properties | outside.properties:
        if not _implies(inside.value(key), outside.value(key)):
            yield Object({key: (Negation(outside.value(key), place),)}, (key,))
