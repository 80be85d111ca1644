"""Renders a conversation as the text of a prompt."""

import secrets
from collections.abc import Collection
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tercet.errors import InvalidInputError
from tercet.model.template import ChatTemplate
from tercet.model.tokenizers.encoder import GUARD, unguard
from tercet.tokenizer.conversation import SYSTEM_ROLES, Conversation, Message
from tercet.tokenizer.demands import find_demands
from tercet.tokenizer.guard import MarkerGuard
from tercet.tokenizer.history import HistoryAdapter
from tercet.tokenizer.plain_tools import spell_out_tools

# Some templates look for this text, which transformers appends to a message that is to go on.
_CONTINUE_TAG = "CONTINUE_FINAL_MESSAGE_TAG"
_END_OF_INPUT = f"{secrets.randbits(100):031d}"
_REMEMBERED_TAILS = 64
_LONGEST_REMEMBERED = 1024


class Rendered(NamedTuple):
    """A prompt's text with its guards still in, and the part that follows the last input."""

    guarded_text: str
    tail: str


class ChatRenderer:
    """One template, fitted to one vocabulary's markers. Safe to share between threads."""

    def __init__(
        self, template: ChatTemplate, markers: Collection[str], system_prompt: str | None = None
    ) -> None:
        self.template = template
        self.demands = find_demands(template)
        self._adapter = HistoryAdapter(template, self.demands, MarkerGuard(markers, template))
        self._system_prompt = system_prompt
        self._tails: dict[tuple[object, ...], str] = {}

    def render(self, conversation: Conversation) -> Rendered:
        """Raises InvalidInputError if the conversation is malformed or the template refuses it."""
        _check(conversation)
        messages = list(conversation.messages)
        if conversation.continue_last_message:
            messages[-1] = _tagged(messages[-1])
        text = self._render(conversation, messages)
        return Rendered(text, self._tail(conversation, messages, text))

    def _render(self, conversation: Conversation, messages: list[Message]) -> str:
        if conversation.spell_out_tools:
            messages = spell_out_tools(messages, conversation.tools, self.demands)
        adapted = self._adapter.messages(messages)
        if self._system_prompt and not any(m.role in SYSTEM_ROLES for m in messages):
            adapted[:0] = self._adapter.messages([Message("system", self._system_prompt)])
        tools = self._adapter.tools(conversation.tools)
        options = self._adapter.options(conversation.template_options_json)
        opens = conversation.add_generation_prompt
        try:
            text = self.template.render(
                adapted,
                tools,
                add_generation_prompt=not conversation.continue_last_message and opens is not False,
                options=options,
            )
        except InvalidInputError as error:
            error.args = (unguard(str(error)),)
            raise
        return _left_open(text, messages) if conversation.continue_last_message else text

    def _tail(self, conversation: Conversation, messages: list[Message], text: str) -> str:
        """What follows the last text that is not the assistant's.

        Searching for that text would let a user who types "assistant" move the tail. So the
        conversation is rendered again with that place marked, unless a known tail fits.
        """
        arranged = self._adapter.arrange(messages)
        role, options = arranged[-1][1].role, conversation.template_options_json
        key = (role, options, conversation.add_generation_prompt, bool(conversation.tools))
        if (known := self._tails.get(key)) and text.endswith(known):
            return known

        inputs = [index for index, message in arranged if message.role != "assistant"]
        if not inputs:
            return unguard(text)
        marked = list(messages)
        last = marked[inputs[-1]]
        marked[inputs[-1]] = last._replace(content=last.content + _END_OF_INPUT)
        try:
            after = self._render(conversation, marked).rpartition(_END_OF_INPUT)[2]
        except InvalidInputError:  # The template reads that text as JSON, which the mark broke.
            after = text.rpartition(last.content.strip()[-8:] or _END_OF_INPUT)[2]
        # The mark may have changed what the template wrote, so keep what both renderings share.
        shared = sum(takewhile(bool, map(eq, reversed(text), reversed(after))))
        tail = text[len(text) - shared :]
        if role == "assistant":
            return unguard(tail)
        # A few templates put the tools or the system text last, and markers typed there are text.
        tail = tail.rpartition(GUARD)[2]
        if len(options) + len(tail) <= _LONGEST_REMEMBERED:
            if len(self._tails) >= _REMEMBERED_TAILS:
                self._tails.clear()
            self._tails[key] = tail
        return tail


def _check(conversation: Conversation) -> None:
    messages = conversation.messages
    if not messages:
        raise InvalidInputError("A conversation needs at least one message.", field="messages")
    if not conversation.continue_last_message:
        return
    if messages[-1].role != "assistant" or messages[-1].tool_calls:
        raise InvalidInputError(
            "To be continued, the last message must be the assistant's and have no calls.",
            field="continue_last_message",
        )
    if conversation.add_generation_prompt:
        raise InvalidInputError(
            "A prompt cannot both continue the last message and open a new one.",
            field="add_generation_prompt",
        )


def _tagged(message: Message) -> Message:
    if message.reasoning and not message.content:
        return message._replace(reasoning=f"{message.reasoning}{_CONTINUE_TAG} ")
    return message._replace(content=f"{message.content}{_CONTINUE_TAG} ")


def _left_open(text: str, messages: list[Message]) -> str:
    """Cut off whatever the template wrote after the message that is to go on."""
    before, _, after = text.rpartition(_CONTINUE_TAG)
    typed_earlier = sum(message.content.count(_CONTINUE_TAG) for message in messages[:-1])
    if text.count(_CONTINUE_TAG) <= typed_earlier:
        raise InvalidInputError(
            "The chat template drops the text of the last message, so it cannot be continued.",
            field="continue_last_message",
        )
    # A template that trimmed the space after the tag would have trimmed the message's own too.
    return before if after.startswith(" ") else before.rstrip()
