"""Python functions and types as JSON Schema."""

import inspect
import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from tercet.v1.common_pb2 import Tool

# A function, a Tool, or OpenAI's description of one, with or without its "function" wrapper.
ToolLike = Callable[..., Any] | Tool | Mapping[str, Any]


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@lru_cache(maxsize=256)
def adapter(type_or_function: Any) -> TypeAdapter[Any]:
    """Validates a type's values, or validates a function's arguments and then calls it."""
    return TypeAdapter(type_or_function)


class _WithoutFieldTitles(GenerateJsonSchema):
    """A title only repeats its field's name, and the model would read it in every prompt."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


@lru_cache(maxsize=256)
def schema_json(type_or_function: Any) -> str:
    schema = adapter(type_or_function).json_schema(schema_generator=_WithoutFieldTitles)
    # Pydantic drops unknown keys, so a model that may write them only wastes tokens.
    for definition in (schema, *schema.get("$defs", {}).values()):
        if "properties" in definition:
            definition.setdefault("additionalProperties", False)
    return to_json(schema)


def to_tool(tool: ToolLike) -> Tool:
    if isinstance(tool, Tool):
        return tool
    if isinstance(tool, Mapping):
        fields = dict(tool.get("function", tool))
        fields.pop("type", None)
        if (parameters := fields.pop("parameters", None)) is not None:
            fields["parameters_json"] = to_json(parameters)
        return Tool(**fields)
    return Tool(
        name=tool.__name__, description=inspect.getdoc(tool), parameters_json=schema_json(tool)
    )
