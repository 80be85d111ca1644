"""OpenTelemetry spans, one for each call that a server answers. Imported only when turned on."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, Status, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tercet.rpc.calls import Call

_EXPORT_TIMEOUT_SECONDS = 3


class Tracer:
    """Sends a service's spans to an OTLP/HTTP collector."""

    def __init__(self, service: str, endpoint: str) -> None:
        url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        self._provider = TracerProvider(
            resource=Resource.create({"service.name": f"tercet-{service}"})
        )
        self._provider.add_span_processor(
            BatchSpanProcessor(OTLPSpanExporter(url, timeout=_EXPORT_TIMEOUT_SECONDS))
        )
        self._tracer = self._provider.get_tracer("tercet")
        self._propagator = TraceContextTextMapPropagator()

    @contextmanager
    def span(self, call: Call, headers: Mapping[str, str]) -> Iterator[None]:
        """Continue the caller's trace, and hand it to the calls that this one makes."""
        with self._tracer.start_as_current_span(
            call.method,
            context=self._propagator.extract(headers),
            kind=SpanKind.SERVER,
            attributes={"rpc.method": call.method, "tercet.request_id": call.request_id},
            # An error's message may quote the request; its code is enough.
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            self._propagator.inject(call.onward_headers)
            try:
                yield
            finally:
                span.set_attribute("rpc.response.status_code", call.code.name)
                if call.code.name != "OK":
                    span.set_status(Status(StatusCode.ERROR))

    def close(self) -> None:
        """Send the spans that are still waiting."""
        self._provider.shutdown()
