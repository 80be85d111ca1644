"""Reads a GGUF file's metadata and tensor table, without touching its weights.

The file is memory-mapped and a value is decoded only when it is asked for, so opening a model of
any size costs one pass over the lengths of its strings. The gguf package's reader makes an array
for every token, which takes seconds.
"""

import hashlib
import mmap
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tercet.errors import SetupError

MAGIC = b"GGUF"
VERSIONS = (2, 3)
DEFAULT_ALIGNMENT = 32
MAX_DIMENSIONS = 4
MAX_ARRAY_DEPTH = 4

_STRING, _ARRAY = 8, 9
_SCALAR_CODES = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_LENGTH = struct.Struct("<Q")

T = TypeVar("T")


@dataclass(frozen=True)
class TensorInfo:
    """Where one tensor lies in the file."""

    name: str
    shape: tuple[int, ...]  # Outermost first, as numpy has it; the file stores the reverse.
    ggml_type: int  # A value of gguf.GGMLQuantizationType.
    offset: int  # In bytes, from the start of the file.


@dataclass(frozen=True)
class GgufFile:
    """An open GGUF file. A tensor's bytes are `data[tensor.offset:]`."""

    path: Path
    metadata: "Metadata"
    tensors: dict[str, TensorInfo]
    data: mmap.mmap


def read_gguf(path: Path) -> GgufFile:
    """Open a GGUF file.

    Raises:
        SetupError: It is missing, of another format, cut off in its header, or damaged.
    """
    data = _map(path)
    cursor = _Cursor(path, data, len(MAGIC))
    if (version := cursor.scalar("I")) not in VERSIONS:
        raise SetupError(
            f"{path} is GGUF version {version}; Tercet reads little-endian versions 2 and 3."
        )
    tensor_count, key_count = cursor.count(), cursor.count()

    extents = {}
    for _ in range(key_count):
        key, start = cursor.string(), cursor.offset
        if key in extents:
            raise cursor.damaged(f"the key {key[:80]!r} appears twice")
        cursor.value(cursor.scalar("I"), decode=False)
        extents[key] = slice(start, cursor.offset)
    metadata = Metadata(path, data, extents)

    entries = [cursor.tensor_entry() for _ in range(tensor_count)]
    alignment = metadata.optional("general.alignment", int, DEFAULT_ALIGNMENT)
    if alignment <= 0:
        raise cursor.damaged(f"its alignment is {alignment}")
    data_start = cursor.offset + -cursor.offset % alignment
    tensors = {
        name: TensorInfo(name, shape, ggml_type, data_start + offset)
        for name, shape, ggml_type, offset in entries
    }
    return GgufFile(path, metadata, tensors, data)


class Metadata(Mapping[str, Any]):
    """A file's keys and values, as str, int, float, bool and lists of them."""

    def __init__(self, path: Path, data: mmap.mmap, extents: dict[str, slice]) -> None:
        self.path = path
        self._data = data
        self._extents = extents

    def __getitem__(self, key: str) -> Any:
        cursor = _Cursor(self.path, self._data, self._extents[key].start)
        return cursor.value(cursor.scalar("I"), decode=True)

    def __contains__(self, key: object) -> bool:
        return key in self._extents

    def __iter__(self) -> Iterator[str]:
        return iter(self._extents)

    def __len__(self) -> int:
        return len(self._extents)

    def require(self, key: str, kind: type[T]) -> T:
        """The value of `key`, which must be there and of this type."""
        if key not in self:
            raise SetupError(f"{self.path} lacks the GGUF key {key}.")
        value = self[key]
        if type(value) is not kind:
            raise _damaged(self.path, f"{key} is not of type {kind.__name__}")
        return value

    def optional(self, key: str, kind: type[T], default: T) -> T:
        """The value of `key`, which must be of this type if it is there."""
        return self.require(key, kind) if key in self else default

    def require_list(self, key: str, *kinds: type[T]) -> list[T]:
        """The array at `key`, whose items must be of one of these types."""
        items = self.require(key, list)
        if items and type(items[0]) not in kinds:
            raise _damaged(self.path, f"{key} is not an array of {kinds[0].__name__}")
        return items

    def digest(self, *prefixes: str) -> str:
        """A hash of every key that starts with one of `prefixes`, and of its value."""
        digest = hashlib.sha256()
        for key, extent in sorted(self._extents.items()):
            if key.startswith(prefixes):
                digest.update(key.encode() + self._data[extent])
        return digest.hexdigest()


