"""A model's tokens: their bytes, which of them are markers, and which end a turn."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tercet.model.families import find_family
from tercet.model.files import read_template_file
from tercet.model.source import ModelSource
from tercet.model.tokenizers.conversion import Conversion, blaming_file
from tercet.model.tokenizers.files import TokenizerFiles
from tercet.model.tokenizers.find import tokenizer_files

if TYPE_CHECKING:
    from tercet.model.tokenizers.encoder import Encoder

_BRACKETED = re.compile(r"[<>\[\]｜◁]")
# Gemma's vocabulary adds these as ordinary text.
_HTML_TAG = re.compile(
    r"</?(a|b|i|u|s|em|strong|su[bp]|code|h[1-6]|t[rhd]|table|thead|tbody|tfoot|caption|"
    r"blockquote|html|body|img|span|div|[uo]l|li|iframe|footer)>"
)


def load_vocabulary(
    source: ModelSource | TokenizerFiles, chat_template: Path | None = None
) -> "Vocabulary":
    """Load a model's vocabulary. The operator's `chat_template`, if any, decides stop tokens too.

    Raises:
        NotFoundError: The model has no tokenizer.
        SetupError: Its tokenizer is damaged or of an unknown kind.
    """
    files = tokenizer_files(source)
    if chat_template is None:
        return Vocabulary(files, files.chat_templates)
    return Vocabulary(files, {"default": read_template_file(chat_template)})


class Vocabulary:
    """Light to load: the encoder is built only when it is first used.

    Attributes:
        size: The highest id plus one.
        token_bytes: What each id adds to a text. Empty for an id that no token has.
        drops_first_space: Whether a space that opens a text only starts a word, as in Llama 2.
        added_tokens: The tokens that are matched whole, ahead of ordinary tokenization.
        special_ids: The added tokens that the file flags as special.
        markers: The added tokens that plain text never yields: the special ones, and others that
            are markup, such as `<think>`. Added words and runs of spaces are not markers.
        named_tokens: The text of "bos_token", "eos_token" and so on.
        eos_ids: Every token that ends a turn, the tokenizer's own first.
        family: The kind of chat template, if it is a well-known one.
        chat_templates: Jinja source by name, from the operator, the files or else the family.
        fingerprint: A hash that is equal for equal vocabularies, whatever their file format.
    """

    def __init__(self, files: TokenizerFiles, chat_templates: Mapping[str, str]) -> None:
        self._name = files.name
        self._conversion = Conversion(files)
        table = self._conversion.table()
        self.size = len(table.token_bytes)
        self.token_bytes = table.token_bytes
        self.drops_first_space = table.drops_first_space
        self.fingerprint = table.fingerprint

        self._added = table.added_tokens
        self.added_tokens: dict[str, int] = {each["content"]: each["id"] for each in self._added}
        self.special_ids: frozenset[int] = frozenset(
            each["id"] for each in self._added if each["special"]
        )
        template = "\n".join(chat_templates.values())
        self.markers = {
            text: token_id
            for text, token_id in self.added_tokens.items()
            if token_id in self.special_ids or _is_markup(text, template)
        }

        self.family = find_family(template or None, self.added_tokens)
        self.chat_templates = dict(chat_templates)
        if not template and self.family and self.family.template:
            self.chat_templates["default"] = self.family.template

        named_ids = {name: self._id_of(token) for name, token in files.named_tokens.items()}
        self.named_tokens = {
            name: self._text_of(token) if isinstance(token, int) else token
            for name, token in files.named_tokens.items()
            if isinstance(token, str) or named_ids[name] is not None
        }
        self.bos_id = named_ids.get("bos_token")
        stops = [named_ids.get("eos_token"), *map(self._id_of, files.eos_ids)]
        stops += map(self.added_tokens.get, self.family.stop_tokens if self.family else ())
        self.eos_ids = tuple(dict.fromkeys(each for each in stops if each is not None))

    def encode(self, text: str) -> list[int]:
        """The ids of plain text: no BOS is added, and marker text stays text."""
        return self.encoder.encode(text).ids

    @cached_property
    def encoder(self) -> "Encoder":
        """Building this takes about half a second and 100 MB."""
        from tercet.model.tokenizers.encoder import Encoder

        markers = [each for each in self._added if each["content"] in self.markers]
        with blaming_file(self._name):
            return Encoder(self._conversion.spec_json(), markers)

    def _id_of(self, token: str | int) -> int | None:
        if isinstance(token, int):
            return token if 0 <= token < self.size else None
        if token in self.added_tokens:
            return self.added_tokens[token]
        piece = token.encode(errors="replace")
        return self.token_bytes.index(piece) if piece and piece in self.token_bytes else None

    def _text_of(self, token_id: int) -> str:
        added = (text for text, each in self.added_tokens.items() if each == token_id)
        return next(added, self.token_bytes[token_id].decode(errors="replace"))


def _is_markup(added_token: str, template: str) -> bool:
    if len(added_token) < 2 or re.fullmatch(r"[\w\s▁]+", added_token):
        return False
    if added_token in template:
        return True
    return bool(_BRACKETED.search(added_token)) and not _HTML_TAG.fullmatch(added_token)
