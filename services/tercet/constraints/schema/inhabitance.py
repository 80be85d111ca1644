"""Finds which shapes hold a value at all, so that a grammar has no dead end."""

from tercet.constraints.schema.notation import LONGEST_COUNT, bare_text
from tercet.constraints.schema.numbers import ends
from tercet.constraints.schema.patterns import matches_nothing
from tercet.constraints.schema.reader import Reader
from tercet.constraints.schema.shapes import (
    Array,
    Constant,
    Number,
    Object,
    Schema,
    Shape,
    Text,
    admits,
    needed_parts,
)

_STEPS_FOR_A_REGEX = 10


class Inhabitance:
    """The shapes of a reader that some finite value fits."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._has_value: dict[Schema, bool] = {}
        self._shapes: dict[Schema, list[Shape]] = {}

    def shapes(self, schema: Schema) -> list[Shape]:
        """The shapes of `schema` that are not empty."""
        if schema not in self._shapes:
            self._settle(schema)
            self._shapes[schema] = [s for s in self._reader.shapes(schema) if self.holds(s)]
        return self._shapes[schema]

    def allows_key(self, shape: Object, key: str) -> bool:
        """Whether `key` is a legal name in `shape`."""
        if not shape.names:
            return True
        names = self._reader.shapes(shape.names)
        self._reader.document.spend(len(names))
        return any(admits(name, Constant(str, key)) for name in names)

    def _settle(self, root: Schema) -> None:
        """Start from "nothing has a value" and grow, so a schema that needs itself stays empty."""
        unsettled: list[Schema] = []
        stack = [root]
        while stack:
            if (schema := stack.pop()) not in self._has_value:
                self._has_value[schema] = False
                unsettled.append(schema)
                stack += [part for s in self._reader.shapes(schema) for part in needed_parts(s)]
        unsettled.reverse()
        while True:
            for schema in unsettled:
                self._has_value[schema] = any(map(self.holds, self._reader.shapes(schema)))
            left = [schema for schema in unsettled if not self._has_value[schema]]
            if len(left) == len(unsettled):
                return
            unsettled = left

    def holds(self, shape: Shape) -> bool:
        """Whether `shape` has a value, given what is settled about its parts."""
        parts = needed_parts(shape)
        self._reader.document.spend(1 + len(parts) // 4)
        if not all(self._has_value[part] for part in parts):
            return False
        match shape:
            case Number():
                low, high = ends(shape)
                return low <= high
            case Text():
                if shape.shortest > min(shape.longest, LONGEST_COUNT):
                    return False
                if shape.patterns or shape.banned or shape.excluded:
                    self._reader.document.spend(_STEPS_FOR_A_REGEX)
                    return not matches_nothing(bare_text(shape))
            case Array():
                return shape.fewest <= min(shape.most, LONGEST_COUNT)
            case Object():
                fits = max(shape.fewest, len(shape.required)) <= shape.most
                return fits and all(self.allows_key(shape, key) for key in shape.required)
        return True