def _map(path: Path) -> mmap.mmap:
    try:
        with path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise SetupError(f"{path} is not a GGUF file: it does not begin with 'GGUF'.")
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error


def _damaged(path: Path, what: str) -> SetupError:
    return SetupError(f"{path} is a damaged GGUF file: {what}.")


@dataclass
class _Cursor:
    """A position in the file. No length that the file states is trusted before it is checked."""

    path: Path
    data: mmap.mmap
    offset: int

    def damaged(self, what: str) -> SetupError:
        return _damaged(self.path, what)

    def truncated(self) -> SetupError:
        return SetupError(
            f"{self.path} is truncated or damaged: its header runs past the end of the file "
            f"({len(self.data):,} bytes). Download it again."
        )

    def advance(self, size_bytes: int) -> int:
        """Step over this many bytes, and return where they begin."""
        start = self.offset
        self.offset += size_bytes
        if self.offset > len(self.data):
            raise self.truncated()
        return start

    def scalar(self, code: str) -> Any:
        return struct.unpack_from(f"<{code}", self.data, self.advance(struct.calcsize(code)))[0]

    def count(self) -> int:
        """A number of things that each take at least a byte of what is left."""
        count: int = self.scalar("Q")
        if count > len(self.data) - self.offset:
            raise self.truncated()
        return count

    def string(self) -> str:
        return self.strings(1, decode=True)[0]

    def strings(self, count: int, *, decode: bool) -> list[str]:
        # Vocabularies hold 300,000 strings and more, so this loop makes no method calls.
        data, offset, unpack = self.data, self.offset, _LENGTH.unpack_from
        strings = []
        try:
            for _ in range(count):
                start = offset + 8
                offset = start + unpack(data, offset)[0]
                if decode and offset <= len(data):
                    strings.append(data[start:offset].decode())
        except (struct.error, OverflowError):
            raise self.truncated() from None
        except UnicodeDecodeError:
            raise self.damaged(f"the text at byte {start:,} is not UTF-8") from None
        self.advance(offset - self.offset)
        return strings

    def value(self, value_type: int, *, decode: bool, depth: int = 0) -> Any:
        """Step over one value, and return it if `decode` is set."""
        if value_type != _ARRAY:
            items = self.items(value_type, 1, decode=decode, depth=depth)
            return items[0] if decode else None
        if depth == MAX_ARRAY_DEPTH:
            raise self.damaged(f"its arrays nest more than {MAX_ARRAY_DEPTH} deep")
        return self.items(self.scalar("I"), self.count(), decode=decode, depth=depth + 1)

    def items(self, item_type: int, count: int, *, decode: bool, depth: int) -> list[Any]:
        if item_type == _STRING:
            return self.strings(count, decode=decode)
        if item_type == _ARRAY:
            return [self.value(_ARRAY, decode=decode, depth=depth) for _ in range(count)]
        if (code := _SCALAR_CODES.get(item_type)) is None:
            raise self.damaged(f"it has a value of unknown type {item_type}")
        start = self.advance(count * struct.calcsize(code))
        return list(struct.unpack_from(f"<{count}{code}", self.data, start)) if decode else []

    def tensor_entry(self) -> tuple[str, tuple[int, ...], int, int]:
        name, dimension_count = self.string(), self.scalar("I")
        if dimension_count > MAX_DIMENSIONS:
            raise self.damaged(f"the tensor {name[:80]!r} has {dimension_count} dimensions")
        shape = [self.scalar("Q") for _ in range(dimension_count)]
        return name, tuple(reversed(shape)), self.scalar("I"), self.scalar("Q")
