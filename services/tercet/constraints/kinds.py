"""The ways in which a caller can give the language of an output."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tercet.errors import InvalidInputError

if TYPE_CHECKING:
    from tercet.v1 import common_pb2


@dataclass(frozen=True)
class JsonSchema:
    """JSON that is valid under the schema in `text`."""

    text: str


@dataclass(frozen=True)
class Regex:
    """Text that `text` matches as a whole."""

    text: str


@dataclass(frozen=True)
class Choices:
    """Exactly one of `values`."""

    values: tuple[str, ...]


@dataclass(frozen=True)
class Lark:
    """A grammar in llguidance's Lark dialect."""

    text: str


@dataclass(frozen=True)
class Gbnf:
    """A grammar in llama.cpp's GBNF."""

    text: str


Constraint = JsonSchema | Regex | Choices | Lark | Gbnf

JSON_OBJECT = JsonSchema('{"type": "object"}')


def constraint_from_proto(message: "common_pb2.Constraint") -> Constraint | None:
    """Return the constraint in `message`, or None if it is unset."""
    match message.WhichOneof("kind"):
        case "schema_json":
            return JsonSchema(message.schema_json)
        case "json_object":
            if not message.json_object:
                raise InvalidInputError("json_object must be true when set.", field="json_object")
            return JSON_OBJECT
        case "regex":
            return Regex(message.regex)
        case "choices":
            return Choices(tuple(message.choices.values))
        case "lark":
            return Lark(message.lark)
        case "gbnf":
            return Gbnf(message.gbnf)
    return None
