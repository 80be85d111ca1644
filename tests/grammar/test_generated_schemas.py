"""Schemas as Pydantic, Zod and MCP servers write them, as answers and as tools."""

import itertools
import json
import random
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, RootModel

from tercet.constraints.kinds import JsonSchema
from tercet.errors import InvalidInputError
from tercet.parser.grammar import GrammarRequest, Mode, Tool, build_grammar
from tercet.parser.registry import registry
from tests.grammar.helpers import tiny_writer

MARKERS = ("<tool_call>", "</tool_call>", "</arg_value>", "<|tool_call>", '<|"|>')


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(9, gt=0, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    tricks: list[str] = []


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]


class Owner(BaseModel):
    model_config = ConfigDict(extra="forbid")
    pet: Pet
    colours: set[Colour]
    scores: dict[Colour, float]
    place: tuple[float, str]
    friend: "Owner | None" = None


class Order(BaseModel):
    id: UUID
    day: date
    at: datetime
    clock: time
    takes: timedelta
    link: HttpUrl
    host: IPv4Address
    file: Path
    extra: dict[str, Any]
    price: Decimal


Labels = RootModel[dict[Annotated[str, Field(pattern="^[a-z]+$")], int]]


def zod(**properties):
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


SAFE = 2**53 - 1
EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]"
    r"@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
)
OWNER = Owner(pet=Dog(), colours={"red"}, scores={"blue": 0.5}, place=(1.5, "x"))
ORDER = Order(
    id=UUID(int=7),
    day="2024-02-29",
    at="2024-02-29T10:00:00Z",
    clock="10:00:00Z",
    takes=90,
    link="https://example.com/a?b=c",
    host="10.0.0.1",
    file="a/b.txt",
    extra={"a": [None]},
    price="-1.5",
)
MODELS = [OWNER, ORDER, Labels({"ab": 1})]
CASES = {type(m).__name__[:9]: (m.model_json_schema(), m.model_dump(mode="json")) for m in MODELS}
CASES |= {
    "zod email": (
        zod(to={"type": "string", "format": "email", "pattern": EMAIL}),
        {"to": "a.b@example.com"},
    ),
    "zod numbers": (
        zod(
            count={"type": "integer", "minimum": -SAFE, "maximum": SAFE},
            rate={"type": "number", "exclusiveMinimum": 0, "maximum": 1.7976931348623157e308},
        ),
        {"count": 12, "rate": 0.25},
    ),
    "zod optional": (
        zod(
            name={"anyOf": [{"anyOf": [{"not": {}}, {"type": "string"}]}, {"type": "null"}]},
            alias={"$ref": "#/properties/name"},
            tags={
                "type": "object",
                "propertyNames": {"type": "string"},
                "additionalProperties": {},
            },
            pair={"type": "array", "minItems": 2, "maxItems": 2, "items": [{"const": 1}, {}]},
        ),
        {"name": None, "alias": "x", "tags": {"a": 1}, "pair": [1, "b"]},
    ),
    "zod escapes": (
        zod(
            url={"type": "string", "pattern": r"^https\:\/\/[^]*"},
            slug={"type": "string", "pattern": r"^[\w-.]+\_\u00e9{x}$"},
            tag={"type": "string", "pattern": r"^\<[a-z[]+\>$"},
        ),
        {"url": "https://a", "slug": "a-b._é{x}", "tag": "<a[>"},
    ),
    "zod sets": (
        zod(
            name={"type": "string", "pattern": r"^[\p{L}\s-_]+$"},
            code={"type": "string", "pattern": r"^[a-z--]+[+--]$"},
        ),
        {"name": "é -_", "code": "a-b,"},
    ),
    "ids as fragments": (
        zod(name={"$id": "#/properties/name", "$ref": "#/definitions/word"}, alias={"$ref": "#w"})
        | {"definitions": {"word": {"$id": "#w", "type": "string"}}},
        {"name": "a", "alias": "b"},
    ),
    "mcp": (
        zod(
            page={"type": "number", "minimum": 1, "default": 1},
            size={"type": ["integer", "null"], "format": "uint32", "minimum": 0.0},
            state={"type": "string", "enum": ["open", "closed"], "nullable": True},
            files={"type": "array", "items": {"type": "object"}},
            body=True,
        ),
        {"page": 2, "size": None, "state": "open", "files": [{"a": 1}], "body": "x"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_answer_may_be_a_real_instance(name):
    schema, instance = CASES[name]
    text = json.dumps(instance, ensure_ascii=False)
    assert tiny_writer().accepts(JsonSchema(json.dumps(schema)), text)


@pytest.mark.parametrize("format", ["hermes", "gemma4", "glm47"])
@pytest.mark.parametrize("name", CASES)
def test_strict_tool_can_be_called(name, format):
    writer = tiny_writer(*MARKERS)
    request = GrammarRequest((Tool("f", json.dumps(CASES[name][0]), strict=True),), Mode.REQUIRED)
    grammar = build_grammar(request, registry.find(format).definition, writer.vocabulary)
    assert not writer.compiler.compile(grammar.constraint).finished
    writer.sample(grammar.constraint, random.Random(0), limit=200)  # It raises at a dead end.


def test_pydantic_reads_every_answer_to_a_tagged_union():
    writer, model = tiny_writer(), RootModel[Pet]
    constraint = JsonSchema(json.dumps(model.model_json_schema()))
    assert not writer.accepts(constraint, '{"lives": 3}')
    samples = [writer.sample(constraint, random.Random(seed)) for seed in range(10)]
    pets = [model.model_validate_json(writer.text(ids)).root for ids in samples if ids]
    assert {pet.kind for pet in pets} == {"cat", "dog"}


@pytest.mark.parametrize(
    "pattern",
    [
        r"^(?!\.)(?!.*\.\.)[a.]+$",
        r"^(?=.*a)(?=.*1).{3,}$",
        r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$",
        r"^(?!a|1$)[a1.]*$",
        r"^(?=a|1)(?!(a|1){2})[a1.]+$",
        r"^[a\&&1]+$",
        r"^[a-z\--.]+$",
        r"^[^a-z\--]+$",
        r"(?i)^A+$",
        r"(?i)A1|^\.",
        r"\Aa1?\Z",
    ],
)
def test_pattern_means_what_it_does_to_a_backtracking_engine(pattern):
    constraint = JsonSchema(json.dumps({"type": "string", "pattern": pattern}))
    texts = ["".join(each) for size in range(4) for each in itertools.product("a1.-&", repeat=size)]
    allowed = [text for text in texts if tiny_writer().accepts(constraint, json.dumps(text))]
    assert allowed == [text for text in texts if re.search(pattern, text)]


@pytest.mark.parametrize(
    "pattern", [r"^(?!\s*$).+", "^(?!a)b|c", "^(?!a)?b", "^a(?!b)", "^(?!(?=a))", "^(?!a"]
)
def test_look_ahead_that_cannot_be_enforced_exactly_is_refused(pattern):
    with pytest.raises(InvalidInputError, match='"pattern" at # cannot be enforced'):
        tiny_writer().compiler.compile(JsonSchema(json.dumps({"pattern": pattern})))
