"""TokenizerService: translates between protobuf and the core."""

from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

from tokenizers import Encoding

from tercet.errors import InvalidInputError, NotFoundError, check_limit
from tercet.limits import MAX_MESSAGES, MAX_TOOLS
from tercet.model.tokenizers.encoder import unguard
from tercet.model.tokenizers.tiktoken import encoding_for
from tercet.rpc.handlers import Context, compute, send
from tercet.tokenizer.conversation import Conversation, Message, Tool, ToolCall
from tercet.tokenizer.core import Tokenizer
from tercet.tokenizer.decoder import Decoded, Decoder, DecodeStream
from tercet.tokenizer.packing import fill_ids
from tercet.v1 import common_pb2
from tercet.v1 import tokenizer_pb2 as pb

MAX_BATCH = 65_536
MAX_TEXT_CHARACTERS = 12 * 2**20
MAX_IDS = 4 * 2**20
MAX_TOOL_CALLS = 20_000

# Work up to a millisecond or two runs on the event loop.
_INLINE_BYTES = 128 * 1024
_INLINE_IDS = 4096
_BYTES_PER_ITEM = 256

_ROLES = {
    common_pb2.ROLE_SYSTEM: "system",
    common_pb2.ROLE_DEVELOPER: "developer",
    common_pb2.ROLE_USER: "user",
    common_pb2.ROLE_ASSISTANT: "assistant",
    common_pb2.ROLE_TOOL: "tool",
}


class TokenizerService:
    """Serves the tokenizers that the operator loaded. The first is the default."""

    def __init__(self, tokenizers: Sequence[Tokenizer]) -> None:
        self._tokenizers = {tokenizer.name: tokenizer for tokenizer in tokenizers}
        # An encoding and the OpenAI models that use it are names for the same thing.
        self._by_encoding = {encoding_for(each.name): each for each in tokenizers}
        self._by_encoding.pop(None, None)
        self._default = tokenizers[0]
        infos = map(_describe, self._tokenizers.values())
        self._listing = pb.ListTokenizersResponse(tokenizers=infos)

    async def ListTokenizers(
        self, request: pb.ListTokenizersRequest, context: Context
    ) -> pb.ListTokenizersResponse:
        return self._listing

    async def Encode(self, request: pb.EncodeRequest, context: Context) -> pb.EncodeResponse:
        encode, texts, large = self._encoding(request)

        def respond() -> pb.EncodeResponse:
            response = pb.EncodeResponse()
            for text in texts:
                fill_ids(response.results.add(), encode(text))
            return response

        return await compute(respond, large=large)

    async def CountTokens(
        self, request: pb.CountTokensRequest, context: Context
    ) -> pb.CountTokensResponse:
        encode, texts, large = self._encoding(request)
        counts = await compute(lambda: [len(encode(text)) for text in texts], large=large)
        return pb.CountTokensResponse(token_counts=counts)

    async def Decode(self, request: pb.DecodeRequest, context: Context) -> pb.DecodeResponse:
        decoder = self._find(request.tokenizer).decoder
        check_limit("id lists", len(request.inputs), MAX_BATCH, field="inputs")
        id_count = sum(len(each.ids) for each in request.inputs)
        check_limit("ids", id_count, MAX_IDS, field="inputs")

        def respond() -> pb.DecodeResponse:
            inputs = [each.ids[:] for each in request.inputs]
            decoder.check_size(inputs)
            skip = request.skip_special_tokens
            return pb.DecodeResponse(
                texts=[decoder.decode(ids, skip_special_tokens=skip) for ids in inputs],
                pieces=[pb.Pieces(pieces=decoder.pieces(ids)) for ids in inputs]
                if request.include_pieces
                else None,
            )

        return await compute(respond, large=id_count + len(request.inputs) > _INLINE_IDS)

    async def RenderChat(
        self, request: pb.RenderChatRequest, context: Context
    ) -> pb.RenderChatResponse:
        tokenizer = self._find(request.tokenizer)
        check_limit("messages", len(request.messages), MAX_MESSAGES, field="messages")
        check_limit("tools", len(request.tools), MAX_TOOLS, field="tools")
        size = request.ByteSize() + _BYTES_PER_ITEM * len(request.messages)
        return await compute(lambda: render_chat(tokenizer, request), large=size > _INLINE_BYTES)

    async def DecodeStream(
        self, requests: AsyncIterator[pb.DecodeStreamRequest], context: Context
    ) -> AsyncIterator[pb.DecodeStreamResponse]:
        # A client cannot begin to read before it has these, so they do not wait for the first ids.
        await send(context.send_initial_metadata(()))
        stream = None
        async for request in requests:
            if stream is None:
                decoder = self._find(request.tokenizer).decoder
                stream = DecodeStream(decoder, request.context_ids[-_INLINE_IDS:])
            check_limit("ids", len(request.ids), MAX_IDS, field="ids")
            feed = partial(_feed, decoder, stream, request)
            yield await compute(feed, large=len(request.ids) > _INLINE_IDS)
            if request.last:
                return
        yield _stream_response(stream.feed((), last=True)) if stream else pb.DecodeStreamResponse()

    def _find(self, name: str) -> Tokenizer:
        if not name:
            return self._default
        if tokenizer := self._tokenizers.get(name) or self._by_encoding.get(
            encoding_for(name[:200])
        ):
            return tokenizer
        raise NotFoundError(
            f"No tokenizer {name[:200]!r} is loaded, only {', '.join(self._tokenizers)}.",
            reason="TOKENIZER_NOT_FOUND",
            field="tokenizer",
        )

    def _encoding(
        self, request: pb.EncodeRequest | pb.CountTokensRequest
    ) -> tuple[Callable[[str], Encoding], list[str], bool]:
        """How to encode a batch, its texts, and whether it is too large for the event loop."""
        encode = partial(
            self._find(request.tokenizer).vocabulary.encoder.encode,
            add_special_tokens=request.add_special_tokens,
            parse_markers=request.parse_markers,
        )
        check_limit("texts", len(request.texts), MAX_BATCH, field="texts")
        texts = request.texts[:]
        size = sum(map(len, texts))
        check_limit("characters of text", size, MAX_TEXT_CHARACTERS, field="texts")
        return encode, texts, size + _BYTES_PER_ITEM * len(texts) > _INLINE_BYTES


