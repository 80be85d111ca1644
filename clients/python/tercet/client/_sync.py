"""The blocking client."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, Self, Unpack

import grpc

from tercet.client._connection import channel_options, gateway_address, key_metadata
from tercet.client._errors import service_errors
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


class ChatStream(Generic[Answer]):
    """A reply's events as they are written. Leaving the `with` block stops the model."""

    def __init__(self, call: Any, tools: Sequence[ToolLike], schema: Schema[Answer]) -> None:
        self._call, self._tools, self._schema = call, tools, schema
        self._responses: list[StreamChatResponse] = []
        self._unread: Iterator[Event] = iter(())  # what a loop that broke off left behind

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._call.cancel()

    def __iter__(self) -> Iterator[Event]:
        yield from self._unread
        with service_errors():
            for response in self._call:
                self._responses.append(response)
                self._unread = iter(list(response.events))
                yield from self._unread

    def reply(self) -> Reply[Answer]:
        """Wait for the rest of the stream, and return the whole reply."""
        for _ in self:
            pass
        return Reply(fold(self._responses), self._tools, self._schema)


class Client:
    """A connection to the gateway, safe to share among threads. Calls raise ServiceError.

    Args:
        address: The gateway's gRPC address; else TERCET_GATEWAY_ADDRESS, else "localhost:50051".
        api_key: The key, if the server wants one; else TERCET_API_KEY.
        credentials: For TLS, such as `grpc.ssl_channel_credentials()`.
    """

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
            grpc.secure_channel(self.address, credentials, options)
            if credentials
            else grpc.insecure_channel(self.address, options)
        )
        self._stub = ChatServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def chat(
        self,
        messages: Conversation,
        *,
        tools: Sequence[ToolLike] = (),
        schema: Schema[Answer] = None,
        timeout: float | None = None,
        **options: Unpack[ChatOptions],
    ) -> Reply[Answer]:
        """Answer a conversation.

        Args:
            messages: One user message, or the turns so far.
            tools: What the model may call. A function is described by its hints and docstring.
            schema: A type or a JSON Schema that binds the answer; see `Reply.parsed`.
            timeout: Seconds for the whole reply.
        """
        request = chat_request(messages, tools, schema, options)
        with service_errors():
            return Reply(self._stub.Chat(request, timeout, self._metadata), tools, schema)

    def stream(
        self,
        messages: Conversation,
        *,
        tools: Sequence[ToolLike] = (),
        schema: Schema[Answer] = None,
        timeout: float | None = None,
        **options: Unpack[ChatOptions],
    ) -> ChatStream[Answer]:
        """Like `chat`, with events as the model writes."""
        request = StreamChatRequest(request=chat_request(messages, tools, schema, options))
        return ChatStream(self._stub.StreamChat(request, timeout, self._metadata), tools, schema)

    def complete(
        self,
        prompt: str | Sequence[int],
        *,
        timeout: float | None = None,
        **options: Unpack[CompleteOptions],
    ) -> CompleteResponse:
        """Continue text or token ids, with no chat template."""
        request = complete_request(prompt, options)
        with service_errors():
            return self._stub.Complete(request, timeout, self._metadata)
