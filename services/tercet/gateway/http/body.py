"""Reads a request's JSON body into a typed model, or says which field is wrong."""

import asyncio
import json
from functools import cache
from typing import Annotated, Any, Self, TypeVar

from aiohttp import web
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from tercet.errors import InvalidInputError, check_limit
from tercet.gateway import limits
from tercet.gateway.http.respond import HttpError, Json
from tercet.gateway.http.unsupported import refuse_unsupported
from tercet.json_text import load_json

Count = Annotated[int, Field(ge=0, lt=2**31)]
TokenIds = Annotated[list[Count], Field(fail_fast=True)]


def at_most(limit: int, what: str, field: str) -> BeforeValidator:
    """Refuse a long list before the time goes into checking its items."""

    def check(items: object) -> object:
        if isinstance(items, list | dict):
            check_limit(what, len(items), limit, field=field)
        return items

    return BeforeValidator(check)


def as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def without_nulls(data: Json) -> Json:
    check_limit("fields in one object", len(data), limits.MAX_FIELDS)
    return {key: value for key, value in data.items() if value is not None}


def _describe(schema: Json, part: type["Part"]) -> None:
    part.describe(schema)


class Part(BaseModel):
    """An object inside a request. Null means the same as leaving a field out."""

    model_config = ConfigDict(allow_inf_nan=False, json_schema_extra=_describe)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: object) -> object:
        return without_nulls(data) if isinstance(data, dict) else data

    @classmethod
    def spellings(cls) -> list[list[str]]:
        """The names that each field goes by, the usual one first."""
        aliases = {name: field.validation_alias for name, field in cls.model_fields.items()}
        return [
            list(map(str, alias.choices if isinstance(alias, AliasChoices) else [alias or name]))
            for name, alias in aliases.items()
        ]

    @classmethod
    def describe(cls, schema: Json) -> None:
        """Complete the JSON Schema for the OpenAPI document: pydantic lists one name a field."""
        properties = schema["properties"]
        for usual, *others in cls.spellings():
            for other in others:
                properties[other] = {**properties[usual], "description": f"The same as `{usual}`."}


class Body(Part):
    """A whole request. Unknown fields are ignored unless they would change the result."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _refuse_unsupported(self) -> Self:
        if self.model_extra:
            refuse_unsupported(self.model_extra, self.known_names())
        return self

    @classmethod
    @cache
    def known_names(cls) -> frozenset[str]:
        return frozenset(name for names in cls.spellings() for name in names)


BodyT = TypeVar("BodyT", bound=Body)


async def read_body(request: web.Request, kind: type[BodyT]) -> BodyT:
    data = load_json(await _read_bytes(request), field="body")
    if not isinstance(data, dict):
        raise InvalidInputError("The body must be a JSON object.")
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise _explain(error, data) from None


def to_json_text(value: object) -> str:
    """Write part of a request back as text, with its key order and digits."""
    return json.dumps(value, ensure_ascii=False)


async def _read_bytes(request: web.Request) -> bytes:
    size, limit = request.content_length or 0, request.client_max_size
    try:
        if size <= limit:
            async with asyncio.timeout(limits.MAX_BODY_SECONDS):
                return await request.read()
    except web.HTTPRequestEntityTooLarge:
        size = request.content.total_bytes
    except web.RequestPayloadError:
        raise InvalidInputError("The body is not in the encoding that its headers name.") from None
    except TimeoutError:
        raise HttpError(
            408, f"The body did not arrive within {limits.MAX_BODY_SECONDS} s."
        ) from None
    message = f"Too many bytes in the body: {size:,}, and the limit is {limit:,}."
    raise HttpError(413, message, reason="LIMIT_EXCEEDED")


def _explain(error: ValidationError, data: Json) -> InvalidInputError:
    # A union fails once for each branch, and the branch that got furthest is the one meant.
    problems = error.errors(include_url=False, include_input=False)
    located = [(_locate(problem["loc"], data, problem["type"]), problem) for problem in problems]
    path, problem = max(located, key=lambda pair: len(pair[0]))
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]
    if problem["type"] == "missing":
        return InvalidInputError(f"`{field}` is required.", reason="MISSING_PARAMETER", field=field)
    detail = "Input should be an object" if problem["type"] == "model_type" else problem["msg"]
    return InvalidInputError(f"`{field}` is not valid. {detail}.", field=field)


def _locate(location: tuple[int | str, ...], data: Any, problem: str) -> list[int | str]:
    """The steps of a location that are in the request, without pydantic's names for branches."""
    path: list[int | str] = []
    for step in location:
        if step in data if isinstance(data, dict) else isinstance(data, list) and type(step) is int:
            path.append(step)
            data = data[step]
    return [*path, location[-1]] if problem == "missing" and path[-1:] != [location[-1]] else path
