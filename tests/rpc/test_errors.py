"""Errors cross a hop with their kind and details, and bugs do not cross at all."""

import asyncio
import gc
import tracemalloc

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2

from tercet import errors
from tercet.rpc.channel import open_channel
from tercet.rpc.handlers import send
from tercet.rpc.settings import MAX_MESSAGE_BYTES, ServerSettings
from tercet.rpc.status import from_rpc_error
from tests.processes import free_port
from tests.rpc.toy import Stub, Toy, order, toy_server

Code = grpc.StatusCode


async def failure_of(call):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await call
    return caught.value


async def test_each_error_keeps_its_kind_and_details_over_two_hops():
    codes = {
        errors.InvalidInputError: Code.INVALID_ARGUMENT,
        errors.NotFoundError: Code.NOT_FOUND,
        errors.SetupError: Code.FAILED_PRECONDITION,
        errors.OverloadedError: Code.RESOURCE_EXHAUSTED,
        errors.UnavailableError: Code.UNAVAILABLE,
        errors.DeadlineError: Code.DEADLINE_EXCEEDED,
        errors.TercetError: Code.INTERNAL,
    }
    async with toy_server() as (_, inner), toy_server(Toy(inner)) as (_, outer):
        for kind, code in codes.items():
            failure = await failure_of(outer.Encode(order(kind.__name__, "Né 100%")))
            error = from_rpc_error(failure)
            assert (failure.code(), type(error), str(error)) == (code, kind, "Né 100%")
            assert (error.reason, error.field, error.metadata) == (
                "ASKED",
                "texts[0]",
                {"size": "7"},
            )


async def test_overload_says_when_to_retry():
    async with toy_server() as (_, stub):
        failure = await failure_of(stub.Encode(order("OverloadedError")))
    status = status_pb2.Status.FromString(failure.trailing_metadata()["grpc-status-details-bin"])
    retry = error_details_pb2.RetryInfo()
    assert any(detail.Unpack(retry) for detail in status.details)
    assert retry.retry_delay.seconds == 1


@pytest.mark.parametrize("filler", ["x", "🦀", "\n"])
async def test_a_huge_message_is_shortened_so_that_the_error_still_arrives(filler):
    async with toy_server() as (_, stub):
        text = f"Cause {filler * 100_000} remedy."
        failure = await failure_of(stub.Encode(order("InvalidInputError", text)))
    assert failure.code() == Code.INVALID_ARGUMENT
    assert failure.details().startswith("Cause")
    assert failure.details().endswith("remedy.")


async def test_a_bug_gives_the_request_id_and_nothing_else_and_the_server_goes_on():
    async with toy_server() as (_, stub):
        call = stub.Encode(order("bug", "private"), metadata=[("x-request-id", "r-7")])
        failure = await failure_of(call)
        await stub.Encode(order(""))
    assert failure.code() == Code.INTERNAL
    assert "r-7" in failure.details()
    assert "private" not in failure.details()


async def test_sending_to_a_call_that_has_just_ended_is_a_cancellation_and_no_bug():
    async def write():
        raise grpc.aio.InternalError

    with pytest.raises(asyncio.CancelledError):
        await send(write())


async def test_a_message_over_the_limit_is_refused_with_both_sizes():
    async with toy_server() as (_, stub):
        await stub.Encode(order("", "x" * (MAX_MESSAGE_BYTES - 100)))
        request = order("", "x" * MAX_MESSAGE_BYTES)
        error = from_rpc_error(await failure_of(stub.Encode(request)))
    assert (type(error), error.reason) == (errors.InvalidInputError, "LIMIT_EXCEEDED")
    assert str(MAX_MESSAGE_BYTES) in str(error)
    assert str(request.ByteSize()) in str(error)


async def test_bytes_that_are_no_message_are_bad_input():
    async with (
        toy_server() as (server, _),
        grpc.aio.insecure_channel(f"127.0.0.1:{server.port}") as channel,
    ):
        unary = channel.unary_unary("/tercet.v1.TokenizerService/Encode")
        stream = channel.stream_stream("/tercet.v1.TokenizerService/DecodeStream")
        for call in (unary(b"\x12\x01\xff"), stream(iter([b"\xff"])).read()):
            assert (await failure_of(call)).code() == Code.INVALID_ARGUMENT


async def test_a_refused_request_is_freed_without_the_garbage_collector():
    size = 4_000_000
    request = order("InvalidInputError", "x" * size)
    async with toy_server() as (_, stub):
        gc.disable()
        tracemalloc.start()
        try:
            for _ in range(5):
                await stub.Encode(request).code()
            kept, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
            gc.enable()
    assert kept < 3 * size


async def test_an_absent_service_is_named():
    async with open_channel(f"127.0.0.1:{free_port()}", ServerSettings()) as channel:
        error = from_rpc_error(await failure_of(Stub(channel).Encode(order(""))), "The toy")
    assert isinstance(error, errors.UnavailableError)
    assert str(error).startswith("The toy did not answer")
