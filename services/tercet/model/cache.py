"""Tercet's cache of converted models and tokenizers. An entry is either whole or absent."""

import errno
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from tercet.errors import SetupError
from tercet.model.files import typed_path

_MANIFEST = "tercet-entry.json"
_NAME_LENGTH = 24
_ENTRY_NAME = "[0-9a-f]" * _NAME_LENGTH
# Long enough that two versions of Tercet, or two models of one name, can share a cache.
_SUPERSEDED_AFTER_SECONDS = 7 * 24 * 3600


class CacheUnwritableError(SetupError):
    """The cache's disk is full, or its folder cannot be written."""


@dataclass(frozen=True)
class CacheEntry:
    """A folder in the cache. One with no label is left over from an interrupted build."""

    path: Path
    kind: str
    label: str | None
    size_bytes: int


def cache_folder() -> Path:
    """TERCET_CACHE_DIR, or else the user's cache folder."""
    configured = os.environ.get("TERCET_CACHE_DIR")
    return typed_path(configured) if configured else platformdirs.user_cache_path("tercet")


def cached_entry(kind: str, key: str, label: str, build: Callable[[Path], object]) -> Path:
    """Return the folder for `key`, first having `build` fill it if it is not there.

    Of several processes that want one entry, one builds and the others wait. `build` writes to a
    folder that is renamed afterwards, so its files must refer to each other by relative paths.
    Other entries with this label are removed once they have gone unused for a week.

    Args:
        kind: What sort of entry this is, such as "graph" or "tokenizer".
        key: Everything that the content depends on, the builder's version included.
        label: What `tercet cache list` shows, such as the model's name and precision.
        build: Writes the entry's files into the empty folder that it is given.
    """
    entry = cache_folder() / kind / hashlib.sha256(key.encode()).hexdigest()[:_NAME_LENGTH]
    with suppress(OSError):  # The entry may be absent, or the cache read-only.
        os.utime(entry / _MANIFEST)
    _remove_superseded(entry, label)
    if _label_if_whole(entry) is not None:
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with _lock(entry):
            if _label_if_whole(entry) is None:
                _build(entry, label, build)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise CacheUnwritableError(
            f"Cannot write {label} to the cache in {cache_folder()}: "
            f"{'the disk is full' if full else error}. "
            "Free some space (see `tercet cache list`) or set TERCET_CACHE_DIR to another folder.",
            reason="DISK_FULL" if full else "CACHE_UNWRITABLE",
        ) from error
    return entry


def list_entries() -> Iterator[CacheEntry]:
    """Every entry, whole or not. Other files in the cache folder are not Tercet's to touch."""
    for pattern in (f"*/{_ENTRY_NAME}/", f"*/{_ENTRY_NAME}.partial/"):
        for path in sorted(cache_folder().glob(pattern)):
            if path.suffix or (path / _MANIFEST).exists():
                label = None if path.suffix else _label_if_whole(path)
                yield CacheEntry(path, path.parent.name, label, sum(_file_sizes(path).values()))


def remove_entry(entry: CacheEntry) -> bool:
    """Delete an entry, unless another process is building it."""
    try:
        with _lock(entry.path).acquire(blocking=False):
            shutil.rmtree(entry.path)
    except Timeout:
        return False
    except OSError as error:
        raise SetupError(f"Cannot remove {entry.path}: {error.strerror}.") from error
    return True


def _remove_superseded(entry: Path, label: str) -> None:
    """An upgrade, or a change to a model's files, leaves an entry that no key will name again."""
    unused_since = time.time() - _SUPERSEDED_AFTER_SECONDS
    with suppress(OSError):
        for manifest in list(entry.parent.glob(f"{_ENTRY_NAME}/{_MANIFEST}")):
            other = manifest.parent
            is_idle = other != entry and manifest.stat().st_mtime < unused_since
            if is_idle and _label_if_whole(other) == label:
                with _lock(other).acquire(blocking=False):
                    shutil.rmtree(other)


def _lock(entry: Path) -> FileLock:
    return FileLock(entry.with_suffix(".lock"))


def _build(entry: Path, label: str, build: Callable[[Path], object]) -> None:
    partial = entry.with_suffix(".partial")
    for stale in (entry, partial):
        shutil.rmtree(stale, ignore_errors=True)
    partial.mkdir()
    try:
        build(partial)
        sizes = _file_sizes(partial)
        (partial / _MANIFEST).write_text(json.dumps({"label": label, "sizes": sizes}))
        # Otherwise a power cut could keep the rename and lose the data.
        for name in [*sizes, _MANIFEST]:
            with (partial / name).open("rb+") as file:
                os.fsync(file.fileno())
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _label_if_whole(entry: Path) -> str | None:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        manifest = json.loads((entry / _MANIFEST).read_text())
        if manifest["sizes"].items() <= _file_sizes(entry).items():
            return str(manifest["label"])
    return None


def _file_sizes(folder: Path) -> dict[str, int]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
