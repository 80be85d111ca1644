"""Reads the tokenizer of a model folder in the Hugging Face layout."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any

from tercet.errors import NotFoundError
from tercet.model.files import read_json, read_template_file
from tercet.model.source import ModelSource
from tercet.model.tokenizers.files import Spec, TokenizerFiles, added_token


def read_checkpoint_tokenizer(source: ModelSource) -> TokenizerFiles:
    """Gather tokenizer.json and the settings and templates around it."""
    path = source.path / "tokenizer.json"
    if not path.is_file():
        raise NotFoundError(
            f"{source.name} has no tokenizer.json. If it has an older kind of tokenizer file, "
            "load and save the tokenizer with transformers, which writes one."
        )
    config = source.settings("special_tokens_map.json") | source.settings("tokenizer_config.json")
    configured_tokens = config.get("added_tokens_decoder") or {}
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps(configured_tokens).encode())
    return TokenizerFiles(
        name=source.name,
        digest=digest.hexdigest(),
        convert=partial(_convert, path, configured_tokens),
        named_tokens=_named_tokens(source, config),
        eos_ids=_configured_ids(source, "eos_token_id"),
        chat_templates=_chat_templates(source, config),
    )


def _convert(path: Path, configured_tokens: dict[str, Spec]) -> Spec:
    spec = read_json(path)
    # Some models list their newest tokens in tokenizer_config.json alone.
    tokens = {int(key): token for key, token in configured_tokens.items()}
    tokens |= {token.pop("id"): token for token in spec.get("added_tokens", [])}
    spec["added_tokens"] = [added_token(at, **tokens[at]) for at in sorted(tokens)]
    # These are left over from training, and would cut, pad or randomize the ids.
    spec["truncation"] = spec["padding"] = None
    spec["model"].pop("dropout", None)
    return spec


def _named_tokens(source: ModelSource, config: dict[str, Any]) -> dict[str, str | int]:
    tokens: dict[str, str | int] = {}
    for name in ("bos_token", "eos_token"):
        if ids := _configured_ids(source, f"{name}_id"):
            tokens[name] = ids[0]
    extra = config.get("extra_special_tokens")
    for name, value in (config | (extra if isinstance(extra, dict) else {})).items():
        text = value.get("content") if isinstance(value, dict) else value
        if name.endswith("_token") and isinstance(text, str):
            tokens[name] = text
        elif value is None:
            tokens.pop(name, None)
    return tokens


def _configured_ids(source: ModelSource, key: str) -> list[int]:
    """The ids under `key` in the first of the model's settings files that gives any."""
    config = source.settings("config.json")
    for settings in (
        source.settings("generation_config.json"),
        config,
        config.get("text_config") or {},
        source.settings("genai_config.json").get("model") or {},
    ):
        if (ids := settings.get(key)) is not None:
            return [each for each in (ids if isinstance(ids, list) else [ids]) if type(each) is int]
    return []


def _chat_templates(source: ModelSource, config: dict[str, Any]) -> dict[str, str]:
    files = {file.stem: file for file in source.path.glob("additional_chat_templates/[!.]*.jinja")}
    if (default := source.path / "chat_template.jinja").is_file():
        files["default"] = default
    if files:
        return {name: read_template_file(file) for name, file in files.items()}
    templates = (source.settings("chat_template.json") | config).get("chat_template") or {}
    if isinstance(templates, str):
        templates = {"default": templates}
    elif isinstance(templates, list):
        templates = {entry["name"]: entry["template"] for entry in templates}
    if not all(isinstance(template, str) for template in templates.values()):
        raise ValueError("a chat template is not text")
    return templates
