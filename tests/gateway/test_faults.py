"""Clients that leave or stall, services that fail, and a gateway that is full."""

import asyncio
import json
import socket
from contextlib import ExitStack, contextmanager

import grpc
import httpx
import openai
import psutil
import pytest
from aiohttp import test_utils

from tercet.gateway.http import respond
from tercet.v1.chat_pb2 import StreamChatRequest
from tests.gateway.support import (
    ALIAS,
    PROTO_TOOLS,
    TOOLS,
    chat_request,
    events_of,
    post_chat,
    refusal,
    says,
    write_thinking_model,
)
from tests.processes import is_serving, start_service, wait_until
from tests.scripted_stack import start_gateway, start_scripted_engine


def connect(gateway):
    return httpx.Client(base_url=gateway.url, timeout=60, trust_env=False)


def open_calls(http):
    """How many calls each service has open, by its own count."""
    lines = [
        line
        for line in http.get("/metrics").text.splitlines()
        if line.startswith("tercet_open_calls")
    ]
    return [float(line.split()[-1]) for line in lines]


@contextmanager
def unread_request(port, body):
    """Send a chat request, and read nothing."""
    payload = json.dumps(body).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(head % len(payload) + payload)
        yield


@pytest.mark.parametrize("fields", [{"stream": True}, {}, {"n": 3}])
@pytest.mark.parametrize("pieces", [(), ("decoding",)])
def test_an_http_client_that_leaves_releases_every_service(http, scripted, pieces, fields):
    body = {"messages": says(*pieces, then="wait"), "tools": TOOLS, **fields}
    with unread_request(scripted.http_port, body):
        wait_until(lambda: all(open_calls(http)))
    wait_until(lambda: not any(open_calls(http)))


@pytest.mark.parametrize("pieces", [(), ("decoding",)])
def test_a_grpc_cancel_or_deadline_releases_every_service(stub, http, pieces):
    request = chat_request(*pieces, script={"then": "wait"}, tools=PROTO_TOOLS)
    for call in (stub.Chat.future, lambda each: stub.StreamChat(StreamChatRequest(request=each))):
        pending = call(request)
        wait_until(lambda: all(open_calls(http)))
        pending.cancel()
        wait_until(lambda: not any(open_calls(http)))
    with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
        stub.Chat(request, timeout=0.1)
    wait_until(lambda: not any(open_calls(http)))


def test_the_parser_is_let_go_once_the_rest_is_plain_text(stub, http):
    request = chat_request("<think>hm</think>Plain", script={"then": "wait"})
    reply = stub.StreamChat(StreamChatRequest(request=request))
    next(reply)
    wait_until(lambda: open_calls(http) == [1, 1, 1, 0])
    reply.cancel()
    wait_until(lambda: not any(open_calls(http)))


def test_prose_flows_with_no_help_from_the_parser_though_tools_are_on_offer(stub, scripted):
    script = {"tokens_per_second": 50, "gather_seconds": 0, "repeat": 20}
    request = chat_request("a", script=script, tools=PROTO_TOOLS)
    reply = stub.StreamChat(StreamChatRequest(request=request), timeout=20)
    responses = [next(reply)]
    parser = psutil.Process(scripted.services["parser"].process.pid)
    parser.suspend()
    try:
        responses.append(next(reply))
    finally:
        parser.resume()
    assert "".join(e.content for each in (*responses, *reply) for e in each.events) == "a" * 20


def test_a_client_that_stops_reading_holds_its_reply_back_and_no_other(http, scripted):
    """The whole reply would be some 70 MB of events, far more than the sockets can buffer."""
    messages = says("x" * 100, repeat=600)
    body = {"messages": messages, "stream": True, "logprobs": True, "top_logprobs": 20}
    with unread_request(scripted.http_port, body):
        wait_until(lambda: open_calls(http)[0])
        gateway = psutil.Process(scripted.services["gateway"].process.pid)
        wait_until(lambda: gateway.cpu_percent(interval=0.2) < 10)
        assert post_chat(http, says("ok")).json()["choices"][0]["message"]["content"] == "ok"
        assert open_calls(http)[0] == 1
    wait_until(lambda: not any(open_calls(http)))


async def test_a_client_that_never_reads_again_is_hung_up_on(monkeypatch):
    monkeypatch.setattr(respond, "STALLED_READER_SECONDS", 0.1)
    released = asyncio.Event()

    async def endless():
        try:
            while True:
                yield bytes(2**16)
        finally:
            released.set()

    async def handle(request):
        return await respond.stream_events(request, endless())

    async with test_utils.RawTestServer(handle) as server:
        with unread_request(server.port, {}):
            await asyncio.wait_for(released.wait(), 60)


