"""Finds a Hugging Face model in the hub's local cache, or else downloads the files it needs."""

import errno
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

import httpx2
from huggingface_hub import HfApi, constants, errors, get_cached_repo_tree
from huggingface_hub.file_download import repo_folder_name

from tercet.errors import NotFoundError, SetupError, TercetError
from tercet.model.download import download_files
from tercet.model.files import read_json, typed_path
from tercet.model.layout import (
    Layout,
    find_layout,
    gguf_models,
    no_weights_error,
    settings_files,
    weight_names,
)
from tercet.model.source import SourceKind

# Carried over with no second rounding, so the best choice when the operator names none.
_DEFAULT_QUANTISATION = "Q8_0"
_DECISIVE_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
)


def fetch_from_hub(spec: str, weights: bool, revision: str | None) -> tuple[SourceKind, Path]:
    """Return the kind, and the folder or file, of `OWNER/NAME[/PATH][:QUANTISATION]`.

    The network is used only if a needed file is not on disk.
    """
    repo, hub = _parse(spec)[0], HfApi()
    try:
        folder_name = repo_folder_name(repo_id=repo, repo_type="model")
        snapshots = typed_path(constants.HF_HUB_CACHE) / folder_name / "snapshots"
        with suppress(NotFoundError, errors.RevisionResolutionError):
            commit = hub.resolve_revision(repo, revision=revision, local_files_only=True).resolved
            snapshot = snapshots / commit
            return _gather(spec, snapshot, _known_files(repo, snapshot), weights, _require)
        commit = hub.resolve_revision(repo, revision=revision).resolved
        names, snapshot = hub.list_repo_files(repo, revision=commit), snapshots / commit
        return _gather(spec, snapshot, names, weights, partial(download_files, repo, snapshot))
    except (
        OSError,
        httpx2.HTTPError,
        errors.HFValidationError,
        errors.RevisionResolutionError,
    ) as error:
        raise _explain(error, repo, revision) from error


def _parse(spec: str) -> tuple[str, str, str]:
    """The repository, the path inside it and the quantisation."""
    location, _, quantisation = spec.partition(":")
    parts = PurePosixPath(location).parts
    return "/".join(parts[:2]), "/".join(parts[2:]), quantisation


def _known_files(repo: str, snapshot: Path) -> list[str]:
    try:
        return [file.path for file in get_cached_repo_tree(repo, revision=snapshot.name)]
    except errors.CachedRepoTreeNotFoundError:
        return _presumed_files(snapshot)


def _presumed_files(snapshot: Path) -> list[str]:
    """For a snapshot with no list, as left by a client that fetches file by file.

    A file that would change the answers is presumed to exist until the hub has said otherwise.
    """
    files = {file for file in snapshot.rglob("*") if file.is_file() and file.suffix != ".bin"}
    known_absent = snapshot.parent.parent / ".no_exist" / snapshot.name
    for folder in {file.parent for file in files}:
        settings = folder / "tokenizer_config.json"
        has_template = settings in files and "chat_template" in read_json(settings)
        for name in _DECISIVE_FILES + (() if has_template else ("chat_template.jinja",)):
            if not (known_absent / folder.relative_to(snapshot) / name).exists():
                files.add(folder / name)
    return [file.relative_to(snapshot).as_posix() for file in files]


def _require(files: list[Path]) -> None:
    for file in files:
        if not file.exists():
            raise NotFoundError(f"{file} is missing.")


def _gather(
    spec: str,
    snapshot: Path,
    names: Collection[str],
    weights: bool,
    obtain: Callable[[list[Path]], None],
) -> tuple[SourceKind, Path]:
    """Obtain the small files, and then the weights that those name."""
    _, inside, quantisation = _parse(spec)
    subfolder, chosen = _split_file(inside) if inside in names else (inside, None)
    folder, prefix = snapshot / subfolder, f"{subfolder}/" if subfolder else ""
    names = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
    if not names:
        raise NotFoundError(f"There is no {spec} on the hub.", reason="MODEL_NOT_FOUND")
    kind, entry = chosen or _choose(spec, names, quantisation)
    if kind == "gguf" and entry:
        parts = [folder / name for name in weight_names(folder, entry)]
        obtain(parts if weights else parts[:1])
        return kind, parts[0]
    obtain([folder / name for name in settings_files(names)])
    if not weights:
        return kind, folder
    if entry is None:
        raise no_weights_error(spec, names)
    files = weight_names(folder, entry)
    # A graph's weights lie beside it, as model.onnx.data or model.onnx_data_1.
    beside = [name for name in names if kind == "onnx" and name.startswith(tuple(files))]
    obtain([folder / name for name in sorted({*files, *beside})])
    return kind, folder / entry if entry.endswith(".onnx") else folder


def _split_file(inside: str) -> tuple[str, Layout]:
    subfolder, _, name = inside.rpartition("/")
    if subfolder == "onnx":
        subfolder, name = "", inside
    return subfolder, find_layout(inside, [name])


def _choose(spec: str, names: Collection[str], quantisation: str) -> Layout:
    models = gguf_models(names)
    tag = re.compile(rf"[-_./]{re.escape(quantisation or _DEFAULT_QUANTISATION)}[-./]", re.I)
    tagged = [name for name in models if tag.search(f"/{name}")]
    if quantisation and not tagged:
        raise NotFoundError(
            f"{spec} matches no GGUF file. The repository has: {', '.join(models) or 'none'}.",
            reason="MODEL_NOT_FOUND",
        )
    others = [] if quantisation else [name for name in names if not name.endswith(".gguf")]
    return find_layout(spec.partition(":")[0], [*(tagged or models), *others])


def _explain(error: Exception, repo: str, revision: str | None) -> TercetError:
    sign_in = "set HF_TOKEN or run `hf auth login`"
    match error:
        case errors.GatedRepoError():
            return SetupError(f"{repo} is gated. Accept its terms on the hub, then {sign_in}.")
        case errors.RevisionNotFoundError():
            return NotFoundError(f"{repo} has no revision {revision!r}.", reason="MODEL_NOT_FOUND")
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return NotFoundError(
                f"{repo} is neither a path here nor a model on the hub. "
                f"If it is private, {sign_in}.",
                reason="MODEL_NOT_FOUND",
            )
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return SetupError(
                f"The disk is full, so {repo} cannot be downloaded to {constants.HF_HUB_CACHE}: "
                f"{error.strerror}. Free some space or set HF_HOME, and the download will resume.",
                reason="DISK_FULL",
            )
    cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
    return SetupError(
        f"{repo} is not on this machine, or not all of it, and downloading it failed: {cause}.",
        reason="DOWNLOAD_FAILED",
    )
