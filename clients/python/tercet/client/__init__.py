"""The Python client for Tercet.

    def get_weather(city: str) -> str:
        "Get the current weather in a city."
        return "17 °C"

    with Client() as client:
        reply = client.chat("What is the weather in Oslo?", tools=[get_weather])
        print(reply.tool_calls, reply.run_tools())

Messages and events are the protobuf types of `tercet.v1`, which also holds every service's stub.
"""

from tercet.client._async import AsyncChatStream, AsyncClient
from tercet.client._connection import key_metadata
from tercet.client._errors import NoAnswerError, ServiceError
from tercet.client._reply import Reply
from tercet.client._requests import ChatOptions, CompleteOptions, Options
from tercet.client._schemas import to_tool
from tercet.client._sync import ChatStream, Client

__all__ = [
    "AsyncChatStream",
    "AsyncClient",
    "ChatOptions",
    "ChatStream",
    "Client",
    "CompleteOptions",
    "NoAnswerError",
    "Options",
    "Reply",
    "ServiceError",
    "key_metadata",
    "to_tool",
]
