"""Health, reflection, open streams, deadlines and keepalive."""

import asyncio

import grpc
import httpx
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tercet.errors import SetupError
from tercet.rpc import handlers
from tercet.rpc.server import running
from tercet.rpc.settings import ServerSettings
from tercet.v1.tokenizer_pb2 import DecodeRequest, DecodeStreamRequest, DecodeStreamResponse
from tests.processes import free_port
from tests.rpc.toy import SERVICE, Stub, Toy, order, toy_server

Status = health_pb2.HealthCheckResponse


async def open_stream(stub):
    stream = stub.DecodeStream()
    await stream.write(DecodeStreamRequest(ids=[1]))
    await stream.read()
    return stream


async def test_health_follows_loading_a_fault_its_end_and_the_drain():
    port, metrics_port, toy = free_port(), free_port(), Toy()
    loaded, stopping = asyncio.Event(), asyncio.Event()

    async def load(server):
        await loaded.wait()
        return await toy.load(server)

    async def live():
        async with running("toy", SERVICE, load, ServerSettings(metrics_port=metrics_port), port):
            await stopping.wait()

    async def expect(status, text):
        assert (await watch.read()).status == status
        probe = await http.get(f"http://127.0.0.1:{metrics_port}/health")
        assert probe.status_code == (200 if status == Status.SERVING else 503)
        assert text in probe.text

    server = asyncio.create_task(live())
    async with (
        grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel,
        httpx.AsyncClient() as http,
    ):
        request = health_pb2.HealthCheckRequest(service=SERVICE.full_name)
        watch = health_pb2_grpc.HealthStub(channel).Watch(request, wait_for_ready=True)
        await expect(Status.NOT_SERVING, "loading")
        assert await Stub(channel).Encode(order("")).code() == grpc.StatusCode.UNAVAILABLE
        loaded.set()
        await expect(Status.SERVING, "SERVING")
        toy.problem = "The worker hangs."
        await expect(Status.NOT_SERVING, toy.problem)
        toy.problem = None
        await expect(Status.SERVING, "SERVING")

        stream = await open_stream(Stub(channel))
        stopping.set()
        await expect(Status.NOT_SERVING, "shutting down")
        assert await Stub(channel).Encode(order("")).code() == grpc.StatusCode.UNAVAILABLE
        await stream.write(DecodeStreamRequest(ids=[2]))
        assert (await stream.read()).token_ends == [2]
        await stream.done_writing()
        assert await stream.code() == grpc.StatusCode.OK
        await server


async def test_a_stream_that_outlasts_the_drain_ends_with_an_error():
    async with running("toy", SERVICE, Toy().load, ServerSettings(drain_seconds=0.1)) as server:
        channel = grpc.aio.insecure_channel(f"127.0.0.1:{server.port}")
        stream = await open_stream(Stub(channel))
    async with channel:
        assert await stream.code() == grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("reflection", [True, False])
async def test_reflection_lists_the_service_unless_turned_off(reflection):
    async with (
        toy_server(reflection=reflection) as (server, _),
        grpc.aio.insecure_channel(f"127.0.0.1:{server.port}") as channel,
    ):
        request = reflection_pb2.ServerReflectionRequest(list_services="")
        call = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo([request])
        if reflection:
            names = {each.name for each in (await call.read()).list_services_response.service}
            assert {SERVICE.full_name, "grpc.health.v1.Health"} <= names
        else:
            assert await call.code() == grpc.StatusCode.UNIMPLEMENTED


async def test_a_port_is_never_shared():
    async with toy_server() as (first, _):
        with pytest.raises(SetupError, match=f"port {first.port} is in use"):
            async with running("toy", SERVICE, Toy().load, ServerSettings(), first.port):
                pass


async def test_a_host_that_is_no_name_is_refused():
    with pytest.raises(SetupError, match="not a host name"):
        async with toy_server(host="a..b"):
            pass


async def test_one_stream_too_many_is_refused_until_a_cancelled_one_makes_room():
    toy = Toy()
    async with toy_server(toy, max_streams=2) as (server, stub):
        streams = [await open_stream(stub) for _ in range(2)]
        refused = stub.Encode(order(""))
        assert await refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "3, and the limit is 2" in await refused.details()
        for stream in streams:
            stream.cancel()
        await server.calls.finished(30)
        assert toy.open_streams == 0
        await stub.Encode(order(""))


async def test_a_client_that_stops_reading_loses_its_place_and_is_told(monkeypatch):
    class Endless(Toy):
        async def DecodeStream(self, requests, context):
            while True:
                yield DecodeStreamResponse(text="x" * 100_000)

    monkeypatch.setattr(handlers, "STALLED_READER_SECONDS", 0.2)
    async with toy_server(Endless(), max_streams=1) as (server, stub):
        stream = stub.DecodeStream([])
        await stream.read()
        await server.calls.finished(30)
        await stub.Encode(order(""))
        with pytest.raises(grpc.aio.AioRpcError, match="read nothing"):
            while await stream.read():
                pass


async def test_the_callers_deadline_reaches_the_next_hop():
    async with toy_server() as (_, inner), toy_server(Toy(inner)) as (_, outer):
        assert (await outer.Decode(DecodeRequest())).texts[1] == "None"
        assert 0 < float((await outer.Decode(DecodeRequest(), timeout=100)).texts[1]) < 105


async def test_a_client_that_pings_often_survives_a_long_silent_call():
    eager = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
    async with (
        toy_server() as (server, _),
        grpc.aio.insecure_channel(f"127.0.0.1:{server.port}", eager) as channel,
    ):
        assert await Stub(channel).Encode(order("sleep", "5")).code() == grpc.StatusCode.OK
