"""`tercet serve` as an operator meets it."""

import json
import os
import signal
import socket
import ssl
import sys

import grpc
import httpx
import psutil
import pytest

from tercet.v1 import chat_pb2, chat_pb2_grpc
from tests.certificates import Authority
from tests.probes import chat
from tests.processes import SERVICES, free_port, is_serving, run_tercet, start_stack, wait_until

# Plain text may bypass the parser, and a call cannot.
ENDLESS_CALL = {
    "type": "object",
    "properties": {"text": {"type": "string", "minLength": 200_000}},
    "required": ["text"],
}


def long_stream(channel, max_tokens):
    """A stream that has begun, and that needs every service until it reaches its limit."""
    request = chat_pb2.StreamChatRequest(
        request={
            "messages": [{"role": "ROLE_USER", "content": "Hi"}],
            "tools": [{"name": "write", "parameters_json": json.dumps(ENDLESS_CALL)}],
            "tool_choice": {"name": "write"},
            "options": {"max_tokens": max_tokens},
        }
    )
    stream = chat_pb2_grpc.ChatServiceStub(channel).StreamChat(request, timeout=120)
    next(stream)
    return stream


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_killed_service_fails_its_streams_and_comes_back_and_none_is_orphaned(tiny_model):
    with start_stack(tiny_model) as stack:
        for service in SERVICES:
            victim = stack.process_of(service)
            with grpc.insecure_channel(stack.address) as channel:
                stream = long_stream(channel, 30_000)
                victim.kill()
                with pytest.raises(grpc.RpcError) as failure:
                    list(stream)
            assert failure.value.code() == grpc.StatusCode.UNAVAILABLE
            wait_until(lambda service=service: is_serving(stack.address_of(service)))
            wait_until(lambda: httpx.get(f"{stack.url}/health").is_success)
            assert chat(stack.url, "Hello", max_tokens=2).status_code == 200
        assert [x["child"] for x in stack.logs() if x["event"] == "restarting"] == list(SERVICES)

        children = [stack.process_of(service) for service in SERVICES]
        stack.process.kill()
        wait_until(lambda: all(map(has_ended, children)))


def test_sigterm_lets_an_open_stream_finish_and_refuses_new_requests(tiny_model):
    with (
        start_stack(tiny_model, "--drain-seconds", 100) as stack,
        grpc.insecure_channel(stack.address) as channel,
    ):
        stream = long_stream(channel, 1000)
        engine = stack.process_of("inference")
        engine.suspend()  # so that the stream is sure to be open when the signal comes
        stack.process.send_signal(signal.SIGTERM)
        wait_until(lambda: any(line["event"] == "draining" for line in stack.logs()))
        refused = chat(stack.url, "Hello")
        engine.resume()

        assert refused.status_code == 503
        assert "shutting down" in refused.text
        assert list(stream)[-1].finish.usage.output_token_count == 1000
        assert stack.process.wait(60) == 0
        assert has_ended(engine)
        assert "Traceback" not in stack.output()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls") / "authority")


@pytest.fixture(scope="module")
def guarded(tiny_model, authority):
    """A stack with two keys, mutual TLS, and a flag for one service alone."""
    flags = [
        *("--api-key", "first-secret", "--api-key", "second-secret"),
        *("--tls-cert", authority.cert, "--tls-key", authority.key),
        *("--tls-client-ca", authority.ca, "--precision", "float32", "--model-alias", "tiny"),
    ]
    credentials = authority.credentials(presenting=authority)
    with start_stack(tiny_model, *flags, host="localhost", credentials=credentials) as stack:
        yield stack


def https(stack, authority, *, present=True):
    context = ssl.create_default_context(cafile=authority.ca)
    if present:
        context.load_cert_chain(authority.cert, authority.key)
    return f"https://localhost:{stack.http_port}", context


def test_every_port_needs_a_certificate_and_a_key(guarded, authority):
    for service in SERVICES:
        address = guarded.address_of(service)
        assert not is_serving(address)
        assert not is_serving(address, authority.credentials())
        with grpc.secure_channel(address, authority.credentials(presenting=authority)) as channel:
            with pytest.raises(grpc.RpcError) as failure:
                channel.unary_unary("/tercet.v1.MetricsService/GetMetrics")(b"")
            assert failure.value.code() == grpc.StatusCode.UNAUTHENTICATED

    url, anonymous = https(guarded, authority, present=False)
    with pytest.raises(httpx.TransportError):
        chat(url, "Hello", key="first-secret", verify=anonymous)
    assert chat(url, "Hello", verify=https(guarded, authority)[1]).status_code == 401


def test_keys_share_no_prefix_and_are_never_shown(guarded, authority):
    url, context = https(guarded, authority)

    def cached_tokens(key):
        reply = chat(url, "A long shared prompt. " * 20, key=key, verify=context, max_tokens=1)
        return reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert cached_tokens("first-secret") == 0
    assert cached_tokens("first-secret") > 200
    assert cached_tokens("second-secret") == 0
    command_lines = [guarded.process_of(service).cmdline() for service in SERVICES]
    assert "secret" not in guarded.output() + str(command_lines)
    assert "shared prompt" not in guarded.output()


def test_each_service_gets_its_own_flags(guarded, authority):
    url, context = https(guarded, authority)
    key = {"authorization": "Bearer first-secret"}
    model = httpx.get(f"{url}/v1/models/tiny", headers=key, verify=context).json()
    assert model["precision"] == "float32"


def test_one_request_id_is_logged_by_all_four(stack):
    request_id = chat(stack.url, "Hello", max_tokens=2).headers["x-request-id"]

    def services():
        return {line["service"] for line in stack.logs() if line.get("request_id") == request_id}

    wait_until(lambda: services() == set(SERVICES))


@pytest.mark.skipif(sys.platform != "linux", reason="the policy is Linux's")
def test_only_the_engines_process_takes_a_core_as_it_wakes(stack):
    policies = [os.sched_getscheduler(stack.process_of(name).pid) for name in SERVICES]
    assert policies == [os.SCHED_BATCH, os.SCHED_BATCH, os.SCHED_OTHER, os.SCHED_BATCH]


@pytest.mark.parametrize("place", range(5))
def test_a_port_in_use_is_named_before_anything_starts(place):
    first = free_port(5)
    with socket.create_server(("127.0.0.1", first + place)):
        result = run_tercet("serve", "--grpc-port", first, "--http-port", first + 4)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert f"port {first + place} is in use" in line


def test_an_unknown_model_is_named_once(tmp_path):
    ports = ["--grpc-port", free_port(4), "--http-port", free_port()]
    result = run_tercet("serve", tmp_path / "absent", *ports)
    assert result.returncode == 1
    assert result.stderr.count("absent") == 1
    assert "Traceback" not in result.stderr