def render_chat(tokenizer: Tokenizer, request: pb.RenderChatRequest) -> pb.RenderChatResponse:
    """All the work of RenderChat, from message to message."""
    prompt = tokenizer.render_chat(_conversation(request))
    check_limit("tokens in the prompt", len(prompt.ids), MAX_IDS, field="messages")
    assert tokenizer.chat is not None
    return pb.RenderChatResponse(
        ids=prompt.ids,
        prompt_tail=prompt.tail,
        vocabulary_fingerprint=tokenizer.vocabulary.fingerprint,
        template_fingerprint=tokenizer.chat.template.fingerprint,
        text=unguard(prompt.guarded_text) if request.include_text else "",
        tools_omitted=bool(request.tools)
        and not (request.spell_out_tools or tokenizer.chat.demands.shows_tools),
    )


def _conversation(request: pb.RenderChatRequest) -> Conversation:
    messages = []
    call_count = 0
    for index, each in enumerate(request.messages):
        if (role := _ROLES.get(each.role)) is None:
            raise InvalidInputError(
                f"messages[{index}] has no role.", field=f"messages[{index}].role"
            )
        calls: Sequence[ToolCall] = ()
        if sent := each.tool_calls:
            call_count += len(sent)
            check_limit("earlier tool calls", call_count, MAX_TOOL_CALLS, field="messages")
            calls = [ToolCall(call.id, call.name, call.arguments_json) for call in sent]
        messages.append(
            Message(role, each.content, each.reasoning, calls, each.tool_call_id, each.name)
        )
    tools = [
        Tool(
            tool.name,
            tool.description if tool.HasField("description") else None,
            tool.parameters_json,
        )
        for tool in request.tools
    ]
    opens = request.add_generation_prompt if request.HasField("add_generation_prompt") else None
    return Conversation(
        messages,
        tools,
        request.template_options_json,
        request.continue_last_message,
        opens,
        request.spell_out_tools,
    )


def _feed(
    decoder: Decoder, stream: DecodeStream, request: pb.DecodeStreamRequest
) -> pb.DecodeStreamResponse:
    ids = request.ids[:]
    decoder.check_size([ids])
    return _stream_response(stream.feed(ids, last=request.last))


def _stream_response(decoded: Decoded) -> pb.DecodeStreamResponse:
    response = pb.DecodeStreamResponse(text=decoded.text, token_ends=decoded.token_ends)
    for start, end in decoded.control_spans:
        response.control_spans.add(start=start, end=end)
    return response


def _describe(tokenizer: Tokenizer) -> pb.TokenizerInfo:
    vocabulary, chat = tokenizer.vocabulary, tokenizer.chat
    return pb.TokenizerInfo(
        name=tokenizer.name,
        vocabulary_size=vocabulary.size,
        bos_id=vocabulary.bos_id,
        eos_ids=vocabulary.eos_ids,
        vocabulary_fingerprint=vocabulary.fingerprint,
        template_fingerprint=chat.template.fingerprint if chat else "",
        template_options=chat.template.option_names if chat else (),
    )
