"""The token lists in a GGUF file, which every kind of vocabulary is built from."""

import math
import re
from enum import IntEnum

from tercet.errors import SetupError, check_limit
from tercet.model.gguf import Metadata
from tercet.model.tokenizers.files import MAX_TOKEN_LENGTH, PADDING, Spec, added_token, new_spec

KEY_PREFIX = "tokenizer.ggml."


class TokenKind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4


_MATCHED_WHOLE = (TokenKind.UNKNOWN, TokenKind.CONTROL, TokenKind.USER_DEFINED)


class GgufTokens:
    """The parts of a vocabulary that every kind has, checked against each other."""

    def __init__(self, metadata: Metadata, named_ids: dict[str, int]) -> None:
        self.metadata = metadata
        self.texts = metadata.require_list(KEY_PREFIX + "tokens", str)
        longest = max(map(len, self.texts), default=0)
        check_limit(f"characters in a token of {metadata.path}", longest, MAX_TOKEN_LENGTH)
        self.kinds = self._column("token_type", TokenKind.NORMAL)
        self.named_ids = {name: at for name, at in named_ids.items() if 0 <= at < len(self.texts)}

    def flag(self, key: str, default: bool) -> bool:
        return self.metadata.optional(KEY_PREFIX + key, bool, default)

    def scores(self) -> list[float]:
        scores = self._column("scores", 0.0)
        if any(map(math.isnan, scores)):
            raise SetupError(f"{self.metadata.path} has a token whose score is not a number.")
        return scores

    def unknown_id(self) -> int:
        if "unk_token" not in self.named_ids:
            raise SetupError(f"{self.metadata.path} names no token for unknown text.")
        return self.named_ids["unk_token"]

    def ids(self) -> dict[str, int]:
        ids = {text: token_id for token_id, text in enumerate(self.texts) if text}
        if len(ids) != len(self.texts) - self.texts.count(""):
            raise SetupError(f"{self.metadata.path} lists a token twice.")
        return ids

    def merges(self) -> list[str]:
        return self.metadata.require_list(KEY_PREFIX + "merges", str)

    def spec(self, model: Spec, *, bos: bool, end: str | None = None, **components: Spec) -> Spec:
        """The whole tokenizer. `bos` and the token named `end` are the kind's defaults."""
        before = self._named("bos_token") if self.flag("add_bos_token", bos) else []
        if end == "sep_token":
            after = self._named(end) if self.flag("add_sep_token", True) else []
        else:
            after = self._named("eos_token") if self.flag("add_eos_token", bool(end)) else []
        single = [*before, {"seq": "A"}, *after]
        around = {"type": "TemplateProcessing", "single": single, "pair": [*single, {"seq": "B"}]}
        return new_spec(model, self._added(), post_processor=around, **components)

    def _named(self, name: str) -> list[Spec]:
        return [{"ids": [self.named_ids[name]]}] if name in self.named_ids else []

    def _added(self) -> list[Spec]:
        # The format has no field for it, but Phi-3's markers swallow the space after them.
        model_name = self.metadata.optional("general.name", str, "")
        swallows = re.search("phi.?3", model_name, re.IGNORECASE) is not None
        return [
            added_token(
                token_id,
                text,
                special=kind != TokenKind.USER_DEFINED,
                rstrip=swallows and text not in ("<unk>", "<s>", "<|endoftext|>"),
            )
            for token_id, (text, kind) in enumerate(zip(self.texts, self.kinds, strict=True))
            if kind in _MATCHED_WHOLE and text and not PADDING.fullmatch(text)
        ]

    def _column(self, key: str, default: float) -> list[float]:
        if KEY_PREFIX + key not in self.metadata:
            return [default] * len(self.texts)
        values: list[float] = self.metadata.require_list(KEY_PREFIX + key, float, int)
        if len(values) != len(self.texts):
            raise SetupError(
                f"{self.metadata.path} has {len(self.texts):,} tokens "
                f"but {len(values):,} entries in {KEY_PREFIX}{key}."
            )
        return values
