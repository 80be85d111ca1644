"""One service's process: listen, load, serve, drain."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import grpc
import prometheus_client
import structlog
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tercet.rpc import metrics
from tercet.rpc.calls import Calls
from tercet.rpc.handlers import build_handler
from tercet.rpc.health import Health, HealthCheck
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

_YOUNG_OBJECTS = 20_000  # At Python's default, collections took 7% of a busy gateway.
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
        self.calls.refusal = f"The {name} service is still loading."

        self._health = Health(service.full_name, self.calls.refusal)
        self._service = service
        self._servicer: object = None
        self._grpc = grpc.aio.server(options=_OPTIONS)

    @property
    def problem(self) -> str | None:
        """Why health says NOT_SERVING; None while it says SERVING. A loader may set it."""
        return self._health.problem

    @problem.setter
    def problem(self, waiting_for: str) -> None:
        self._health.problem = waiting_for

    def watch(self, check: HealthCheck, *, restart: bool = True) -> None:
        """Let `check` decide this server's health. Without `restart`, the fault is another's."""
        self._health.add_check(check, restart=restart)

    async def _listen(self, port: int) -> None:
        self._grpc.add_generic_rpc_handlers(
            [build_handler(self._service, lambda: self._servicer, self.calls)]
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health.servicer, self._grpc)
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
        if path := self.settings.unix_socket:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            self._grpc.add_insecure_port(f"unix:{path}")
        if self.settings.metrics_port:
            problem = self._health.problem_from_another_thread
            self.resources.enter_context(
                metrics.exporter(host, self.settings.metrics_port, problem)
            )
        await self._health.publish(self.problem)
        await self._grpc.start()

    async def _load(self, load: Loader) -> None:
        self._servicer = await load(self)
        self.calls.refusal = None
        log.info("listening", address=address(self.settings.host, self.port))
        await self._health.check()

    async def _drain(self) -> None:
        self.calls.refusal = f"The {self.name} service is shutting down."
        await self._health.publish(self.calls.refusal)
        # The port closes at once, so that a proxy sends new calls to another replica.
        closing = asyncio.create_task(self._grpc.stop(self.settings.drain_seconds + 1))
        await self.calls.finished(self.settings.drain_seconds)
        # Health watchers would stay for ever; the last statuses need only a moment.
        await asyncio.gather(closing, self._grpc.stop(grace=0.2))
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
        monitor = asyncio.create_task(server._health.monitor())
        try:
            yield server
        finally:
            monitor.cancel()
    finally:
        await server._drain()


def serve(
    name: str,
    service: ServiceDescriptor,
    load: Loader,
    settings: ServerSettings,
    port: int,
    *,
    waits_for_turns: bool = True,
) -> None:
    """Be the process of one service, until SIGTERM or Ctrl-C.

    An engine turns `waits_for_turns` off, since it is the one that the others wait for.

    Raises:
        TercetError: The port is taken, or the loader refused.
    """

    async def until_stopped() -> None:
        loop = asyncio.get_running_loop()
        metrics.TASKS.set_function(lambda: len(asyncio.all_tasks(loop)))
        async with running(name, service, load, settings, port):
            gc.freeze()  # What was loaded stays, so collections need not walk it.
            gc.set_threshold(_YOUNG_OBJECTS)
            stop = asyncio.Event()
            _on_stop_signals(lambda *_: loop.call_soon_threadsafe(stop.set))
            await stop.wait()
            _on_stop_signals(signal.SIG_DFL)  # A second signal ends the drain.
            log.info("draining", grace_seconds=settings.drain_seconds)

    if waits_for_turns:
        _wait_for_turns()
    configure_logs(name, settings)
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    _on_stop_signals(signal.SIG_DFL)  # While loading there is nothing to drain.
    run_loop(until_stopped())


def _wait_for_turns() -> None:
    """Keep this thread, and those that it starts, from taking a core from another as they wake.

    gRPC hands each message through three threads. Left to interrupt each other and the engine,
    they carry one message a turn, which under load took a quarter more CPU time. Their share of
    the CPU stays the same.
    """
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with suppress(OSError):  # Some sandboxes have no such policy.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _on_stop_signals(handler: Callable[..., object] | signal.Handlers) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
