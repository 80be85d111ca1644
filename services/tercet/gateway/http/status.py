"""The endpoints that describe the server: its models, health and metrics."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import grpc
from aiohttp import web

from tercet.errors import UnavailableError
from tercet.gateway.core import Gateway
from tercet.gateway.http.respond import Json, json_response
from tercet.gateway.served_model import ServedModel
from tercet.rpc.metrics import CONTENT_TYPE, gather_metrics
from tercet.rpc.server import Server


@dataclass(frozen=True)
class Status:
    gateway: Gateway
    server: Server
    channels: Mapping[str, grpc.aio.Channel]
    started_at: int = field(default_factory=lambda: int(time.time()))

    async def list_models(self, request: web.Request) -> web.Response:
        """List the served model, under each of its names."""
        model = await self.gateway.model()
        names = [model.engine.name, *self.gateway.model_aliases]
        return json_response(
            {"object": "list", "data": [self._card(name, model) for name in names]}
        )

    async def get_model(self, request: web.Request) -> web.Response:
        """Describe the served model."""
        name = request.match_info["model"]
        return json_response(self._card(name, await self.gateway.model(name)))

    async def get_health(self, request: web.Request) -> web.Response:
        """Ask each service now whether it can serve."""
        if self.server.calls.refusal:
            raise UnavailableError(self.server.calls.refusal)
        await self.gateway.readiness.check()
        return json_response({"status": "ok"})

    async def get_metrics(self, request: web.Request) -> web.Response:
        """Report the metrics of all four services."""
        # Not an admitted call, since metrics matter most when the server is full.
        self.server.calls.keys.identify(request.headers)
        page = await gather_metrics(self.channels)
        return web.Response(body=page, headers={"Content-Type": CONTENT_TYPE})

    def _card(self, name: str, model: ServedModel) -> Json:
        return {
            "id": name,
            "object": "model",
            "created": self.started_at,
            "owned_by": "tercet",
            "max_model_len": model.engine.context_tokens,
            "device": model.engine.device,
            "precision": model.engine.precision,
        }
