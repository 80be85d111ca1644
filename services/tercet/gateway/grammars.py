"""Gets a reply's grammar with as little waiting for the parser as may be."""

import asyncio
import hashlib

from tercet.gateway.backends import Backends
from tercet.gateway.served_model import ServedModel
from tercet.v1.chat_pb2 import ChatRequest
from tercet.v1.common_pb2 import ROLE_ASSISTANT, TOOL_MODE_REQUIRED
from tercet.v1.parser_pb2 import BuildGrammarRequest, BuildGrammarResponse

_LARGEST_KNOWN_BYTES = 256 * 1024
_LONGEST_KNOWN_TAIL = 1024


class GrammarSearch:
    """Begin it before rendering the prompt, and close it afterwards.

    An agent sends the same tools on every turn, so recent grammars are kept. A grammar depends on
    the prompt's tail, but that is nearly always the tail of the last conversation that ended alike,
    so the parser builds a new one on that guess while the tokenizer renders.
    """

    def __init__(self, backends: Backends, model: ServedModel, chat: ChatRequest) -> None:
        self._backends = backends
        self._model = model
        self._chat = chat
        self._needed = _restricts_anything(chat)
        last_roles = [message.role for message in chat.messages[-1:]]
        self._ending = hash((*last_roles, chat.template_options_json, bool(chat.tools)))
        # After the assistant's message the tail holds that message, and fits no other conversation.
        self._tail_recurs = last_roles != [ROLE_ASSISTANT]
        self._guess = model.known_tails.get(self._ending) if self._needed else None
        self._early = None if self._guess is None else asyncio.create_task(self._find(self._guess))

    async def result(self, prompt_tail: str) -> BuildGrammarResponse:
        if not self._needed:
            return BuildGrammarResponse()
        if self._early and prompt_tail == self._guess:
            return await self._early
        self.close()
        if self._tail_recurs and len(prompt_tail) <= _LONGEST_KNOWN_TAIL:
            self._model.known_tails[self._ending] = prompt_tail
        return await self._find(prompt_tail)

    def close(self) -> None:
        if self._early:
            self._early.cancel()

    async def _find(self, prompt_tail: str) -> BuildGrammarResponse:
        request = _grammar_request(self._chat, prompt_tail)
        known = self._model.known_grammars
        key = hashlib.sha256(request.SerializeToString()).digest()
        if (grammar := known.get(key)) is None:
            grammar = await self._backends.build_grammar(request)
            if grammar.ByteSize() <= _LARGEST_KNOWN_BYTES:
                known[key] = grammar
        return grammar


def _restricts_anything(chat: ChatRequest) -> bool:
    return bool(
        chat.tools
        or chat.tool_choice.name
        or chat.tool_choice.mode == TOOL_MODE_REQUIRED
        or chat.options.constraint.WhichOneof("kind")
        or chat.HasField("max_reasoning_tokens")
    )


def _grammar_request(chat: ChatRequest, prompt_tail: str) -> BuildGrammarRequest:
    answer, budget = chat.options.constraint, chat.max_reasoning_tokens
    return BuildGrammarRequest(
        tools=chat.tools,
        tool_choice=chat.tool_choice,
        answer=answer if answer.WhichOneof("kind") else None,
        prompt_tail=prompt_tail,
        max_reasoning_tokens=budget if chat.HasField("max_reasoning_tokens") else None,
    )
