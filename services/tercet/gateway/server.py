"""Puts the gateway's process together: channels, core, HTTP server and ChatService."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger

from tercet.errors import UnavailableError
from tercet.gateway.backends import Backends
from tercet.gateway.core import Gateway
from tercet.gateway.http.app import build_app
from tercet.gateway.http.origins import OriginPolicy
from tercet.gateway.service import ChatService
from tercet.rpc.channel import open_channel
from tercet.rpc.ports import check_port
from tercet.rpc.server import Server
from tercet.rpc.tls import ssl_context

_RETRY_SECONDS = 0.1
_CONNECTION_BACKLOG = 1024


@dataclass(frozen=True)
class GatewayLoader:
    """Starts the gateway within an rpc server.

    Attributes:
        addresses: The gRPC targets of "tokenizer", "inference" and "parser".
    """

    addresses: Mapping[str, str]
    http_port: int
    model_aliases: Sequence[str] = ()
    cors_origins: Sequence[str] = ()
    allowed_hosts: Sequence[str] = ()

    async def __call__(self, server: Server) -> ChatService:
        """Wait for the other services, while /health says which.

        Raises:
            SetupError: They disagree on the model.
        """
        channels = {
            name: await server.resources.enter_async_context(open_channel(target, server.settings))
            for name, target in self.addresses.items()
        }
        gateway = Gateway(Backends(channels), self.model_aliases)
        origins = OriginPolicy(server.settings, self.cors_origins, self.allowed_hosts)
        await self._listen(server, build_app(gateway, server, origins, channels))
        while True:
            try:
                await gateway.readiness.check()
                break
            except UnavailableError as error:
                server.problem = server.calls.refusal = str(error)
                await asyncio.sleep(_RETRY_SECONDS)
        server.watch(gateway.readiness.problem, restart=False)
        return ChatService(gateway)

    async def _listen(self, server: Server, app: web.Application) -> None:
        host = server.settings.host
        check_port(host, self.http_port)
        server_logger.addFilter(_is_our_fault)
        # Cancelling a handler when its client leaves is what frees the engine.
        runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1
        )
        await runner.setup()
        server.resources.push_async_callback(runner.cleanup)
        tls = ssl_context(server.settings)
        await web.TCPSite(
            runner, host, self.http_port, ssl_context=tls, backlog=_CONNECTION_BACKLOG
        ).start()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs malformed HTTP with a traceback that quotes it, headers and all."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError | ConnectionError)
