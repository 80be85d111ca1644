"""OpenAI's tiktoken encodings, which ship in the package, and other files in their format."""

import base64
import hashlib
import lzma
import re
from dataclasses import dataclass
from functools import partial
from importlib import resources
from pathlib import Path

from tercet.errors import NotFoundError, SetupError
from tercet.model.tokenizers.files import (
    BYTE_ALPHABET,
    MAX_TOKEN_LENGTH,
    Spec,
    TokenizerFiles,
    added_token,
    new_spec,
    split_on,
)
from tercet.model.tokenizers.splitting import find_splitting

_END_OF_TEXT = "<|endoftext|>"


@dataclass(frozen=True)
class Encoding:
    """What a rank file leaves unsaid. `models` matches the OpenAI models that use it."""

    sha256: str
    special_tokens: dict[str, int]
    models: str


ENCODINGS = {
    "o200k_base": Encoding(
        "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
        {_END_OF_TEXT: 199999, "<|endofprompt|>": 200018},
        r"(o1|o3|o4-mini|gpt-4\.[15]|(chat)?gpt-4o)(-.*)?|gpt-5.*",
    ),
    "cl100k_base": Encoding(
        "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
        {
            _END_OF_TEXT: 100257,
            "<|fim_prefix|>": 100258,
            "<|fim_middle|>": 100259,
            "<|fim_suffix|>": 100260,
            "<|endofprompt|>": 100276,
        },
        r"gpt-(4|3\.5|35)(-.*)?|(davinci|babbage)-002|text-embedding-(ada-002|3-small|3-large)",
    ),
    "p50k_base": Encoding(
        "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069",
        {_END_OF_TEXT: 50256},
        r"text-davinci-00[23]|code-(davinci|cushman)-00[12]|(davinci|cushman)-codex",
    ),
    "r50k_base": Encoding(
        "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
        {_END_OF_TEXT: 50256},
        r"gpt-?2|davinci|curie|babbage|ada|(text|code)-([a-z]+-)?(davinci|curie|babbage|ada)"
        r"(-doc|-code)?-001",
    ),
}


def encoding_for(name: str) -> str | None:
    """The built-in encoding that an encoding's or an OpenAI model's name stands for."""
    name = re.sub(r"^ft:([^:]*).*", r"\1", name.lower())
    for encoding_name, encoding in ENCODINGS.items():
        if name == encoding_name or re.fullmatch(encoding.models, name):
            return encoding_name
    return None


def read_encoding(name: str) -> TokenizerFiles:
    """One of `ENCODINGS`."""
    encoding = ENCODINGS[name]

    def convert() -> Spec:
        file = resources.files(__package__) / "encodings" / f"{name}.tiktoken.xz"
        content = lzma.decompress(file.read_bytes())
        if hashlib.sha256(content).hexdigest() != encoding.sha256:
            raise SetupError(f"The built-in {name} fails its checksum. Reinstall Tercet.")
        return _convert(name, content, name, encoding.special_tokens)

    return TokenizerFiles(name, encoding.sha256, convert, {"eos_token": _END_OF_TEXT})


def read_rank_file(path: Path, splitting: str | None) -> TokenizerFiles:
    """An operator's own file, which holds neither special tokens nor a way to split words.

    With no `splitting`, a copy of a built-in encoding is that, and others split as cl100k_base.
    """
    try:
        content = path.read_text("utf-8-sig", errors="replace").encode()
    except OSError as error:
        raise NotFoundError(f"Cannot read {path}: {error.strerror}.") from error
    canonical = b"".join(line.strip() + b"\n" for line in content.splitlines() if line.strip())
    digest = hashlib.sha256(canonical).hexdigest()
    for name, encoding in ENCODINGS.items():
        if digest == encoding.sha256 and splitting is None:
            return read_encoding(name)
    splitting = splitting or "cl100k_base"
    convert = partial(_convert, str(path), content, splitting, {})
    return TokenizerFiles(str(path), f"{digest} {splitting}", convert)


def _convert(name: str, content: bytes, splitting: str, special_tokens: dict[str, int]) -> Spec:
    pre_tokenizer = split_on(*find_splitting(splitting, name).patterns)
    ranks = _parse_ranks(name, content)
    merges = [_last_merge(token, ranks) for token in sorted(ranks, key=ranks.__getitem__)]
    model = {
        "type": "BPE",
        # In the model's own vocabulary, special tokens keep the gaps between their ids.
        "vocab": ranks | special_tokens,
        "merges": [merge for merge in merges if merge],
        "byte_level": True,
        "ignore_merges": True,
    }
    added = [added_token(rank, text, special=True) for text, rank in special_tokens.items()]
    return new_spec(model, added, pre_tokenizer=pre_tokenizer, decoder={"type": "ByteLevel"})


def _parse_ranks(name: str, content: bytes) -> dict[str, int]:
    lines = content.splitlines()
    ranks: dict[str, int] = {}
    taken = set()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            encoded, rank_text = line.split()
            raw, rank = base64.b64decode(encoded, validate=True), int(rank_text)
        except ValueError:
            raise SetupError(f"{name}, line {number}: expected base64 and then a rank.") from None
        token = raw.decode("latin-1").translate(BYTE_ALPHABET)
        if token in ranks or rank in taken:
            raise SetupError(f"{name}, line {number}: this token or rank was given before.")
        if rank < 0 or not 0 < len(token) <= MAX_TOKEN_LENGTH:
            raise SetupError(f"{name}, line {number}: the rank or the token is out of range.")
        ranks[token] = rank
        taken.add(rank)
    for byte, letter in enumerate(BYTE_ALPHABET):
        if letter not in ranks:
            raise SetupError(f"{name} has no token for the byte {byte:#04x}, so would lose text.")
    return ranks


def _last_merge(token: str, ranks: dict[str, int]) -> list[str] | None:
    """The two parts that tiktoken joins last to make `token`, if it can make it at all."""
    never = float("inf")
    parts = list(token)
    pair_ranks = [ranks.get(token[at : at + 2], never) for at in range(len(token) - 1)]
    while len(parts) > 2:
        if (best := min(pair_ranks)) == never:
            return None
        at = pair_ranks.index(best)
        parts[at] += parts.pop(at + 1)
        del pair_ranks[at]
        if at:
            pair_ranks[at - 1] = ranks.get(parts[at - 1] + parts[at], never)
        if at < len(pair_ranks):
            pair_ranks[at] = ranks.get(parts[at] + parts[at + 1], never)
    return parts if len(parts) == 2 else None
