"""What a tool's schema says of the type of each value in its arguments."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from referencing import Registry

from tercet.constraints.schema.references import BAD_REFERENCE, draft_of
from tercet.parser.description import JSON_TYPES
from tercet.parser.events import Schema
from tercet.parser.reading.bare_values import JSON_TYPE_OF

Types = frozenset[str]

_ANY_TYPE = frozenset(JSON_TYPES)
_NOTHING: tuple[object, ...] = (False, {"not": {}})
_UNIONS = ("anyOf", "oneOf")
_DEEPEST_CHAIN = 48
# Loose names that tool definitions use in practice.
_TYPE_SYNONYMS = {kind.__name__: name for kind, name in JSON_TYPE_OF.items()} | {"tuple": "array"}
_IMPLIED_TYPES = {"properties": "object", "items": "array", "prefixItems": "array"}
_FORBIDS_EMPTY = {"minItems": "array", "minProperties": "object", "required": "object"}


class _Document:
    """One tool's whole schema. References resolve inside it and are never fetched."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._types: dict[tuple[int, bool], Types] = {}

    def parts(self, schema: Schema) -> list[Any]:
        """The subschemas that all apply to the same value."""
        parts = list(_as_list(schema.get("allOf")))
        if isinstance(reference := schema.get("$ref"), str):
            with suppress(*BAD_REFERENCE):
                parts.append(self._registry.resolver().lookup(reference).contents)
        return parts

    def types(self, schema: Any, depth: int = 0, *, empty: bool = False) -> Types:
        """At least the types that a subschema allows. `empty` drops those that need members."""
        if schema in _NOTHING:
            return Types()
        if not isinstance(schema, dict) or depth > _DEEPEST_CHAIN:
            return _ANY_TYPE
        if (known := (id(schema), empty)) not in self._types:
            self._types[known] = Types()  # A reference back to it adds nothing.
            types_of = partial(self.types, depth=depth + 1, empty=empty)
            types = _own_types(schema).intersection(*map(types_of, self.parts(schema)))
            if empty:
                types -= {kind for key, kind in _FORBIDS_EMPTY.items() if schema.get(key)}
            for options in filter(None, (_as_list(schema.get(key)) for key in _UNIONS)):
                types &= Types().union(*map(types_of, options))
            self._types[known] = types | {"null"} if schema.get("nullable") is True else types
        return self._types[known]

    @cached_property
    def _registry(self) -> Registry[Any]:
        resource = draft_of(self._root).create_resource(self._root)
        registry: Registry[Any] = Registry().with_resource("", resource)
        with suppress(*BAD_REFERENCE):
            return registry.crawl()  # Otherwise each anchor would be sought afresh.
        return registry


class ValueSchema:
    """The schemas that may describe one value.

    It errs towards allowing a type: the grammar and the tool are the ones that validate.
    """

    def __init__(self, document: _Document, schemas: list[Any]) -> None:
        self._document = document
        self._schemas = schemas
        self._children: dict[str | int, ValueSchema] = {}
        self._branches: list[Schema] = []
        waiting, seen = list(schemas), set()
        while waiting:
            schema = waiting.pop()
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                self._branches.append(schema)
                waiting += document.parts(schema) + _cases(schema)
        stated = [types for types in map(document.types, schemas) if types != _ANY_TYPE]
        implied = Types(kind for keyword, kind in _IMPLIED_TYPES.items() if self._gather(keyword))
        self.types = Types().union(*stated) or implied or _ANY_TYPE
        self.listed_strings = {
            value
            for schema in self._branches
            for value in _listed_values(schema)
            if isinstance(value, str)
        }

    @classmethod
    def of_arguments(cls, schema: Schema) -> "ValueSchema":
        """The schema of a tool's whole arguments object."""
        return cls(_Document(schema), [schema])

    def declares(self, key: str) -> bool:
        """Whether the schema names a member with this key."""
        return key in self._declared

    def child(self, key: str) -> "ValueSchema":
        """The schema of the member with this key."""
        if key not in self._declared:
            return self._undeclared
        if key not in self._children:
            self._children[key] = ValueSchema(self._document, self._declared[key])
        return self._children[key]

    def item(self, index: int) -> "ValueSchema":
        """The schema of the item at this place in a list."""
        index = min(index, self._named_items)
        if index not in self._children:
            schemas = [first[index] if index < len(first) else rest for first, rest in self._lists]
            self._children[index] = ValueSchema(self._document, schemas)
        return self._children[index]

    @cached_property
    def empty_container(self) -> str | None:
        """The JSON for a list or object with no members, if the schema speaks of one."""
        if self.types == _ANY_TYPE:
            return None
        allowed = Types().union(*(self._document.types(s, empty=True) for s in self._schemas))
        # With no string to fall back on, it is what the model meant even if it is too short.
        types = self.types & allowed or self.types
        return "[]" if "array" in types else "{}" if "object" in types else None

    @cached_property
    def _named_items(self) -> int:
        return max((len(first) for first, _ in self._lists), default=0)

    @cached_property
    def _lists(self) -> list[tuple[list[Any], Any]]:
        """For each branch that describes a list, the schemas of its first items and of the rest."""
        return [
            (each["items"], each.get("additionalItems"))
            if isinstance(each.get("items"), list)
            else (_as_list(each.get("prefixItems")), each.get("items"))
            for each in self._branches
            if "items" in each or "prefixItems" in each
        ]

    @cached_property
    def _declared(self) -> dict[str, list[Any]]:
        declared = defaultdict(list)
        for key, schema in self._members("properties"):
            declared[key].append(schema)
        return declared

    @cached_property
    def _undeclared(self) -> "ValueSchema":
        # A caller's regular expression is never run here, so any of them may apply.
        patterned = [schema for _, schema in self._members("patternProperties")]
        return ValueSchema(self._document, patterned + self._gather("additionalProperties"))

    def _gather(self, keyword: str) -> list[Any]:
        return [each for schema in self._branches for each in _as_list(schema.get(keyword))]

    def _members(self, keyword: str) -> list[tuple[str, Any]]:
        maps = [each for each in self._gather(keyword) if isinstance(each, dict)]
        return [member for each in maps for member in each.items()]


def _own_types(schema: Schema) -> Types:
    """The types that a schema states itself, leaving its subschemas aside."""
    written = [name.lower() for name in _as_list(schema.get("type")) if isinstance(name, str)]
    declared = _ANY_TYPE.intersection(_TYPE_SYNONYMS.get(name, name) for name in written)
    listed = Types(JSON_TYPE_OF[type(value)] for value in _listed_values(schema))
    declared, listed = _with_integers(declared), _with_integers(listed)
    return listed & declared or listed or declared or _ANY_TYPE


def _with_integers(types: Types) -> Types:
    return types | {"integer"} if "number" in types else types


def _cases(schema: Schema) -> list[Any]:
    """The subschemas that apply to the same value only at times."""
    cases = [each for key in (*_UNIONS, "then", "else") for each in _as_list(schema.get(key))]
    for keyword in ("dependentSchemas", "dependencies"):
        if isinstance(by_key := schema.get(keyword), dict):
            cases += by_key.values()
    return cases


def _listed_values(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else _as_list(schema.get("enum"))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
