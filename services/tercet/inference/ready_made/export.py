"""What an exporter's config says about its graph."""

from dataclasses import dataclass
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, PositiveInt, ValidationError

from tercet.errors import SetupError
from tercet.model.files import read_json
from tercet.model.layout import GENAI_CONFIG
from tercet.model.source import ModelSource
from tercet.model.validation import first_problem

# genai_config.json does not record where long rope changes frequencies, which no cache survives.
_LONG_ROPE_CONTEXT = 131_072
_SHORT_ROPE_CONTEXTS = {"phi3": 4096, "phimoe": 4096, "phi3small": 8192}
# For models, such as BLOOM, whose positions have no limit and whose configs state none.
_UNSTATED_CONTEXT = 2048

_USUAL_NAMES = {
    "input_ids": "input_ids",
    "attention_mask": "attention_mask",
    "position_ids": "position_ids",
    "logits": "logits",
    "past_key_names": "past_key_values.%d.key",
    "past_value_names": "past_key_values.%d.value",
    "present_key_names": "present.%d.key",
    "present_value_names": "present.%d.value",
}


@dataclass(frozen=True)
class Export:
    """`names` gives the graph's name for each role; in those of the cache, %d is the layer."""

    architecture: str
    context_tokens: int
    head_size: int | None
    weight_bytes: int
    names: dict[str, str]


class _GenaiDecoder(BaseModel):
    head_size: PositiveInt
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}


class _GenaiModel(BaseModel):
    type: str
    context_length: PositiveInt
    decoder: _GenaiDecoder


class _Config(BaseModel):
    model_type: str
    context: PositiveInt = Field(
        _UNSTATED_CONTEXT,
        validation_alias=AliasChoices("max_position_embeddings", "n_positions", "max_seq_len"),
    )
    original_max_position_embeddings: PositiveInt | None = None
    rope: dict[str, Any] | None = Field(
        None, validation_alias=AliasChoices("rope_scaling", "rope_parameters")
    )
    head_dim: PositiveInt | None = None


def read_export(source: ModelSource) -> Export:
    """Read genai_config.json if there is one, and otherwise config.json."""
    (graph,) = source.weight_files
    weight_bytes = sum(
        file.stat().st_size for file in graph.parent.iterdir() if file.name.startswith(graph.name)
    )
    try:
        if genai := source.settings(GENAI_CONFIG):
            return _from_genai(_GenaiModel.model_validate(genai.get("model")), weight_bytes)
        config = _Config.model_validate(read_json(source.path / "config.json"))
    except ValidationError as error:
        raise SetupError(f"{source.name} has a bad config: {first_problem(error)}.") from error
    context = config.context
    if "long_factor" in (config.rope or {}):
        context = config.original_max_position_embeddings or _SHORT_ROPE_CONTEXTS["phi3"]
    return Export(config.model_type, context, config.head_dim, weight_bytes, _USUAL_NAMES)


def _from_genai(model: _GenaiModel, weight_bytes: int) -> Export:
    context, decoder = model.context_length, model.decoder
    if context >= _LONG_ROPE_CONTEXT:
        context = _SHORT_ROPE_CONTEXTS.get(model.type, context)
    names = _USUAL_NAMES | decoder.inputs | decoder.outputs
    return Export(model.type, context, decoder.head_size, weight_bytes, names)
