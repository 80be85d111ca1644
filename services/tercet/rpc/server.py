"""One service's process: listen, load, serve, drain."""

import asyncio
import gc
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import grpc
import prometheus_client
import structlog
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tercet.rpc import lifeline, metrics
from tercet.rpc.calls import Calls
from tercet.rpc.handlers import build_handler
from tercet.rpc.logs import configure_logs
from tercet.rpc.ports import check_port
from tercet.rpc.settings import MAX_MESSAGE_BYTES, ServerSettings, address
from tercet.rpc.tls import server_credentials
from tercet.v1 import metrics_pb2, metrics_pb2_grpc

if sys.platform == "win32":
    from asyncio import run as run_loop
else:
    from uvloop import run as run_loop

Loader = Callable[["Server"], Awaitable[object]]
"""Makes the servicer. Slow work belongs in a thread, so that health checks are answered."""

HealthCheck = Callable[[], Awaitable[str | None]]
"""Says in a sentence what is wrong, or None when nothing is."""

_HEALTH_INTERVAL_SECONDS = 0.5
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or two servers would share a port in silence
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A client may ping as often as it likes while it waits on a long, silent call.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_ping_strikes", 0),
    # A client that vanished is noticed, and its streams are let go.
    ("grpc.keepalive_time_ms", 60_000),
)

log = structlog.get_logger()


class Server:
    """A listening server, as the service that it hosts sees it."""

    def __init__(self, name: str, service: ServiceDescriptor, settings: ServerSettings) -> None:
        self.name = name
        self.settings = settings
        self.port = 0
        self.calls = Calls(name, settings)
        self.resources = AsyncExitStack()
        """Closed after the drain."""
        self.problem: str | None = f"The {name} service is still loading."
        """Why health says NOT_SERVING; None while it says SERVING."""
        self.calls.refusal = self.problem

        self._service = service
        self._servicer: object = None
        self._checks: list[tuple[HealthCheck, lifeline.State]] = []
        self._drains: list[Callable[[], Awaitable[object]]] = []
        self._health = health.aio.HealthServicer()  # type: ignore[attr-defined]
        self._grpc = grpc.aio.server(options=_OPTIONS)

    def watch(self, check: HealthCheck, *, restart: bool = True) -> None:
        """Let `check` decide this server's health. Without `restart`, the fault is another's."""
        self._checks.append((check, lifeline.State.BROKEN if restart else lifeline.State.WAITING))

    def on_drain(self, drain: Callable[[], Awaitable[object]]) -> None:
        """Run `drain` beside gRPC's own, such as for an HTTP server in the same process."""
        self._drains.append(drain)

    async def _listen(self, port: int) -> None:
        self._grpc.add_generic_rpc_handlers(
            [build_handler(self._service, lambda: self._servicer, self.calls)]
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._grpc)
        metrics_pb2_grpc.add_MetricsServiceServicer_to_server(
            metrics.MetricsService(self.calls.keys), self._grpc
        )
        if self.settings.reflection:
            own = [self._service, metrics_pb2.DESCRIPTOR.services_by_name["MetricsService"]]
            names = [health.SERVICE_NAME, reflection.SERVICE_NAME, *(s.full_name for s in own)]
            reflection.enable_server_reflection(names, self._grpc)

        host = self.settings.host
        check_port(host, port)
        if credentials := server_credentials(self.settings):
            self.port = self._grpc.add_secure_port(address(host, port), credentials)
        else:
            self.port = self._grpc.add_insecure_port(address(host, port))
        if self.settings.metrics_port:
            check_port(host, self.settings.metrics_port)
            exporter, _ = prometheus_client.start_http_server(self.settings.metrics_port, host)
            self.resources.callback(exporter.server_close)
            self.resources.callback(exporter.shutdown)
        await self._publish_health()
        await self._grpc.start()

    async def _load(self, load: Loader) -> None:
        self._servicer = await load(self)
        self.problem = self.calls.refusal = None
        await self._check_health()
        log.info("serving", address=address(self.settings.host, self.port))

    async def _monitor(self) -> None:
        while True:
            await asyncio.sleep(_HEALTH_INTERVAL_SECONDS)
            await self._check_health()

    async def _check_health(self) -> None:
        problem, state = None, lifeline.State.SERVING
        for check, failed_state in self._checks:
            if problem := await check():
                state = failed_state
                break
        if problem != self.problem:
            log.warning("unhealthy", problem=problem) if problem else log.info("healthy")
        self.problem = problem
        await self._publish_health()
        metrics.TASKS.set(len(asyncio.all_tasks()))
        lifeline.report(state)

    async def _publish_health(self) -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", self._service.full_name):
            await self._health.set(name, statuses.NOT_SERVING if self.problem else statuses.SERVING)

    async def _drain(self) -> None:
        self.problem = self.calls.refusal = f"The {self.name} service is shutting down."
        await self._health.enter_graceful_shutdown()
        # The port stays open meanwhile, so that callers hear NOT_SERVING and a clear refusal.
        await asyncio.gather(
            self.calls.finished(self.settings.drain_seconds), *(drain() for drain in self._drains)
        )
        await self._grpc.stop(grace=0.2)  # for the last statuses to leave
        await self.resources.aclose()
        self.calls.close()


@asynccontextmanager
async def running(
    name: str, service: ServiceDescriptor, load: Loader, settings: ServerSettings, port: int = 0
) -> AsyncIterator[Server]:
    """Serve on the current event loop within this block, and drain after it."""
    server = Server(name, service, settings)
    try:
        await server._listen(port)
        await server._load(load)
        monitor = asyncio.create_task(server._monitor())
        try:
            yield server
        finally:
            monitor.cancel()
    finally:
        await server._drain()


def serve(
    name: str, service: ServiceDescriptor, load: Loader, settings: ServerSettings, port: int
) -> None:
    """Be the process of one service, until SIGTERM or Ctrl-C.

    Raises:
        TercetError: The port is taken, or the loader refused.
    """

    async def until_stopped() -> None:
        async with running(name, service, load, settings, port):
            gc.freeze()  # What was loaded stays, so collections need not walk it.
            loop, stop = asyncio.get_running_loop(), asyncio.Event()
            _on_stop_signals(lambda *_: loop.call_soon_threadsafe(stop.set))
            await stop.wait()
            _on_stop_signals(signal.SIG_DFL)  # A second signal ends the drain.
            log.info("draining", grace_seconds=settings.drain_seconds)

    configure_logs(name, settings)
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    _on_stop_signals(signal.SIG_DFL)  # While loading there is nothing to drain.
    run_loop(until_stopped())


def _on_stop_signals(handler: Callable[..., object] | signal.Handlers) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
