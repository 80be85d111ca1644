"""Downloads hub files into the hub's own cache, so that a later run can resume the large ones.

The hub's client resumes a dropped connection, but discards its partial file when the process ends.
"""

import errno
import glob
import hashlib
import shutil
from pathlib import Path

from filelock import FileLock
from huggingface_hub import HfApi, RepoFile, constants, hf_hub_url, snapshot_download
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from tercet.errors import SetupError


def download_files(repo: str, snapshot: Path, files: list[Path]) -> None:
    """Download those of a snapshot's `files` that are not there yet."""
    names = [file.relative_to(snapshot).as_posix() for file in files]
    missing = {name for name in names if not (snapshot / name).exists()}
    commit, blobs = snapshot.name, snapshot.parent.parent / "blobs"
    for file in HfApi().list_repo_tree(repo, revision=commit, recursive=True):
        if not isinstance(file, RepoFile) or file.path not in missing:
            continue
        # The very largest files are not served over plain HTTP.
        if file.lfs and file.size <= constants.MAX_HTTP_DOWNLOAD_SIZE:
            url = hf_hub_url(repo, file.path, revision=commit)
            _download(url, file.path, file.size, blobs / Path(file.lfs.sha256).name)
    # The client fetches the small files, links the large ones that it finds in its cache, and
    # records the repository's list of files, which lets the next start do without the network.
    snapshot_download(repo, revision=commit, allow_patterns=[glob.escape(name) for name in names])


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
