"""Channels from one service to another."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self, cast

import grpc

from tercet.rpc.calls import current_call
from tercet.rpc.settings import ServerSettings
from tercet.rpc.tls import channel_credentials

AFFINITY_HEADER = "tercet-affinity"

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.lb_policy_name", "round_robin"),
    # A restarted service is found again within a second, not after gRPC's two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # Streams to a machine that vanished end with an error.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
)


def open_channel(target: str, settings: ServerSettings) -> grpc.aio.Channel:
    """A channel whose calls carry the API key, and the current request's id, trace and deadline."""
    credentials = channel_credentials(settings)
    if credentials and not target.startswith("unix:"):
        channel = grpc.aio.secure_channel(target, credentials, _OPTIONS)
    else:
        channel = grpc.aio.insecure_channel(target, _OPTIONS)
    return cast(grpc.aio.Channel, _OnwardChannel(channel, settings))


class _OnwardChannel:
    """Adds to each call as it starts. gRPC's interceptors would add work to every message."""

    def __init__(self, channel: grpc.aio.Channel, settings: ServerSettings) -> None:
        self._channel = channel
        self._key_headers = [("authorization", f"Bearer {key}") for key in settings.api_key[:1]]

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._channel, name)
        if name in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
            return lambda *args, **kwargs: partial(self._start, attribute(*args, **kwargs))
        return attribute

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._channel.close(None)

    def _start(
        self,
        method: Callable[..., Any],
        *request: object,
        metadata: Iterable[tuple[str, str]] | None = None,
        timeout: float | None = None,
        **options: object,
    ) -> Any:
        headers = [*self._key_headers, *(metadata or ())]
        if call := current_call.get():
            headers += call.onward_headers.items()
            if timeout is None and call.deadline is not None:
                timeout = call.deadline - time.monotonic()
        return method(*request, metadata=tuple(headers), timeout=timeout, **options)
