"""What every kind of tokenizer file is reduced to."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Spec = dict[str, Any]
"""A tokenizer in the JSON form of the tokenizers library."""

MAX_TOKEN_LENGTH = 4096
"""Finding a token's merges takes time quadratic in its length."""

WORD_START = "▁"

PADDING = re.compile(r"\[PAD\d+\]")
"""GGUF converters fill the vocabulary with these up to the width of the model's output."""

# Byte-level vocabularies spell each byte as one visible character, as GPT-2 did.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(0x100) if byte not in _VISIBLE]
BYTE_ALPHABET = "".join(
    chr(byte if byte in _VISIBLE else 0x100 + _HIDDEN.index(byte)) for byte in range(0x100)
)


@dataclass(frozen=True)
class TokenizerFiles:
    """The quickly read facts about a tokenizer, and a way to do the slow part.

    Attributes:
        digest: A hash of everything that `convert` reads.
        named_tokens: The tokens that a template knows by name, such as "bos_token", as text or id.
        eos_ids: Further tokens that the files say end the output.
        chat_templates: Jinja source by name; "default" and "tool_use" are the names that count.
    """

    name: str
    digest: str
    convert: Callable[[], Spec]
    named_tokens: Mapping[str, str | int] = field(default_factory=dict)
    eos_ids: Sequence[int] = ()
    chat_templates: Mapping[str, str] = field(default_factory=dict)


def new_spec(model: Spec, added_tokens: Iterable[Spec], **components: Spec | None) -> Spec:
    """A whole tokenizer. `components` are its normalizer, pre_tokenizer, decoder and so on."""
    return {"version": "2.0", "model": model, "added_tokens": list(added_tokens), **components}


def added_token(token_id: int, content: str, *, special: bool = False, **flags: bool) -> Spec:
    """A token that is matched in the text before the model sees it."""
    defaults = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": token_id, "content": content, "special": special, **defaults, **flags}


def regex(pattern: str) -> Spec:
    """A regular expression, in the dialect that tiktoken's are written in."""
    return {"Regex": {"pattern": pattern, "syntax": "fancy_regex"}}


def split_on(*patterns: str) -> Spec:
    """A pre-tokenizer that applies each regular expression in turn."""
    splits = [
        {"type": "Split", "pattern": regex(each), "behavior": "Isolated"} for each in patterns
    ]
    return {"type": "Sequence", "pretokenizers": splits}
