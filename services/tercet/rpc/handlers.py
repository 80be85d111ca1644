"""gRPC handlers built from a service's descriptor, each running its method as an admitted call."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from tercet.errors import DeadlineError, TercetError
from tercet.rpc.calls import REQUEST_ID_HEADER, Calls, request_id_from
from tercet.rpc.messages import parse_message
from tercet.rpc.settings import STALLED_READER_SECONDS
from tercet.rpc.status import to_status

Context = grpc.aio.ServicerContext[Any, Any]
Result = TypeVar("Result")

_HANDLER_KINDS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def build_handler(
    service: ServiceDescriptor, servicer: Callable[[], object], calls: Calls
) -> grpc.GenericRpcHandler:
    """Route a service's methods to `servicer()`, which is asked only once a call is admitted."""
    handlers = {method.name: _handler(method, servicer, calls) for method in service.methods}
    return grpc.method_handlers_generic_handler(service.full_name, handlers)


def headers_of(context: Context) -> dict[str, str]:
    """A call's text metadata."""
    metadata = context.invocation_metadata() or ()
    return {key: value for key, value in metadata if isinstance(value, str)}


async def compute(work: Callable[[], Result], *, large: bool) -> Result:
    """Large work gets a thread, so that streams flow. Small work is spared the two switches."""
    return await asyncio.to_thread(work) if large else work()


async def send(operation: Awaitable[object]) -> None:
    """Await one of a context's ways to send something to the client."""
    try:
        async with asyncio.timeout(STALLED_READER_SECONDS):
            await operation
    except TimeoutError:
        raise DeadlineError(f"The client read nothing for {STALLED_READER_SECONDS} s.") from None
    except grpc.aio.InternalError:  # The call is over, and gRPC has yet to cancel its handler.
        raise asyncio.CancelledError from None


def _handler(method: MethodDescriptor, servicer: Callable[[], object], calls: Calls) -> Any:
    label = f"{method.containing_service.name}/{method.name}"
    # Parsed here and not by gRPC, so that only admitted calls cost the work, and bad bytes are
    # bad input like any other.
    parse = partial(parse_message, GetMessageClass(method.input_type))

    async def answer(sent: Any, context: Context) -> object:
        request = (parse(data) async for data in sent) if method.client_streaming else parse(sent)
        reply = getattr(servicer(), method.name)(request, context)
        if not inspect.isasyncgen(reply):
            return await reply
        # Closed here and now, so that a cancelled stream lets go of its work at once.
        async with aclosing(reply):
            async for response in reply:
                await send(context.write(response))
        return None

    async def handle(sent: Any, context: Context) -> object:
        headers = headers_of(context)
        request_id = request_id_from(headers)
        trailers = ((REQUEST_ID_HEADER, request_id),)
        context.set_trailing_metadata(trailers)
        try:
            with calls.admit(
                label, headers, request_id=request_id, timeout_seconds=context.time_remaining()
            ):
                return await answer(sent, context)
        except TercetError as error:
            status = to_status(error)
            error.__traceback__ = None  # Its frames hold the request.
        del sent  # gRPC keeps this frame after an abort, until the collector runs.
        await send(context.abort(status.code, status.details, trailers + status.trailing_metadata))
        return None

    return _HANDLER_KINDS[method.client_streaming, method.server_streaming](
        handle,
        response_serializer=GetMessageClass(method.output_type).SerializeToString,
    )
