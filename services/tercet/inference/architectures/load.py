"""Describes a safetensors or GGUF model for the graph builder."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from tercet.errors import SetupError
from tercet.inference.architectures.description import Architecture, Checkpoint
from tercet.inference.architectures.families import FAMILIES
from tercet.inference.architectures.gguf_config import GGUF_NAMES, ROPE_TENSORS, read_gguf_config
from tercet.inference.architectures.names import TensorNames
from tercet.inference.architectures.safetensors_file import list_safetensors
from tercet.inference.architectures.tensors import StoredTensor
from tercet.inference.architectures.weights import plan_weights
from tercet.model.files import read_json
from tercet.model.gguf import read_gguf
from tercet.model.locate import locate_model
from tercet.model.source import ModelSource
from tercet.model.validation import first_problem


def locate_weights(spec: str, revision: str | None) -> ModelSource:
    """Find a model to run, refusing an unsupported one before its weights are downloaded."""
    described = locate_model(spec, weights=False, revision=revision)
    if described.kind == "checkpoint" and (described.path / "config.json").exists():
        load_architecture(described)
    return locate_model(spec, weights=True, revision=revision)


def load_checkpoint(source: ModelSource, context_tokens: int | None = None) -> Checkpoint:
    """Check a model's settings and tensors against each other, reading no weights yet.

    `context_tokens` is the context that the operator asked for. It matters only to long rope, which
    has one set of frequencies for its original context and another for longer ones.

    Raises:
        SetupError: The architecture is unsupported, or a file is damaged.
    """
    if source.kind == "gguf":
        architecture, names, tensors = _read_gguf(source, context_tokens)
    else:
        architecture = load_architecture(source, context_tokens)
        names, tensors = FAMILIES[architecture.name].tensors, list_safetensors(source.weight_files)
    # As in transformers, a head that the file holds beside the embedding wins over the config.
    if {f"{names.embedding}.weight", f"{names.head}.weight"} <= tensors.keys():
        architecture = replace(architecture, tied_embeddings=False)
    return Checkpoint(architecture, plan_weights(source.name, architecture, names, tensors))


def load_architecture(source: ModelSource, context_tokens: int | None = None) -> Architecture:
    """Describe a model. A checkpoint's weights need not have been downloaded."""
    if source.kind == "gguf":
        return load_checkpoint(source, context_tokens).architecture
    return _describe(source.name, _read_config(source), context_tokens)


def _read_gguf(
    source: ModelSource, context_tokens: int | None
) -> tuple[Architecture, TensorNames, dict[str, StoredTensor]]:
    # The gguf package is slow to import, and most starts do not need it.
    from tercet.inference.architectures.gguf_tensors import list_gguf_tensors

    parts = [read_gguf(file) for file in source.weight_files]
    tensors = list_gguf_tensors(parts)
    config = read_gguf_config(parts[0].metadata, tensors)
    architecture = _describe(source.name, config, context_tokens)
    weights = {name: tensor for name, tensor in tensors.items() if name not in ROPE_TENSORS}
    return architecture, GGUF_NAMES[architecture.name], weights


def _read_config(source: ModelSource) -> dict[str, Any]:
    config = read_json(source.path / "config.json")
    if quantisation := config.get("quantization_config") or config.get("quantization"):
        method = quantisation.get("quant_method") if isinstance(quantisation, dict) else None
        raise SetupError(
            f"{source.name} is quantised with {method or 'a method'} that Tercet cannot read. "
            "Use the original checkpoint or a GGUF file.",
            reason="UNSUPPORTED_WEIGHT_TYPE",
        )
    match config:
        case {"model_type": "gemma3", "text_config": dict(text)}:
            return config | text
    return config


def _describe(model: str, config: Mapping[str, Any], context_tokens: int | None) -> Architecture:
    model_type = str(config.get("model_type", "unnamed")).strip().lower()
    if model_type not in FAMILIES:
        raise SetupError(
            f"{model} has the architecture {model_type!r}, which Tercet does not build. It builds "
            f"{', '.join(sorted(FAMILIES))}. For others, serve an ONNX folder from "
            "onnxruntime-genai or Optimum.",
            reason="UNSUPPORTED_ARCHITECTURE",
            architecture=model_type,
        )
    try:
        family = FAMILIES[model_type].model_validate({**config, "model_type": model_type})
        return family.describe(context_tokens)
    except (ValueError, OverflowError) as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else error
        raise SetupError(
            f"Tercet cannot build {model} as {model_type}: {problem}.",
            reason="UNSUPPORTED_ARCHITECTURE",
            architecture=model_type,
        ) from error
