"""Turns what the operator typed as MODEL into files on this machine."""

import re
from dataclasses import replace
from pathlib import Path

from tercet.errors import NotFoundError, SetupError
from tercet.model.files import FileKind, expect_kind, path_exists, typed_path
from tercet.model.layout import find_layout, gguf_parts, no_weights_error, weight_names
from tercet.model.ollama import read_ollama_model
from tercet.model.source import ModelSource, SourceKind

_HUB_ID = re.compile(r"\w[\w.-]*(/[^:\\]+)?(:[\w.-]+)?", re.ASCII)
_FILE_KINDS: dict[SourceKind, FileKind] = {
    "gguf": FileKind.GGUF,
    "checkpoint": FileKind.SAFETENSORS,
    "onnx": FileKind.ONNX,
}


def locate_model(spec: str, *, weights: bool, revision: str | None = None) -> ModelSource:
    """Find a folder, a file, `ollama:NAME[:TAG]` or a hub id, which is downloaded if need be.

    Without `weights`, none are downloaded or checked, though a GGUF file holds its own tokenizer.

    Raises:
        NotFoundError: There is no such model, or one of its files is missing.
        SetupError: A file is not what it should be, or the download failed.
    """
    spec = spec.strip()
    path = typed_path(spec)
    in_ollama = spec.lower().startswith("ollama:")
    if in_ollama or (spec and path_exists(path)):
        if revision:
            raise SetupError(f"A revision applies only to a hub model, and {spec} is local.")
        source = read_ollama_model(spec) if in_ollama else _read_path(spec, path, weights)
    elif _HUB_ID.fullmatch(spec) and not _names_a_file(spec):
        # Importing the hub's client costs time and memory that a local model need not pay.
        from tercet.model.hub import fetch_from_hub

        kind, path = fetch_from_hub(spec, weights, revision)
        if kind != "gguf" and not weights:
            return ModelSource(spec, path, kind)
        source = _read_path(spec, path, weights)
    else:
        raise NotFoundError(
            f"There is no file or folder {spec!r}. MODEL is a path, a hub id or ollama:NAME.",
            reason="MODEL_NOT_FOUND",
        )
    if not weights:
        return replace(source, weight_files=())
    for file in source.weight_files:
        expect_kind(file, _FILE_KINDS[source.kind])
    return source


def _names_a_file(spec: str) -> bool:
    """Whether this is a mistyped path, which should not be sent to the hub as a name."""
    return spec.lower().endswith((".gguf", ".onnx", ".safetensors")) and spec.count("/") < 2


def _read_path(name: str, path: Path, weights: bool) -> ModelSource:
    # Not resolved: a hub snapshot's files are links into a store where they have no siblings.
    path = path.absolute()
    return _read_folder(name, path, weights) if path.is_dir() else _read_file(name, path, weights)


def _read_folder(name: str, folder: Path, weights: bool) -> ModelSource:
    files = [*folder.glob("*"), *folder.glob("onnx/*")]
    # On a foreign disk, macOS puts a hidden ._NAME beside each file.
    names = [file.relative_to(folder).as_posix() for file in files if file.name[0] != "."]
    kind, entry = find_layout(name, names)
    if entry and kind == "gguf":
        return _read_file(name, folder / entry, weights)
    if not weights:
        return ModelSource(name, folder, kind)
    if entry is None:
        raise no_weights_error(name, names)
    weight_files = tuple(folder / each for each in weight_names(folder, entry))
    return ModelSource(name, folder, kind, weight_files)


def _read_file(name: str, file: Path, weights: bool) -> ModelSource:
    folder = file.parent
    match expect_kind(file, *_FILE_KINDS.values()):
        case FileKind.GGUF:
            parts = tuple(folder / part for part in gguf_parts(file.name))
            expect_kind(parts[0], FileKind.GGUF)
            return ModelSource(name, parts[0], "gguf", parts)
        case FileKind.ONNX:
            # Hub repositories keep their graphs in onnx/, below the config and the tokenizer.
            nested = folder.name == "onnx" and not (folder / "config.json").exists()
            return ModelSource(name, folder.parent if nested else folder, "onnx", (file,))
        case _ if re.search(r"-\d+-of-\d+\.", file.name):
            return _read_folder(name, folder, weights)
        case _:
            return ModelSource(name, folder, "checkpoint", (file,))
