"""Converts a tokenizer once, and keeps the result in the cache."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import resources
from pathlib import Path

from tercet.errors import SetupError
from tercet.model.cache import CacheUnwritableError, cached_entry
from tercet.model.tokenizers.files import TokenizerFiles
from tercet.model.tokenizers.table import TokenTable, build_table

_TABLE, _SPEC = "table", "spec"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Conversion:
    """A tokenizer's two converted forms. Each is read only by the processes that need it."""

    def __init__(self, files: TokenizerFiles) -> None:
        self._files = files

    def table(self) -> TokenTable:
        """What decoding needs."""
        fields = json.loads(self._read(_TABLE))
        fields["token_bytes"] = [token.encode("latin-1") for token in fields["token_bytes"]]
        return TokenTable(**fields)

    def spec_json(self) -> str:
        """What the tokenizers library builds an encoder from."""
        return self._read(_SPEC).decode()

    def _read(self, part: str) -> bytes:
        try:
            # A damaged file is removed, so the second try builds the entry again.
            return self._read_cached(part) or self._read_cached(part) or self._parts[part]
        except (CacheUnwritableError, OSError) as error:
            logging.getLogger(__name__).warning("Going on without the cache. %s", error)
            return self._parts[part]

    def _read_cached(self, part: str) -> bytes | None:
        key = f"{self._files.digest} {_converter_digest()}"
        file = cached_entry("tokenizer", key, self._files.name, self._write) / part
        stored = file.read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() == checksum:
            return content
        file.unlink()
        return None

    def _write(self, folder: Path) -> None:
        for part, content in self._parts.items():
            (folder / part).write_bytes(hashlib.sha256(content).digest() + content)

    @cached_property
    def _parts(self) -> dict[str, bytes]:
        with blaming_file(self._files.name):
            spec = self._files.convert()
            table = build_table(spec)
            token_texts = [token.decode("latin-1") for token in table.token_bytes]
            parts = {_SPEC: spec, _TABLE: vars(table) | {"token_bytes": token_texts}}
            return {part: _to_json(value).encode() for part, value in parts.items()}


@contextmanager
def blaming_file(name: str) -> Iterator[None]:
    """Report data of the wrong shape, wherever in a tokenizer's files, as a fault of theirs."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:300]
        raise SetupError(f"The tokenizer of {name} is not valid: {cause}.") from error


def _converter_digest() -> str:
    """A hash of this package's code, so that no change to it can meet a stale entry."""
    modules = [file for file in resources.files(__package__).iterdir() if file.is_file()]
    modules.sort(key=lambda file: file.name)
    return hashlib.sha256(b"".join(file.read_bytes() for file in modules)).hexdigest()
