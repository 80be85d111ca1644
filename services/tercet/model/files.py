"""Tells what a model file is from its content, since names are often wrong."""

import json
import os
import re
import struct
from enum import Enum
from pathlib import Path
from typing import Any

from tercet.errors import NotFoundError, SetupError, check_limit

_HEAD_BYTES = 512
_MAX_JSON_BYTES = 100_000_000


class FileKind(Enum):
    """Each value finishes the sentence "This file is ..."."""

    GGUF = "a GGUF file"
    SAFETENSORS = "a safetensors file"
    ONNX = "an ONNX graph"
    JSON = "a JSON file"
    EMPTY = "empty"
    LFS_POINTER = "a Git LFS pointer"
    HTML = "an HTML page"
    GGML = "an old GGML file"
    PICKLE = "a pickle or zip archive"
    UNKNOWN = "of no known kind"


# The first match wins. A safetensors file begins with any length, so it is known by what follows.
_SIGNATURES = {
    FileKind.EMPTY: rb"\Z",
    FileKind.GGUF: rb"GGUF",
    FileKind.GGML: rb"lmgg|fmgg|tjgg|algg",
    FileKind.SAFETENSORS: rb"(?s:.{4})\0{4}\{",
    FileKind.LFS_POINTER: rb"(\xef\xbb\xbf)?version https://git-lfs",
    FileKind.HTML: rb"(\xef\xbb\xbf)?\s*<(?i:!doctype|html|head|body|\?xml|!--)",
    FileKind.JSON: rb"(\xef\xbb\xbf)?\s*[{\[]",
    FileKind.PICKLE: rb"PK\x03\x04|\x80[\x02-\x05]",
    FileKind.ONNX: rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a\x42]",
}

_DOWNLOAD_AGAIN = "Download it again."
PICKLE_REMEDY = "Unpickling can run code, so Tercet never does it. Use safetensors or GGUF weights."
_REMEDIES = {
    FileKind.EMPTY: _DOWNLOAD_AGAIN,
    FileKind.LFS_POINTER: "Run `git lfs pull` in its repository to fetch the real file.",
    FileKind.HTML: f"A download saved an error or sign-in page in its place. {_DOWNLOAD_AGAIN}",
    FileKind.GGML: "GGUF replaced that format. Download a GGUF of the model.",
    FileKind.PICKLE: PICKLE_REMEDY,
}


def typed_path(text: str) -> Path:
    """A path as the operator wrote it. Path.expanduser would raise on the likes of `~models`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def path_exists(path: Path) -> bool:
    """Whether `path` exists. If there is no telling, as in a forbidden folder, say why."""
    try:
        return path.exists()
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error


def expect_kind(path: Path, *expected: FileKind) -> FileKind:
    """Return the kind of `path`, or say what it is instead of one of the `expected` kinds."""
    kind = _kind_of(_read(path, _HEAD_BYTES))
    if kind not in expected:
        raise _wrong_kind(path, kind, " or ".join(each.value for each in expected))
    return kind


def expect_size(path: Path, needed_bytes: int) -> None:
    """Refuse a file that is shorter than its own header or manifest says."""
    size = path.stat().st_size
    if size < needed_bytes:
        raise SetupError(
            f"{path} is truncated: it has {size:,} of {needed_bytes:,} bytes. {_DOWNLOAD_AGAIN}",
            reason="TRUNCATED_FILE",
        )


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    expect_kind(path, FileKind.JSON)
    return _read_object(path, 0, path.stat().st_size)


def read_template_file(path: Path) -> str:
    """Read a chat template. Any text is valid Jinja, so what a failed download left is named."""
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read the chat template {path}: {error}.") from error
    kind = _kind_of(text.encode())
    if kind in (FileKind.LFS_POINTER, FileKind.HTML) and "{%" not in text:
        raise _wrong_kind(path, kind, "a chat template")
    return text


def read_safetensors_header(path: Path) -> tuple[dict[str, Any], int]:
    """Return each tensor's entry, and the offset at which their data begins."""
    expect_kind(path, FileKind.SAFETENSORS)
    data_offset: int = 8 + struct.unpack("<Q", _read(path, 8))[0]
    expect_size(path, data_offset)
    header = _read_object(path, 8, data_offset)
    header.pop("__metadata__", None)
    return header, data_offset


def _read(path: Path, byte_count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(byte_count)
    except FileNotFoundError:
        raise NotFoundError(f"{path} is missing.", reason="MODEL_FILE_MISSING") from None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error


def _kind_of(head: bytes) -> FileKind:
    kinds = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, head))
    return next(kinds, FileKind.UNKNOWN)


def _wrong_kind(path: Path, kind: FileKind, wanted: str) -> SetupError:
    message = f"{path} is {kind.value}, not {wanted}. {_REMEDIES.get(kind, '')}"
    return SetupError(message.strip(), reason="WRONG_FILE_KIND", kind=kind.name)


def _read_object(path: Path, start: int, end: int) -> dict[str, Any]:
    check_limit(f"bytes of JSON in {path}", end - start, _MAX_JSON_BYTES)
    try:
        value = json.loads(_read(path, end)[start:])
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is truncated or holds invalid JSON: {error}.") from error
    if not isinstance(value, dict):
        raise SetupError(f"{path} should hold a JSON object.")
    return value
