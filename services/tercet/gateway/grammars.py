"""Asks the parser for a reply's grammar, unless it needs none or the answer is known."""

import hashlib

from tercet.gateway.backends import Backends
from tercet.gateway.served_model import ServedModel
from tercet.v1.chat_pb2 import ChatRequest
from tercet.v1.common_pb2 import TOOL_MODE_REQUIRED
from tercet.v1.parser_pb2 import BuildGrammarRequest, BuildGrammarResponse

_LARGEST_KNOWN_BYTES = 256 * 1024


async def find_grammar(
    backends: Backends, model: ServedModel, chat: ChatRequest, prompt_tail: str
) -> BuildGrammarResponse:
    """An agent sends the same tools on every turn, so recent grammars are kept to save that hop."""
    request = BuildGrammarRequest(
        tools=chat.tools, tool_choice=chat.tool_choice, prompt_tail=prompt_tail
    )
    if chat.options.constraint.WhichOneof("kind"):
        request.answer.CopyFrom(chat.options.constraint)
    if chat.HasField("max_reasoning_tokens"):
        request.max_reasoning_tokens = chat.max_reasoning_tokens
    if not _restricts_anything(request):
        return BuildGrammarResponse()

    known, key = model.known_grammars, hashlib.sha256(request.SerializeToString()).digest()
    grammar = known.get(key) or await backends.build_grammar(request)
    if grammar.ByteSize() <= _LARGEST_KNOWN_BYTES:
        known[key] = grammar
    return grammar


def _restricts_anything(request: BuildGrammarRequest) -> bool:
    return bool(
        request.tools
        or request.tool_choice.name
        or request.tool_choice.mode == TOOL_MODE_REQUIRED
        or request.HasField("answer")
        or request.HasField("max_reasoning_tokens")
    )
