"""The OpenAPI document, made from the same models that check the requests."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from aiohttp import web
from pydantic.json_schema import models_json_schema

from tercet.gateway.http.body import Body
from tercet.gateway.http.respond import Json

_SCHEMAS = "#/components/schemas/"
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["message", "type", "param", "code"],
            "properties": {
                "message": {"type": "string"},
                "type": {"type": "string"},
                "param": {"type": ["string", "null"]},
                "code": {"type": "string"},
            },
        }
    },
}


@dataclass(frozen=True)
class Endpoint:
    """A route. One with a `body` is a POST, whose handler also takes the core and that body.

    Attributes:
        returns: What a success holds, in words.
        public: It needs no API key.
    """

    path: str
    handler: Callable[..., Awaitable[web.StreamResponse]]
    returns: str
    body: type[Body] | None = None
    public: bool = False


def describe_api(endpoints: Sequence[Endpoint]) -> Json:
    _, definitions = models_json_schema(
        [(endpoint.body, "validation") for endpoint in endpoints if endpoint.body],
        ref_template=_SCHEMAS + "{model}",
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tercet", "version": version("tercet")},
        "paths": {
            endpoint.path.replace(":.+", ""): {
                "post" if endpoint.body else "get": _operation(endpoint)
            }
            for endpoint in endpoints
        },
        "components": {
            "schemas": {**definitions["$defs"], "Error": _ERROR},
            "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(endpoint: Endpoint) -> Json:
    success: dict[str, Any] = {"description": endpoint.returns}
    operation: Json = {
        "operationId": endpoint.handler.__name__,
        "summary": inspect.getdoc(endpoint.handler),
        "security": [] if endpoint.public else [{"apiKey": []}],
        "responses": {"200": success, "default": {"description": "An error.", **_content("Error")}},
    }
    if "{model" in endpoint.path:
        operation["parameters"] = [
            {"name": "model", "in": "path", "required": True, "schema": {"type": "string"}}
        ]
    if endpoint.body:
        operation["requestBody"] = {"required": True, **_content(endpoint.body.__name__)}
        success["content"] = {"application/json": {"schema": {"type": "object"}}}
        if "stream" in endpoint.body.model_fields:
            success["content"]["text/event-stream"] = {"schema": {"type": "string"}}
    return operation


def _content(schema: str) -> Json:
    return {"content": {"application/json": {"schema": {"$ref": _SCHEMAS + schema}}}}
