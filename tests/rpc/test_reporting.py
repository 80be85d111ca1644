"""Logs, traces and metrics across two real processes."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import grpc
import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.processes import free_port, start_process
from tests.rpc.toy import Stub, order
from tests.shared_data import ROOT

TRACE_ID, PARENT_ID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
KEY = ("authorization", "Bearer secret-key")


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.send_response(200)
        self.end_headers()


def start_toy(*flags, env):
    port = free_port()
    command = [sys.executable, "-m", "tests.rpc.toy", "--port", port, *flags]
    return start_process(command, port, cwd=ROOT, env=env)


@pytest.fixture(scope="module")
def seen():
    """All that two chained services reported about three calls."""
    collector = HTTPServer(("127.0.0.1", 0), Collector)
    collector.spans = []
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    env = {
        "TERCET_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        "TERCET_API_KEY": "secret-key",
    }
    metrics_port = free_port()
    with (
        start_toy(env=env) as inner,
        start_toy("--onward", inner.address, "--metrics-port", metrics_port, env=env) as outer,
        grpc.insecure_channel(outer.address) as channel,
    ):
        encode = Stub(channel).Encode
        trace = ("traceparent", f"00-{TRACE_ID}-{PARENT_ID}-01")
        encode(order("", "secret prompt"), metadata=[KEY, ("x-request-id", "mine-1"), trace])
        _, call = encode.with_call(order(""), metadata=[KEY, ("x-request-id", 'a" "b')])
        with pytest.raises(grpc.RpcError):
            encode(order("InvalidInputError", "secret prompt"), metadata=[KEY])
        metrics = httpx.get(f"http://127.0.0.1:{metrics_port}/metrics").text
        for service in (outer, inner):
            service.process.terminate()
            assert service.process.wait(30) == 0
        collector.shutdown()
        collector.server_close()
        return SimpleNamespace(
            ids=[
                [x["request_id"] for x in s.logs() if x["event"] == "call"] for s in (outer, inner)
            ],
            returned_id=dict(call.trailing_metadata())["x-request-id"],
            output=outer.output() + inner.output(),
            spans=collector.spans,
            metrics=metrics,
        )


def test_one_request_id_is_logged_at_every_hop_and_returned(seen):
    outer, inner = seen.ids
    assert outer == inner
    assert outer[:2] == ["mine-1", seen.returned_id]
    assert seen.returned_id.isalnum()


def test_no_key_or_prompt_is_reported(seen):
    assert "secret" not in seen.output + str(seen.spans) + seen.metrics


def test_the_callers_trace_goes_on_through_every_hop(seen):
    children = {s.parent_span_id.hex(): s for s in seen.spans if s.trace_id.hex() == TRACE_ID}
    assert children.keys() == {PARENT_ID, children[PARENT_ID].span_id.hex()}


def test_calls_are_counted_by_method_and_code(seen):
    count = 'tercet_call_duration_seconds_count{code="%s",method="TokenizerService/Encode"} %d.0'
    assert count % ("OK", 2) in seen.metrics
    assert count % ("INVALID_ARGUMENT", 1) in seen.metrics
    assert "tercet_open_calls 0.0" in seen.metrics
