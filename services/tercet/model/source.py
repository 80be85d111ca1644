"""A model that has been found on this machine."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tercet.model.files import read_json

SourceKind = Literal["checkpoint", "gguf", "onnx"]


@dataclass(frozen=True)
class ModelSource:
    """Where a model's files are, and what came with them.

    Attributes:
        name: What the operator called it.
        path: The first file of a GGUF model; otherwise the folder with the config and tokenizer.
        weight_files: The safetensors shards, the GGUF parts or the ONNX graph, each checked to be
            what it should. Empty unless weights were asked for.
        system_prompt: For conversations that bring none. From Ollama's system layer.
        parameters: Ollama's parameter layer.
        notes: What the operator should know, such as a part of the model that goes unused.
    """

    name: str
    path: Path
    kind: SourceKind
    weight_files: tuple[Path, ...] = ()
    system_prompt: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)
    notes: tuple[str, ...] = ()

    def settings(self, file_name: str) -> dict[str, Any]:
        """One of the JSON files beside the weights, or nothing if the model has no such file."""
        file = self.path / file_name
        return read_json(file) if file.is_file() else {}

    def weights_fingerprint(self) -> str:
        """A hash that changes when a weight file or the config does, and reads no weights."""
        files = [file.resolve() for file in self.weight_files]
        stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return hashlib.sha256(repr((stamps, self.settings("config.json"))).encode()).hexdigest()
