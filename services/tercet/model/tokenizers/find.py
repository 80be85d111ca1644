"""Finds the tokenizer that a model has, or that a name stands for."""

import re

from tercet.errors import NotFoundError
from tercet.model.files import path_exists, typed_path
from tercet.model.locate import locate_model
from tercet.model.source import ModelSource
from tercet.model.tokenizers.checkpoint import read_checkpoint_tokenizer
from tercet.model.tokenizers.conversion import blaming_file
from tercet.model.tokenizers.files import TokenizerFiles
from tercet.model.tokenizers.gguf import read_gguf_tokenizer
from tercet.model.tokenizers.tiktoken import ENCODINGS, encoding_for, read_encoding, read_rank_file

_RANK_FILE = re.compile(r"(.*\.tiktoken)(?::([\w.-]+))?", re.IGNORECASE)


def find_tokenizer(name: str, revision: str | None = None) -> ModelSource | TokenizerFiles:
    """Like `locate_model`, but also for tiktoken's encodings and files, and a tokenizer.json."""
    name = name.strip()
    path = typed_path(name)
    if rank_file := _RANK_FILE.fullmatch(name):
        return read_rank_file(typed_path(rank_file[1]), rank_file[2])
    exists = path_exists(path)
    if exists and path.name == "tokenizer.json":
        return ModelSource(name, path.absolute().parent, "checkpoint")
    if not exists and "/" not in name:
        if encoding := encoding_for(name):
            return read_encoding(encoding)
        # Hub ids have an owner, so a bare word is a mistyped encoding and is not looked up.
        if not re.match(r"(?i)ollama:|.*\.gguf$", name):
            raise NotFoundError(
                f"There is no encoding, file or folder {name!r}. The built-in encodings are "
                f"{', '.join(sorted(ENCODINGS))}, and a hub id has the form OWNER/NAME.",
                reason="MODEL_NOT_FOUND",
            )
    return locate_model(name, weights=False, revision=revision)


def tokenizer_files(source: ModelSource | TokenizerFiles) -> TokenizerFiles:
    """Read the quick facts about a model's tokenizer."""
    if isinstance(source, TokenizerFiles):
        return source
    if source.kind == "gguf":
        return read_gguf_tokenizer(source.path)
    with blaming_file(source.name):
        return read_checkpoint_tokenizer(source)