@pytest.mark.parametrize(("then", "status"), [("fail", 500), ("vanish", 503)])
def test_an_engine_that_fails_midway_never_gives_a_clean_finish(http, stub, client, then, status):
    messages = says("half", then=then)
    assert refusal(post_chat(http, messages), status)["type"] == "server_error"
    *chunks, last = events_of(post_chat(http, messages, stream=True))
    assert last["error"]["type"] == "server_error"
    assert {chunk["choices"][0]["finish_reason"] for chunk in chunks} == {None}
    with pytest.raises(openai.APIError):
        list(client.chat.completions.create(model=ALIAS, messages=messages, stream=True, n=2))
    with pytest.raises(grpc.RpcError):
        for response in stub.StreamChat(
            StreamChatRequest(request=chat_request("half", script={"then": then}))
        ):
            assert not response.HasField("finish")


def test_a_full_engine_queue_is_429_with_retry_after(http):
    response = post_chat(http, says(then="overload"), stream=True)
    assert refusal(response, 429)["type"] == "rate_limit_error"
    assert response.headers["retry-after"] == "1"


def test_a_full_gateway_refuses_at_once_and_sigterm_lets_open_replies_finish(scripted):
    with (
        start_gateway(scripted.addresses, "--max-streams=1", "--drain-seconds=30") as gateway,
        connect(gateway) as http,
    ):
        body = {"messages": says("abcdefghij", tokens_per_second=8), "stream": True}
        with http.stream("POST", "/v1/chat/completions", json=body) as open_reply:
            full = post_chat(http, says())
            assert "the limit is 1" in refusal(full, 429)["message"] and full.headers["retry-after"]
            assert http.get("/health").is_success and http.get("/metrics").is_success
            gateway.process.terminate()
            wait_until(lambda: http.get("/health").status_code == 503)
            open_reply.read()
        *_, last, done = events_of(open_reply)
        assert (last["choices"][0]["finish_reason"], done) == ("stop", "[DONE]")
        assert gateway.process.wait(20) == 0


def endless_reply(http, piece="x", **fields):
    body = {"messages": says(piece, repeat=2000, tokens_per_second=20), "stream": True, **fields}
    return http.stream("POST", "/v1/chat/completions", json=body)


def kill_and_see_it_named(name, service, reply, http):
    service.process.kill()
    reply.read()
    assert f"The {name} service" in events_of(reply)[-1]["error"]["message"]
    assert name in refusal(http.get("/health"), 503)["message"]
    assert name in refusal(post_chat(http, says()), 503)["message"]


def test_a_killed_parser_or_tokenizer_ends_its_streams_with_an_error(scripted, thinking_model):
    with ExitStack() as scope:
        spares = {
            name: scope.enter_context(start_service(name, thinking_model, wait=False))
            for name in ("parser", "tokenizer")
        }
        addresses = scripted.addresses | {name: spare.address for name, spare in spares.items()}
        gateway = scope.enter_context(start_gateway(addresses))
        http = scope.enter_context(connect(gateway))
        with endless_reply(http, "<", tools=TOOLS) as parsed, endless_reply(http) as plain:
            kill_and_see_it_named("parser", spares["parser"], parsed, http)
            kill_and_see_it_named("tokenizer", spares["tokenizer"], plain, http)
        wait_until(lambda: not is_serving(gateway.address))


def test_a_killed_engine_ends_its_streams_and_one_with_another_vocabulary_is_refused(
    scripted, thinking_model, tmp_path
):
    with ExitStack() as scope:
        engine = scope.enter_context(start_scripted_engine(thinking_model, wait=False))
        addresses = scripted.addresses | {"inference": engine.address}
        http = scope.enter_context(connect(scope.enter_context(start_gateway(addresses))))
        with endless_reply(http) as reply:
            kill_and_see_it_named("inference", engine, reply, http)
        engine.process.wait()

        other_model = write_thinking_model(tmp_path, vocab_size=336)
        scope.enter_context(start_scripted_engine(other_model, port=engine.port, wait=False))
        late = scope.enter_context(start_gateway(addresses, wait=False))
        assert late.process.wait(120) == 1
        assert "disagree on the model" in late.output() and "Traceback" not in late.output()
        wait_until(lambda: http.get("/health").json()["error"]["code"] == "model_mismatch")
        assert refusal(post_chat(http, says()), 503)["code"] == "model_mismatch"
