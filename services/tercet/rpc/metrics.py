"""Prometheus metrics: each process's own, and the whole stack's in one page."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from wsgiref.types import StartResponse, WSGIEnvironment

import grpc
from prometheus_client import Gauge, Metric, generate_latest, make_wsgi_app, start_http_server
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from tercet.errors import TercetError
from tercet.rpc.handlers import Context, headers_of
from tercet.rpc.keys import KeyRing
from tercet.rpc.ports import check_port
from tercet.v1 import metrics_pb2, metrics_pb2_grpc

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_COLLECT_TIMEOUT_SECONDS = 2

TASKS = Gauge("tercet_tasks", "Tasks on the event loop.")


class MetricsService(metrics_pb2_grpc.MetricsServiceServicer):
    """Hands this process's metrics to callers with a key, also while it loads or is full."""

    def __init__(self, keys: KeyRing) -> None:
        self._keys = keys

    async def GetMetrics(  # noqa: N802
        self, request: metrics_pb2.GetMetricsRequest, context: Context
    ) -> metrics_pb2.GetMetricsResponse:
        try:
            self._keys.identify(headers_of(context))
        except TercetError as error:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, str(error))
        return metrics_pb2.GetMetricsResponse(text=generate_latest().decode())


@contextmanager
def exporter(host: str, port: int, problem: Callable[[], str | None]) -> Iterator[None]:
    """Serve /metrics, and /health for probes that speak no gRPC, from a thread."""
    metrics_app = make_wsgi_app()

    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] != "/health":
            return metrics_app(environ, start_response)  # type: ignore[no-any-return]
        found = problem()
        status = "503 Service Unavailable" if found else "200 OK"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [(found or "SERVING").encode()]

    check_port(host, port)
    server, _ = start_http_server(port, host)
    server.set_app(app)
    with server:
        try:
            yield
        finally:
            server.shutdown()


async def gather_metrics(channels: Mapping[str, grpc.aio.Channel]) -> bytes:
    """The gateway's metrics and those of the named services that answer, labelled by service."""
    pages = await asyncio.gather(*map(_collect, channels.values()))
    own = generate_latest().decode()
    return generate_latest(_Merged({"gateway": own, **dict(zip(channels, pages, strict=True))}))


async def _collect(channel: grpc.aio.Channel) -> str:
    try:
        response = await metrics_pb2_grpc.MetricsServiceStub(channel).GetMetrics(
            metrics_pb2.GetMetricsRequest(), timeout=_COLLECT_TIMEOUT_SECONDS
        )
    except grpc.aio.AioRpcError:
        return ""
    return response.text


class _Merged(Collector):
    def __init__(self, pages: Mapping[str, str]) -> None:
        self._pages = pages

    def collect(self) -> Iterable[Metric]:
        up = Metric("tercet_up", "Whether the service answered this scrape.", "gauge")
        merged = {up.name: up}
        for service, page in self._pages.items():
            up.add_sample(up.name, {"service": service}, bool(page))
            for family in text_string_to_metric_families(page):
                blank = Metric(family.name, family.documentation, family.type)
                metric = merged.setdefault(family.name, blank)
                for name, labels, value, *_ in family.samples:
                    metric.add_sample(name, {"service": service, **labels}, value)
        return merged.values()
