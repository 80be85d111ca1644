"""Reduces any subschema to a union of shapes."""

from collections.abc import Sequence
from functools import reduce
from itertools import takewhile
from typing import Any

from tercet.constraints.schema.complement import InexpressibleError, escapes
from tercet.constraints.schema.document import Document, UnenforceableError
from tercet.constraints.schema.keywords import Keywords
from tercet.constraints.schema.shapes import (
    EVERYTHING,
    NEVER,
    NULL,
    Array,
    Constant,
    Exactly,
    Negation,
    Node,
    Object,
    Place,
    Schema,
    Shape,
    Text,
    are_distinct,
    meet,
    needed_parts,
    shape_of,
)

_DEEPEST_CHAIN = 48
_DEEPEST_NEGATION = 4
_MOST_CASES = 256
_PROBE_DEPTH = 3
_STEPS_FOR_A_SUBSCHEMA = 3
_NOT_OBJECTS = [shape for shape in EVERYTHING if not isinstance(shape, Object)]


class Reader:
    """Reads one document, and remembers what it has read.

    Args:
        strict: Refuse a keyword that cannot be enforced. Otherwise it is left out, which only
            widens the result, and a sentence about it joins `unenforced`.
    """

    def __init__(self, document: Document, *, strict: bool) -> None:
        self.document = document
        self.unenforced: dict[str, None] = {}
        self._strict = strict
        # Whatever is subtracted must be read exactly: widening it would refuse valid values.
        self._exact = self if strict else Reader(document, strict=True)
        self._known: dict[Schema, list[Shape]] = {(): EVERYTHING, NEVER: []}
        self._open: set[Schema] = set()
        self._probed: dict[Schema, list[Shape]] = {}
        self._probes = 0

    def shapes(self, schema: Schema) -> list[Shape]:
        """The values that `schema` accepts. A shape among them may yet prove to be empty."""
        if schema not in self._known:
            if schema in self._open or len(self._open) >= _DEEPEST_CHAIN:
                why = f"it leads back to itself, or through more than {_DEEPEST_CHAIN} subschemas"
                raise self.document.refusal(_place_of(schema), why)
            self._open.add(schema)
            try:
                self._known[schema] = self._reduce(schema)
            finally:
                self._open.remove(schema)
        return self._known[schema]

    def give_up(self, error: UnenforceableError) -> None:
        """Raise `error` if strict, and otherwise note it."""
        if self._strict:
            raise error
        self.unenforced[str(error)] = None

    def _reduce(self, schema: Schema) -> list[Shape]:
        self.document.spend(_STEPS_FOR_A_SUBSCHEMA + len(schema))
        match schema:
            case (Exactly(value),):
                return [shape_of(value)]
            case (Node() as node,):
                return self._read(node)
        parts = (self.shapes((term,)) for term in schema if not isinstance(term, Negation))
        shapes = reduce(self._intersect, parts, EVERYTHING)
        for term in schema:
            if isinstance(term, Negation):
                try:
                    shapes = self._subtract(shapes, term)
                except UnenforceableError as error:
                    self.give_up(error)
        return shapes

    def _read(self, node: Node) -> list[Shape]:
        keywords = Keywords(self.document, node, self.give_up)
        shapes = keywords.shapes()
        for keyword in keywords.values:
            try:
                shapes = self._apply(shapes, node, keyword, keywords.values)
            except UnenforceableError as error:
                self.give_up(error)
        return shapes

    def _apply(
        self, shapes: list[Shape], node: Node, keyword: str, values: dict[str, Any]
    ) -> list[Shape]:
        """Narrow `shapes` by one keyword, if it is one that combines schemas."""
        value, place = values[keyword], Place(keyword, node.path)
        match keyword:
            case "const":
                return self._intersect(shapes, [shape_of(value)])
            case "enum":
                return self._intersect(shapes, [shape_of(option) for option in value])
            case "$ref" | "allOf" | "anyOf":
                combined = self._combine(node, keyword)
                combined = [*combined, NULL] if values.get("nullable") else combined
                # Keys are written in the order in which the schema's text declares them.
                if "properties" in takewhile(keyword.__ne__, values):
                    return self._intersect(shapes, combined)
                return self._intersect(combined, shapes)
            case "oneOf":
                # Pydantic leaves a tag that has a default out of `required`, yet needs it.
                if isinstance(tag := _discriminator(node), str):
                    shapes = self._intersect(shapes, [Object(required=(tag,)), *_NOT_OBJECTS])
                return self._exactly_one(shapes, self._children(node, keyword), place)
            case "not":
                return self._subtract(shapes, Negation(self.document.child(node, keyword), place))
            case "if" if "then" in values or "else" in values:
                test = self.document.child(node, keyword)
                failed = self._subtract(shapes, Negation(test, place))
                passed = self._intersect(shapes, self.shapes(test))
                then, otherwise = (
                    self.shapes(self.document.child(node, key) if key in values else ())
                    for key in ("then", "else")
                )
                return self._intersect(passed, then) + self._intersect(failed, otherwise)
            case "dependencies" | "dependentRequired" | "dependentSchemas":
                for key in value:
                    shapes = self._few(self._depend(shapes, node, keyword, key), place)
        return shapes

    def _combine(self, node: Node, keyword: str) -> list[Shape]:
        if keyword == "$ref":
            return self.shapes(self.document.follow(node))
        parts = [self.shapes(part) for part in self._children(node, keyword)]
        if keyword == "allOf":
            return reduce(self._narrow, parts, EVERYTHING)
        self.document.spend(sum(map(len, parts)) // 8)
        return [shape for part in parts for shape in part]

    def _narrow(self, shapes: list[Shape], part: list[Shape]) -> list[Shape]:
        """Intersect. Each `if` in a list doubles the cases, unless the impossible ones go."""
        cases = self._intersect(shapes, part)
        if len(cases) <= max(len(shapes), len(part)):
            return cases
        return [case for case in cases if not self._is_plainly_empty(case)]

    def _children(self, node: Node, keyword: str) -> list[Schema]:
        return [self.document.child(node, keyword, i) for i in range(len(node.raw[keyword]))]

    def _depend(self, shapes: list[Shape], node: Node, keyword: str, key: str) -> list[Shape]:
        """Either `key` is absent, or what depends on it holds."""
        needs = node.raw[keyword][key]
        if isinstance(needs, list):
            present: list[Shape] = [Object(required=tuple(dict.fromkeys([key, *needs])))]
        else:
            then = self.shapes(self.document.child(node, keyword, key))
            present = self._intersect([Object(required=(key,))], then)
        return self._intersect(shapes, [*present, Object({key: NEVER}), *_NOT_OBJECTS])

    def _exactly_one(self, shapes: list[Shape], options: list[Schema], place: Place) -> list[Shape]:
        branches = [self._intersect(shapes, self.shapes(option)) for option in options]
        every = [shape for branch in branches for shape in branch]
        if self._are_tagged(every):
            return every
        try:
            cases: list[Shape] = []
            for index, branch in enumerate(branches):
                alone = branch
                for other in options[:index] + options[index + 1 :]:
                    alone = self._subtract(alone, Negation(other, place))
                cases += alone
        except UnenforceableError as error:
            self.give_up(error)
            return every
        return cases

    def _are_tagged(self, shapes: list[Shape]) -> bool:
        """Whether no two shapes overlap by their value or one key's, which takes linear time."""
        objects = [shape for shape in shapes if isinstance(shape, Object)]
        if not are_distinct([shape for shape in shapes if not isinstance(shape, Object)]):
            return False
        if len(objects) < 2:
            return True
        for key in objects[0].required:
            if all(key in shape.required for shape in objects):
                tags = [tag for shape in objects for tag in self._probe(shape.value(key))]
                if are_distinct(tags):
                    return True
        return False

    def _subtract(self, shapes: list[Shape], negation: Negation) -> list[Shape]:
        if negation.depth > _DEEPEST_NEGATION:
            raise self.document.refusal(negation.place, "it negates itself over and over")
        removed = self._exact.shapes(negation.schema)
        if constants := {shape for shape in removed if isinstance(shape, Constant)}:
            shapes = [s for s in shapes if not (isinstance(s, Constant) and s in constants)]
        for outside in removed:
            left: list[Shape] = []
            for shape in shapes:
                if self._overlap(shape, outside):
                    left += self._escaping(shape, outside, negation.place)
                else:
                    left.append(shape)
            shapes = self._few(left, negation.place) if len(left) > len(shapes) else left
        return shapes

    def _overlap(self, a: Shape, b: Shape) -> bool:
        return not all(self._is_plainly_empty(shape) for shape in self._intersect([a], [b]))

    def _escaping(self, shape: Shape, outside: Shape, place: Place) -> list[Shape]:
        try:
            ways = list(escapes(shape, outside, place))
        except InexpressibleError:
            why = "its cases overlap in a way that a grammar cannot tell apart"
            raise self.document.refusal(place, why) from None
        return [way for way in self._intersect([shape], ways) if not self._is_plainly_empty(way)]

    def _few(self, shapes: list[Shape], place: Place) -> list[Shape]:
        if sum(not isinstance(shape, Constant) for shape in shapes) > _MOST_CASES:
            raise self.document.refusal(place, f"it makes more than {_MOST_CASES} cases")
        return shapes

    def _is_plainly_empty(self, shape: Shape, depth: int = _PROBE_DEPTH) -> bool:
        return depth > 0 and any(
            all(self._is_plainly_empty(inner, depth - 1) for inner in self._probe(schema))
            for schema in needed_parts(shape)
        )

    def _probe(self, schema: Schema) -> list[Shape]:
        """At least the values of `schema`, even while it is still being read."""
        self.document.spend(1)
        if schema not in self._probed and self._probes < _PROBE_DEPTH:
            self._probes += 1
            try:
                self._probed[schema] = self._exact.shapes(schema)
            except UnenforceableError:
                self._probed[schema] = EVERYTHING
            finally:
                self._probes -= 1
        return self._probed.get(schema, EVERYTHING)

    def _intersect(self, first: list[Shape], second: list[Shape]) -> list[Shape]:
        if first is EVERYTHING:
            return second
        constants = dict.fromkeys(shape for shape in second if isinstance(shape, Constant))
        open_shapes = [shape for shape in second if not isinstance(shape, Constant)]
        shapes: list[Shape] = []
        partners: Sequence[Shape]
        for a in first:
            if isinstance(a, Constant):
                partners = [a] if a in constants else open_shapes
            else:
                partners = [*constants, *(b for b in open_shapes if type(b) is type(a))]
            self.document.spend(1 + len(open_shapes) // 8 + len(constants) // 1024)
            for b in partners:
                self.document.spend(1 + _weight(a) + _weight(b))
                if (shape := meet(a, b)) is not None:
                    shapes.append(shape)
        return shapes


def _discriminator(node: Node) -> object:
    """The key that OpenAPI's `discriminator` names, if there is one."""
    discriminator = node.raw.get("discriminator")
    return discriminator.get("propertyName") if isinstance(discriminator, dict) else None


def _place_of(schema: Schema) -> Place:
    """Who is to blame for a schema that never bottoms out."""
    for term in schema:
        if isinstance(term, Negation):
            return term.place
    return Place("$ref", next((term.path for term in schema if isinstance(term, Node)), "#"))


def _weight(shape: Shape) -> int:
    """Roughly how many steps it takes to intersect `shape` with another."""
    match shape:
        case Object():
            keys = len(shape.properties) + len(shape.required)
            return keys * (1 + 4 * len(shape.patterns)) // 4 + len(shape.others)
        case Array():
            return len(shape.prefix) // 4
        case Text():
            return 2 * (len(shape.patterns) + len(shape.banned)) + len(shape.excluded) // 64
    return 0
