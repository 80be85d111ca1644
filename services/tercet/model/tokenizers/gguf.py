"""Reads the tokenizer of a GGUF file."""

from pathlib import Path

from tercet.errors import SetupError
from tercet.model.gguf import Metadata, read_gguf
from tercet.model.tokenizers.files import TokenizerFiles
from tercet.model.tokenizers.gguf_kinds import CONVERTERS
from tercet.model.tokenizers.gguf_tokens import KEY_PREFIX, GgufTokens

_ID_KEYS = {
    "bos_token": ("bos_token_id", "cls_token_id"),
    "eos_token": ("eos_token_id",),
    "unk_token": ("unknown_token_id",),
    "sep_token": ("seperator_token_id",),  # The format's own spelling.
    "pad_token": ("padding_token_id",),
    "mask_token": ("mask_token_id",),
}
_TEMPLATE_KEYS = {
    "default": "tokenizer.chat_template",
    "tool_use": "tokenizer.chat_template.tool_use",
}
_DEFAULT_IDS = {
    "llama": {"unk_token": 0, "bos_token": 1, "eos_token": 2},
    "bert": {"unk_token": 100, "bos_token": 101, "sep_token": 102},
    "t5": {"eos_token": 1, "unk_token": 2},
}


def read_gguf_tokenizer(path: Path) -> TokenizerFiles:
    """Read only the metadata, and leave the long lists in it until they are converted."""
    metadata = read_gguf(path).metadata
    kind = metadata.require(KEY_PREFIX + "model", str)
    if kind not in CONVERTERS:
        raise SetupError(
            f"{path} has a vocabulary of the kind {kind[:80]!r}. "
            f"Tercet reads {', '.join(CONVERTERS)}."
        )
    named_ids = dict(_DEFAULT_IDS.get(kind, {}))
    for name, keys in _ID_KEYS.items():
        if ids := _ids(metadata, *keys):
            named_ids[name] = ids[0]
    return TokenizerFiles(
        name=str(path),
        digest=metadata.digest(KEY_PREFIX, "general.name", "general.architecture"),
        convert=lambda: CONVERTERS[kind](GgufTokens(metadata, named_ids)),
        named_tokens=named_ids,
        eos_ids=_ids(metadata, "eot_token_id", "eom_token_id"),
        chat_templates={
            name: metadata.require(key, str)
            for name, key in _TEMPLATE_KEYS.items()
            if key in metadata
        },
    )


def _ids(metadata: Metadata, *keys: str) -> list[int]:
    return [metadata.require(KEY_PREFIX + key, int) for key in keys if KEY_PREFIX + key in metadata]
