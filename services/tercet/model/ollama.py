"""Reads a model from Ollama's local store. Ollama itself need not be installed or running."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tercet.errors import NotFoundError, SetupError
from tercet.model.files import FileKind, expect_kind, expect_size, read_json, typed_path
from tercet.model.source import ModelSource

# Where a user's own server keeps its models, and where the Linux system service does.
_STORES = ("~/.ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama/models")
_DEFAULT_HOST_AND_NAMESPACE = ["registry.ollama.ai", "library"]
_NAME = re.compile(r"(?P<path>(\w[\w.:-]*/){0,2}\w[\w.-]*)(:(?P<tag>\w[\w.-]*))?", re.ASCII)
_DIGEST = re.compile(r"sha256[:-][0-9a-f]{64}")
# The template layer is in Go's syntax; the GGUF's own template, or its family's, replaces it.
_KNOWN_LAYERS = {"model", "system", "params", "template", "license", "projector"}


def read_ollama_model(spec: str) -> ModelSource:
    """Find `ollama:NAME[:TAG]`, with its system prompt and parameters."""
    name = spec.partition(":")[2]
    store, manifest = _find_manifest(name)
    blobs: dict[str, list[Path]] = {}
    for role, blob_name, size in _read_layers(manifest):
        if role not in _KNOWN_LAYERS:
            raise SetupError(
                f"{spec} has a layer of type {role!r}, which Tercet does not support. "
                "Serving the model without it would change its answers.",
                reason="UNSUPPORTED_LAYER",
                layer=role,
            )
        blob = store / "blobs" / blob_name
        if role in ("model", "system", "params"):
            if not blob.is_file():
                raise _not_pulled(f"The {role} layer of {spec} is missing from {store}", name)
            expect_size(blob, size)
        blobs.setdefault(role, []).append(blob)
    if "model" not in blobs:
        raise SetupError(f"{spec} has no weights on this machine; it may be a cloud model.")
    expect_kind(blobs["model"][0], FileKind.GGUF)
    projector_note = f"{spec} has an image projector, which is unused: Tercet serves text only."
    return ModelSource(
        name=spec,
        path=blobs["model"][0],
        kind="gguf",
        weight_files=tuple(blobs["model"]),
        system_prompt=_read_text(blobs["system"][-1]) if "system" in blobs else None,
        parameters=read_json(blobs["params"][-1]) if "params" in blobs else {},
        notes=(projector_note,) if "projector" in blobs else (),
    )


def _find_manifest(name: str) -> tuple[Path, Path]:
    match = _NAME.fullmatch(name)
    if not match:
        raise SetupError(f"{name!r} is not an Ollama model name. Write ollama:NAME[:TAG].")
    parts = match["path"].split("/")
    parts = [*_DEFAULT_HOST_AND_NAMESPACE[: 3 - len(parts)], *parts, match["tag"] or "latest"]
    configured = os.environ.get("OLLAMA_MODELS", "").strip()
    stores = [typed_path(store) for store in ([configured] if configured else _STORES)]
    # Ollama ignores letter case in names, and keeps the case that was first pulled.
    wanted = [part.lower() for part in parts]
    for store in stores:
        for manifest in store.glob("manifests/*/*/*/*"):
            if [part.lower() for part in manifest.parts[-4:]] == wanted:
                return store, manifest
    raise _not_pulled(f"Ollama has no model {name} in {stores[0]}", name)


def _read_layers(manifest: Path) -> Iterator[tuple[str, str, int]]:
    """Each layer's role, file name and size."""
    layers = read_json(manifest).get("layers") or []
    for layer in layers if isinstance(layers, list) else [None]:
        match layer:
            case {"mediaType": str(kind), "digest": str(digest), "size": int(size)} if (
                _DIGEST.fullmatch(digest)
            ):
                role = kind.removeprefix("application/vnd.ollama.image.")
                yield role, digest.replace(":", "-"), size
            case _:
                raise SetupError(f"{manifest} is not an Ollama manifest.")


def _read_text(blob: Path) -> str:
    return blob.read_text(encoding="utf-8-sig", errors="replace")


def _not_pulled(problem: str, name: str) -> NotFoundError:
    return NotFoundError(
        f"{problem}. Run `ollama pull {name}`, or set OLLAMA_MODELS to the store that has it.",
        reason="MODEL_NOT_FOUND",
    )
