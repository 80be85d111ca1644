"""ChatService: translates between protobuf and the gateway's core."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from typing_extensions import override

from tercet.gateway.core import Gateway
from tercet.gateway.reply import fold
from tercet.rpc.handlers import Context
from tercet.v1 import chat_pb2 as pb
from tercet.v1.chat_pb2_grpc import ChatServiceServicer
from tercet.wire import assemble

DESCRIPTOR = pb.DESCRIPTOR.services_by_name["ChatService"]


class ChatService(ChatServiceServicer):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    @override
    async def Chat(self, request: pb.ChatRequest, context: Context) -> pb.ChatResponse:
        job = await self._gateway.prepare_chat(request)
        reply = await fold(self._gateway.run(job, streamed=False))
        message, invalid_calls = assemble(reply.events)
        return pb.ChatResponse(
            message=message, invalid_calls=invalid_calls, tokens=reply.tokens, finish=reply.finish
        )

    @override
    async def StreamChat(
        self, request: pb.StreamChatRequest, context: Context
    ) -> AsyncIterator[pb.StreamChatResponse]:
        job = await self._gateway.prepare_chat(request.request)
        async with aclosing(self._gateway.run(job)) as updates:
            async for update in updates:
                yield pb.StreamChatResponse(
                    events=update.events, tokens=update.tokens, finish=update.finish
                )

    @override
    async def Complete(self, request: pb.CompleteRequest, context: Context) -> pb.CompleteResponse:
        job = await self._gateway.prepare_completion(request)
        reply = await fold(self._gateway.run(job, streamed=False))
        return pb.CompleteResponse(
            text=reply.text,
            tokens=reply.tokens,
            prompt_logprobs=reply.prompt_logprobs,
            finish=reply.finish,
        )

    @override
    async def StreamComplete(
        self, request: pb.StreamCompleteRequest, context: Context
    ) -> AsyncIterator[pb.StreamCompleteResponse]:
        job = await self._gateway.prepare_completion(request.request)
        async with aclosing(self._gateway.run(job)) as updates:
            async for update in updates:
                yield pb.StreamCompleteResponse(
                    text=update.text,
                    tokens=update.tokens,
                    prompt_logprobs=update.prompt_logprobs,
                    finish=update.finish,
                )
