"""The sampling settings and stop strings that come with a model."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from tercet.errors import SetupError
from tercet.model.gguf import read_gguf
from tercet.model.layout import GENAI_CONFIG
from tercet.model.source import ModelSource
from tercet.model.validation import first_problem

# Settings that Tercet has no counterpart for, each with the value at which it does nothing.
_UNSUPPORTED_SAMPLERS = {
    "typical_p": 1,
    "tfs_z": 1,
    "mirostat": 0,
    "xtc_probability": 0,
    "num_beams": 1,
    "no_repeat_ngram_size": 0,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "bad_words_ids": [],
    "suppress_tokens": [],
}
# Tercet takes these limits from its flags and from each request, and penalises the whole context.
_SERVER_SETTINGS = ("num_ctx", "num_predict", "max_new_tokens", "repeat_last_n", "penalty_last_n")

Strings = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class GenerationDefaults(BaseModel, frozen=True, allow_inf_nan=False):
    """What an unset request field means. None is a setting that the model says nothing about."""

    temperature: float | None = Field(
        None, ge=0, validation_alias=AliasChoices("temperature", "temp")
    )
    top_k: int | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(
        None,
        gt=0,
        validation_alias=AliasChoices("repetition_penalty", "repeat_penalty", "penalty_repeat"),
    )
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    stop_strings: Strings = Field((), validation_alias=AliasChoices("stop_strings", "stop"))
    # The model's other settings, which are not applied. The operator is told.
    unused: tuple[str, ...] = ()

    def sampling(self) -> dict[str, Any]:
        """The settings that the model gives, under the names of the Sampling message."""
        return self.model_dump(exclude_none=True, exclude={"stop_strings", "unused"})


def load_generation_defaults(source: ModelSource) -> GenerationDefaults:
    """Read generation_config.json or a GGUF's sampling keys. Ollama's parameters override them."""
    # Whoever wrote a Modelfile chose these, where a checkpoint's are often left over from training.
    if refused := _unsupported_samplers(source.parameters):
        raise SetupError(
            f"{source.name} sets the parameter {refused[0]}, which Tercet does not support. "
            "Serving the model without it would change its answers.",
            reason="UNSUPPORTED_PARAMETER",
        )
    settings = {**_read_settings(source), **source.parameters}
    settings = {key: value for key, value in settings.items() if value is not None}
    for name in ("top_k", "seed"):  # A negative value switches these off.
        if isinstance(settings.get(name), int) and settings[name] < 0:
            del settings[name]
    unused = [*_unsupported_samplers(settings), *(n for n in _SERVER_SETTINGS if n in settings)]
    try:
        return GenerationDefaults.model_validate(settings | {"unused": unused})
    except ValidationError as error:
        raise SetupError(f"{source.name} has a bad default: {first_problem(error)}.") from error


def _read_settings(source: ModelSource) -> dict[str, Any]:
    if source.kind == "gguf":
        metadata, prefix = read_gguf(source.path).metadata, "general.sampling."
        keys = [key for key in metadata if key.startswith(prefix)]
        return {key.removeprefix(prefix): _undo_float32(metadata[key]) for key in keys}
    if settings := source.settings("generation_config.json"):
        return settings | {"temperature": 0} if settings.get("do_sample") is False else settings
    # genai's builder writes a whole search block, with `do_sample` false, for every model.
    match source.settings(GENAI_CONFIG):
        case {"search": {"do_sample": True} as search}:
            return dict(search)
    return {}


def _undo_float32(value: object) -> object:
    return round(value, 6) if isinstance(value, float) else value


def _unsupported_samplers(settings: Mapping[str, Any]) -> list[str]:
    return [name for name, off in _UNSUPPORTED_SAMPLERS.items() if settings.get(name, off) != off]
