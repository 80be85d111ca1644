"""One loaded tokenizer, with everything that the service and the command ask of it."""

from pathlib import Path
from typing import NamedTuple

from tercet.errors import InvalidInputError
from tercet.model.source import ModelSource
from tercet.model.template import ChatTemplate
from tercet.model.tokenizers.find import find_tokenizer
from tercet.model.vocabulary import load_vocabulary
from tercet.tokenizer.chat import ChatRenderer
from tercet.tokenizer.conversation import Conversation
from tercet.tokenizer.decoder import Decoder


class Prompt(NamedTuple):
    """A conversation as the model will read it."""

    ids: list[int]
    guarded_text: str  # `unguard` gives the text that the ids spell.
    tail: str


class Tokenizer:
    """Safe to share between threads.

    Args:
        name: A MODEL, a built-in encoding, an OpenAI model's name or a .tiktoken file.
        revision: For a model on the hub.
        chat_template: A Jinja file to use in place of the model's.
    """

    def __init__(
        self, name: str, revision: str | None = None, chat_template: Path | None = None
    ) -> None:
        source = find_tokenizer(name, revision)
        self.name = name
        self.vocabulary = load_vocabulary(source, chat_template)
        self.decoder = Decoder(self.vocabulary)
        self._encoder = self.vocabulary.encoder
        template = ChatTemplate.of(self.vocabulary)
        system_prompt = source.system_prompt if isinstance(source, ModelSource) else None
        markers = self.vocabulary.markers
        self.chat = ChatRenderer(template, markers, system_prompt) if template else None

    def render_chat(self, conversation: Conversation) -> Prompt:
        """Only the template's own markers become control tokens, and BOS comes once at most."""
        if self.chat is None:
            raise InvalidInputError(
                f"{self.name} has no chat template. Send plain text, or start the server with "
                "--chat-template.",
                reason="NO_CHAT_TEMPLATE",
            )
        text, tail = self.chat.render(conversation)
        ids = self._encoder.encode(text, parse_markers=True).ids
        before = self._encoder.ids_before
        if ids[: len(before)] != before:
            ids[:0] = before
        return Prompt(ids, text, tail)
