"""Picks a model's files out of a listing, the same way for a folder and a hub repository."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tercet.errors import NotFoundError, SetupError
from tercet.model.files import PICKLE_REMEDY, read_json
from tercet.model.source import SourceKind

SHARD_INDEX = "model.safetensors.index.json"
GENAI_CONFIG = "genai_config.json"

_SETTINGS = (
    "config.json",
    "generation_config.json",
    GENAI_CONFIG,
    SHARD_INDEX,
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
)
_OLDER_TOKENIZER = ("tokenizer.model", "vocab.json", "merges.txt", "added_tokens.json")
_USUAL_GRAPHS = ("model.onnx", "decoder_model_merged.onnx")
_GGUF_PART = re.compile(r"(?P<stem>.*)-\d{5}-of-(?P<count>\d{5})(?P<suffix>\.gguf)", re.IGNORECASE)


class Layout(NamedTuple):
    """A kind of model, and the file that leads to all its weights, if there is one."""

    kind: SourceKind
    entry: str | None


def find_layout(where: str, names: Collection[str]) -> Layout:
    """Choose among the models in one listing. Safetensors come first: they lose nothing."""
    if GENAI_CONFIG in names:
        return Layout("onnx", GENAI_CONFIG)
    for name in ("model.safetensors", SHARD_INDEX):
        if name in names:
            return Layout("checkpoint", name)
    if models := gguf_models(names):
        return Layout("gguf", _only(where, models))
    if graphs := [name for name in names if name.endswith(".onnx")]:
        usual = [name for name in graphs if PurePosixPath(name).name in _USUAL_GRAPHS]
        return Layout("onnx", _only(where, usual or graphs))
    return Layout("checkpoint", None)


def gguf_models(names: Collection[str]) -> list[str]:
    """The first part of each GGUF model in a listing, leaving out image projectors."""
    files = [name for name in names if name.lower().endswith(".gguf")]
    return sorted({gguf_parts(name)[0] for name in files if "mmproj" not in name.lower()})


def gguf_parts(name: str) -> list[str]:
    """The names of all the parts of a split GGUF file, given any one of them."""
    match = _GGUF_PART.fullmatch(name)
    if not match or not int(match["count"]):
        return [name]
    stem, count, suffix = match.groups()
    return [f"{stem}-{part:05}-of-{count}{suffix}" for part in range(1, int(count) + 1)]


def settings_files(names: Collection[str]) -> list[str]:
    """The small files that describe a model: config, tokenizer and templates."""
    patterns = _SETTINGS if "tokenizer.json" in names else _SETTINGS + _OLDER_TOKENIZER
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def weight_names(folder: Path, entry: str) -> list[str]:
    """Follow an entry to the weights. Only an index or a config needs to be in `folder` yet."""
    if entry not in (SHARD_INDEX, GENAI_CONFIG):
        return gguf_parts(entry)
    match read_json(folder / entry):
        case {"weight_map": dict(shards)} if shards:
            names = sorted({str(shard) for shard in shards.values()})
        case {"model": {"decoder": {"filename": str(graph)}}}:
            names = [graph]
        case _:
            raise SetupError(f"{folder / entry} names no weight files.")
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise SetupError(f"{folder / entry} names a file outside its folder: {name}.")
    return names


def no_weights_error(where: str, names: Collection[str]) -> SetupError | NotFoundError:
    """Say what a listing has in place of weights that can be served."""
    if "adapter_config.json" in names:
        return SetupError(f"{where} is an adapter, not a model. Merge it into its base model.")
    if pickles := [name for name in names if name.endswith((".bin", ".pt", ".pth", ".ckpt"))]:
        return SetupError(f"{where} has only pickled weights ({min(pickles)}). {PICKLE_REMEDY}")
    return NotFoundError(
        f"{where} has no weights: no model.safetensors, {SHARD_INDEX}, GGUF file or ONNX graph.",
        reason="MODEL_FILE_MISSING",
    )


def _only(where: str, choices: list[str]) -> str:
    if len(choices) > 1:
        listed = ", ".join(sorted(choices))
        raise SetupError(f"{where} holds several models. Name one, as {where}/FILE: {listed}.")
    return choices[0]
