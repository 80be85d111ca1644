"""Reads the keywords that describe one type, such as `maxLength`, into shapes."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar

from tercet.constraints.schema.document import Document, UnenforceableError
from tercet.constraints.schema.formats import FORMATS
from tercet.constraints.schema.patterns import conditions, matches, whole_match
from tercet.constraints.schema.shapes import (
    ANY,
    BOOLEANS,
    NO_MAXIMUM,
    NO_MINIMUM,
    NULL,
    Array,
    Bound,
    Node,
    Number,
    Object,
    OtherKeys,
    Place,
    Schema,
    Shape,
    Text,
    both,
    exact,
    meet,
)
from tercet.errors import InvalidInputError

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_STEPS_FOR_A_PATTERN = 60
_LONGEST_HOSTNAME = 253

Check = Callable[[Any], bool]
_Read = TypeVar("_Read")


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict | bool)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _map_of(check: Check) -> Check:
    return lambda value: isinstance(value, dict) and all(map(check, value.values()))


def _one_or_list_of(check: Check) -> Check:
    return lambda value: check(value) or _list_of(check)(value)


_FORMS: list[tuple[str, str, Check]] = [
    ("type", "a JSON type or a list of them", _one_or_list_of(lambda name: name in _TYPES)),
    ("const", "a value", lambda _: True),
    ("enum", "a list", lambda value: isinstance(value, list)),
    ("$ref pattern format", "a string", _is_text),
    ("minimum maximum", "a number", _is_number),
    ("exclusiveMinimum exclusiveMaximum", "a number", lambda v: isinstance(v, int | float)),
    ("multipleOf", "a number above 0", lambda value: _is_number(value) and value > 0),
    (
        "minLength maxLength minItems maxItems minProperties maxProperties",
        "a whole number, 0 or more",
        lambda value: _is_number(value) and value >= 0 and value % 1 == 0,
    ),
    ("uniqueItems nullable", "true or false", lambda value: isinstance(value, bool)),
    ("required", "a list of strings", _list_of(_is_text)),
    ("additionalProperties additionalItems propertyNames not if then else", "a schema", _is_schema),
    ("items", "a schema or a list of them", _one_or_list_of(_is_schema)),
    ("allOf anyOf oneOf prefixItems", "a list of schemas", _list_of(_is_schema)),
    ("properties patternProperties dependentSchemas", "a map of schemas", _map_of(_is_schema)),
    ("dependentRequired", "a map of lists of strings", _map_of(_list_of(_is_text))),
    (
        "dependencies",
        "a map of schemas or lists of strings",
        _map_of(lambda value: _is_schema(value) or _list_of(_is_text)(value)),
    ),
]
_FORM_OF = {keyword: (form, check) for names, form, check in _FORMS for keyword in names.split()}
_UNSUPPORTED = {
    "contains",
    "unevaluatedItems",
    "unevaluatedProperties",
    "$dynamicRef",
    "$recursiveRef",
    "divisibleBy",
    "disallow",
    "extends",
}


class Keywords:
    """The well-formed validating keywords of one subschema, in `values`.

    Args:
        give_up: Called for each keyword that is left out. It may raise.
    """

    def __init__(
        self, document: Document, node: Node, give_up: Callable[[UnenforceableError], None]
    ) -> None:
        self._document = document
        self._node = node
        self._give_up = give_up
        self.values: dict[str, Any] = {}
        for keyword, value in node.raw.items():
            if keyword in _FORM_OF:
                form, check = _FORM_OF[keyword]
                if check(value):
                    self.values[keyword] = value
                else:
                    self._leave_out(keyword, f"it must be {form}")
            elif keyword in _UNSUPPORTED and (value is not True or keyword == "contains"):
                self._leave_out(keyword, "no grammar is built for it")

    def shapes(self) -> list[Shape]:
        """The values that the keywords allow, leaving aside those that combine schemas."""
        types = self.values.get("type", _TYPES)
        names = {types} if isinstance(types, str) else set(types)
        shapes: list[Shape] = []
        if "object" in names:
            shapes.append(self._object())
        if "array" in names:
            shapes.append(self._array())
        if "string" in names:
            shapes.append(self._text())
        if "number" in names or "integer" in names:
            step = None if "number" in names else Fraction(1)
            shapes += filter(None, [meet(self._number(), Number(step=step))])
        if "boolean" in names:
            shapes += BOOLEANS
        if "null" in names or self.values.get("nullable"):
            shapes.append(NULL)
        return shapes

    def _number(self) -> Number:
        step = exact(self.values["multipleOf"]) if "multipleOf" in self.values else None
        low = max(self._bounds("minimum", "exclusiveMinimum", 1), default=NO_MINIMUM)
        high = min(self._bounds("maximum", "exclusiveMaximum", -1), default=NO_MAXIMUM)
        return Number(low, high, step, self._node.path)

    def _bounds(self, closed: str, opened: str, inward: int) -> list[Bound]:
        exclusive = self.values.get(opened, False)  # A flag in draft 4, and a number since.
        bounds = [] if isinstance(exclusive, bool) else [Bound(exact(exclusive), inward)]
        if closed in self.values:
            bounds.append(Bound(exact(self.values[closed]), inward if exclusive is True else 0))
        return bounds

    def _text(self) -> Text:
        shortest, longest = self._range("minLength", "maxLength")
        pattern = self.values.get("pattern")
        patterns, banned = (pattern and self._regex("pattern", pattern, conditions)) or ([], [])
        if (name := self.values.get("format")) in FORMATS:
            patterns.append(FORMATS[name])
            longest = min(longest, _LONGEST_HOSTNAME) if name == "hostname" else longest
        return Text(shortest, longest, tuple(patterns), tuple(banned), path=self._node.path)

    def _array(self) -> Array:
        listed = isinstance(self.values.get("items"), list)  # How drafts before 2020 spell it.
        first, rest = ("items", "additionalItems") if listed else ("prefixItems", "items")
        prefix = tuple(self._child(first, i) for i in range(len(self.values.get(first, ()))))
        fewest, most = self._range("minItems", "maxItems")
        unique = self.values.get("uniqueItems", False)
        return Array(prefix, self._child(rest), fewest, most, unique, self._node.path)

    def _object(self) -> Object:
        written = self.values.get("patternProperties", {})
        regexes = {each: self._regex("patternProperties", each, whole_match) for each in written}
        patterns = tuple(
            (regex, self._child("patternProperties", pattern))
            for pattern, regex in regexes.items()
            if regex
        )
        properties = {}
        for key in self.values.get("properties", ()):
            self._document.spend(1 + 2 * len(patterns))
            matched = [schema for regex, schema in patterns if matches(regex, key)]
            properties[key] = both(self._child("properties", key), sum(matched, ANY))
        # Without one of the patterns there is no telling which keys are additional.
        otherwise = self._child("additionalProperties") if all(regexes.values()) else ANY
        speaks_of_others = written or "additionalProperties" in self.values
        # An empty list means "no arguments" at the top, and "any keys" further in.
        at_top = self._node.path == "#"
        return Object(
            properties,
            tuple(dict.fromkeys(self.values.get("required", ()))),
            (OtherKeys(patterns, otherwise),) if speaks_of_others else (),
            self._child("propertyNames"),
            *self._range("minProperties", "maxProperties"),
            lists_keys=bool(properties) or (at_top and "properties" in self.values),
            path=self._node.path,
        )

    def _range(self, least: str, most: str) -> tuple[int, float]:
        upper = int(self.values[most]) if most in self.values else math.inf
        return int(self.values.get(least, 0)), upper

    def _child(self, keyword: str, *keys: str | int) -> Schema:
        return self._document.child(self._node, keyword, *keys) if keyword in self.values else ANY

    def _regex(self, keyword: str, pattern: str, read: Callable[[str], _Read]) -> _Read | None:
        self._document.spend(_STEPS_FOR_A_PATTERN + len(pattern))
        try:
            return read(pattern)
        except InvalidInputError:
            why = "it is malformed, too large, or uses look-around, \\b or a back-reference"
            self._leave_out(keyword, why)
            return None

    def _leave_out(self, keyword: str, why: str) -> None:
        self._give_up(self._document.refusal(Place(keyword, self._node.path), why))
