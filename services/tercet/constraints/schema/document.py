"""A schema as it was written: its subschemas, its references and the work spent on it."""

import time
from typing import Any

from referencing import Registry
from referencing.jsonschema import DRAFT4

from tercet.constraints.schema.references import BAD_REFERENCE, draft_of
from tercet.constraints.schema.shapes import ANY, NEVER, Node, Place, Schema
from tercet.errors import InvalidInputError, check_limit
from tercet.json_text import load_json

MAX_SCHEMA_CHARACTERS = 500_000
MAX_REWRITING_STEPS = 150_000
MAX_REWRITING_MILLISECONDS = 800
"""Of CPU time. It stops what steps cannot foresee, such as patterns that are slow to compile."""

_STEPS_WORTH_TIMING = 8
_LONGEST_PATH = 200


class UnenforceableError(InvalidInputError):
    """A keyword is malformed, or no grammar can enforce it where it stands."""

    def __init__(self, place: Place, why: str, title: str, field: str) -> None:
        path = place.path if len(place.path) <= _LONGEST_PATH else f"…{place.path[-_LONGEST_PATH:]}"
        super().__init__(
            f'In {title}, "{place.keyword}" at {path} cannot be enforced: {why}.',
            reason="UNENFORCEABLE_SCHEMA",
            field=field,
            keyword=place.keyword,
        )


def check_time(started: float, limit_milliseconds: int, title: str, field: str) -> None:
    """Refuse to go on if this thread has worked too long since its clock read `started`."""
    spent = int((time.thread_time() - started) * 1000)
    what = f"milliseconds to rewrite {title} as a grammar"
    check_limit(what, spent, limit_milliseconds, field=field)


class Document:
    """One schema. References resolve inside it and are never fetched.

    Args:
        text: The schema as JSON.
        field: The request field that holds it.
        title: What errors call it.
    """

    def __init__(self, text: str, field: str, title: str) -> None:
        check_limit(f"characters in {title}", len(text), MAX_SCHEMA_CHARACTERS, field=field)
        try:
            raw = load_json(text, field=title)
        except InvalidInputError as error:
            error.field = field
            raise
        if not isinstance(raw, dict | bool):
            raise InvalidInputError(
                f"There is a fault in {title}: it must be a JSON Schema: an object, true or false.",
                reason="INVALID_SCHEMA",
                field=field,
            )
        self.text = text
        self.field = field
        self.title = title
        self._steps = 0
        self._started = time.thread_time()
        self._nodes: dict[int, Node] = {}
        self._draft = draft_of(raw)
        self._id_key = "id" if self._draft is DRAFT4 else "$id"
        root = self._draft.create_resource(raw)
        own_id = raw.get(self._id_key) if isinstance(raw, dict) else None
        base = own_id.partition("#")[0] if isinstance(own_id, str) else ""
        self.root = self._intern(raw, Registry().with_resource(base, root).resolver(base), "#")

    def spend(self, steps: int) -> None:
        """Count work, and refuse the schema once it has taken too much."""
        self._steps += steps
        what = f"steps to rewrite {self.title} as a grammar"
        check_limit(what, self._steps, MAX_REWRITING_STEPS, field=self.field)
        if steps >= _STEPS_WORTH_TIMING:
            check_time(self._started, MAX_REWRITING_MILLISECONDS, self.title, self.field)

    def child(self, node: Node, *keys: str | int) -> Schema:
        """The subschema that `keys` lead to from `node`."""
        raw: Any = node.raw
        for key in keys:
            raw = raw[key]
        resolver = node.resolver
        if isinstance(raw, dict) and isinstance(raw.get(self._id_key), str):
            try:
                resolver = resolver.in_subresource(self._draft.create_resource(raw))
            except ValueError:
                raise self.refusal(Place(self._id_key, node.path), "it is not a URI") from None
        return self._intern(raw, resolver, "/".join([node.path, *map(str, keys)]))

    def follow(self, node: Node) -> Schema:
        """The subschema that the `$ref` of `node` points to."""
        reference = node.raw["$ref"]
        # Finding an anchor or an id walks the whole schema.
        self.spend(1 if reference.startswith("#/") else 200)
        try:
            found = node.resolver.lookup(reference)
        except BAD_REFERENCE:
            found = None
        if found is None or not isinstance(found.contents, dict | bool):
            raise self.refusal(Place("$ref", node.path), "it points to no part of this schema")
        return self._intern(found.contents, found.resolver, reference)

    def refusal(self, place: Place, why: str) -> UnenforceableError:
        """The error for a keyword of this schema."""
        return UnenforceableError(place, why, self.title, self.field)

    def _intern(self, raw: dict[str, Any] | bool, resolver: Any, path: str) -> Schema:
        if raw is False:
            return NEVER
        if raw is True or not raw:
            return ANY
        if id(raw) not in self._nodes:
            self._nodes[id(raw)] = Node(raw, resolver, path)
        return (self._nodes[id(raw)],)
