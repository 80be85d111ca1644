"""Downloads large hub files so that a later run can resume them.

The hub's client resumes a dropped connection, but discards its partial file when the process ends.
"""

import errno
import hashlib
import shutil
from pathlib import Path

from filelock import FileLock
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.utils._headers import build_hf_headers

from tercet.errors import SetupError

_WEIGHT_MARKS = (".safetensors", ".gguf", ".onnx")


def download_resumably(repo: str, snapshot: Path, names: list[str]) -> None:
    """Put the weights among `names` in the hub's cache, where its client finds and links them."""
    for name in names:
        if name.endswith(".json") or not any(mark in name for mark in _WEIGHT_MARKS):
            continue
        url = hf_hub_url(repo, name, revision=snapshot.name)
        metadata = get_hf_file_metadata(url)
        digest, size = metadata.etag or "", metadata.size or 0
        # Only a file kept in LFS is named by its SHA-256, and the largest are not served over HTTP.
        if len(digest) == 64 and digest.isalnum() and size <= constants.MAX_HTTP_DOWNLOAD_SIZE:
            _download(url, name, size, snapshot.parent.parent / "blobs" / digest)


def _download(url: str, name: str, size: int, blob: Path) -> None:
    partial = blob.with_suffix(".partial")
    blob.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(blob.with_suffix(".lock")):
        if blob.exists():
            return
        with partial.open("ab") as file:
            needed, free = size - file.tell(), shutil.disk_usage(blob.parent).free
            if needed > free:
                raise OSError(errno.ENOSPC, f"{name} needs {needed:,} bytes and {free:,} are free")
            if needed > 0:
                http_get(
                    url,
                    file,
                    resume_size=file.tell(),
                    headers=build_hf_headers(),
                    expected_size=size,
                    displayed_filename=name,
                )
        with partial.open("rb") as written:
            intact = hashlib.file_digest(written, "sha256").hexdigest() == blob.name
        if not intact:
            partial.unlink()
            raise SetupError(f"{name} was damaged in transit: its checksum is wrong. Try again.")
        partial.replace(blob)
