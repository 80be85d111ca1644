"""The asyncio client."""

# ruff: noqa: ASYNC109 - unlike asyncio.timeout, `timeout` is a deadline that the server sees too

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, Generic, Self, Unpack

import grpc

from tercet.client._connection import channel_options, gateway_address, key_metadata
from tercet.client._errors import ServiceError, service_errors
from tercet.client._reply import Answer, Reply, Schema, fold
from tercet.client._requests import (
    ChatOptions,
    CompleteOptions,
    Conversation,
    chat_request,
    complete_request,
)
from tercet.client._schemas import ToolLike
from tercet.v1.chat_pb2 import CompleteResponse, StreamChatRequest, StreamChatResponse
from tercet.v1.chat_pb2_grpc import ChatServiceStub
from tercet.v1.common_pb2 import Event


class AsyncChatStream(Generic[Answer]):
    """A reply's events as they are written. Leaving the `async with` block stops the model."""

    def __init__(self, call: Any, tools: Sequence[ToolLike], schema: Schema[Answer]) -> None:
        self._call, self._tools, self._schema = call, tools, schema
        self._responses: list[StreamChatResponse] = []
        self._unread: Iterator[Event] = iter(())  # what a loop that broke off left behind

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._call.cancel()

    async def __aiter__(self) -> AsyncIterator[Event]:
        for event in self._unread:
            yield event
        if self._call.cancelled():  # gRPC would raise as if the caller's own task were cancelled
            raise ServiceError("The stream was cancelled.", grpc.StatusCode.CANCELLED, None)
        with service_errors():
            # Unlike gRPC's iterator, `read` reports a failure every time.
            while response := await self._call.read():
                self._responses.append(response)
                self._unread = iter(response.events)
                for event in self._unread:
                    yield event

    async def reply(self) -> Reply[Answer]:
        """Wait for the rest of the stream, and return the whole reply."""
        async for _ in self:
            pass
        return Reply(fold(self._responses), self._tools, self._schema)


class AsyncClient:
    """`Client` for asyncio, with the same arguments. Create it inside the running loop."""

    def __init__(
        self,
        address: str | None = None,
        *,
        api_key: str | None = None,
        credentials: grpc.ChannelCredentials | None = None,
    ) -> None:
        self.address = gateway_address(address)
        self._metadata = key_metadata(api_key)
        options = channel_options(self.address)
        self._channel = (
            grpc.aio.secure_channel(self.address, credentials, options)
            if credentials
            else grpc.aio.insecure_channel(self.address, options)
        )
        self._stub = ChatServiceStub(self._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    async def chat(
        self,
        messages: Conversation,
        *,
        tools: Sequence[ToolLike] = (),
        schema: Schema[Answer] = None,
        timeout: float | None = None,
        **options: Unpack[ChatOptions],
    ) -> Reply[Answer]:
        """Answer a conversation; see `Client.chat`."""
        request = chat_request(messages, tools, schema, options)
        with service_errors():
            response = await self._stub.Chat(request, timeout=timeout, metadata=self._metadata)
        return Reply(response, tools, schema)

    def stream(
        self,
        messages: Conversation,
        *,
        tools: Sequence[ToolLike] = (),
        schema: Schema[Answer] = None,
        timeout: float | None = None,
        **options: Unpack[ChatOptions],
    ) -> AsyncChatStream[Answer]:
        """Like `chat`, with events as the model writes."""
        request = StreamChatRequest(request=chat_request(messages, tools, schema, options))
        call = self._stub.StreamChat(request, timeout=timeout, metadata=self._metadata)
        return AsyncChatStream(call, tools, schema)

    async def complete(
        self,
        prompt: str | Sequence[int],
        *,
        timeout: float | None = None,
        **options: Unpack[CompleteOptions],
    ) -> CompleteResponse:
        """Continue text or token ids, with no chat template."""
        request = complete_request(prompt, options)
        with service_errors():
            return await self._stub.Complete(request, timeout=timeout, metadata=self._metadata)
