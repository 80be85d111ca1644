"""Writes JSON, OpenAI's error bodies and server-sent events."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from http import HTTPStatus
from typing import Any, NamedTuple

from aiohttp import web
from pydantic_core import to_json

from tercet import errors
from tercet.rpc.settings import STALLED_READER_SECONDS
from tercet.rpc.status import RETRY_AFTER_SECONDS

Json = dict[str, Any]

# Each kind of error's status, and OpenAI's name for its type.
_KINDS = {
    errors.InvalidInputError: (400, "invalid_request_error"),
    errors.UnauthenticatedError: (401, "authentication_error"),
    errors.NotFoundError: (404, "invalid_request_error"),
    errors.OverloadedError: (429, "rate_limit_error"),
    errors.UnavailableError: (503, "server_error"),
    errors.SetupError: (503, "server_error"),
    errors.DeadlineError: (504, "server_error"),
    errors.TercetError: (500, "server_error"),
}
# What HTTP requests call the fields that the services name in their errors.
_PARAMETERS = {
    "logprob_count": "logprobs",
    "prompt_ids": "prompt",
    "prompt_logprob_count": "logprobs",
    "stop_ids": "stop_token_ids",
    "template_options_json": "chat_template_kwargs",
}
_EVENT_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


class HttpError(errors.InvalidInputError):
    """A fault in a request for which HTTP has a status of its own."""

    def __init__(self, status: int, message: str, *, reason: str | None = None) -> None:
        super().__init__(message, reason=reason or HTTPStatus(status).name)
        self.status = status


class _EventStream(web.StreamResponse):
    # The first event is ready, so the headers go in its packet, as those of a whole response do.
    _send_headers_immediately = False


class _OpenStream(NamedTuple):
    response: web.StreamResponse
    failure_frame: Callable[[Json], bytes]


_OPEN_STREAM = web.RequestKey("open_stream", _OpenStream)


def json_response(value: object, *, status: int = 200) -> web.Response:
    return web.Response(body=to_json(value), status=status, content_type="application/json")


def event(data: object, name: str = "") -> bytes:
    """One server-sent event. JSON holds no raw line break, so no text can end it early."""
    frame = b"data: %b\n\n" % to_json(data)
    return b"event: %b\n%b" % (name.encode(), frame) if name else frame


async def stream_events(
    request: web.Request,
    frames: AsyncGenerator[bytes, None],
    failure_frame: Callable[[Json], bytes] = lambda error: event({"error": error}),
) -> web.StreamResponse:
    """Send `frames`. Nothing leaves before the first, so that a refusal is an HTTP error.

    A write waits while the client's buffer is full, and so in turn does everything behind it.
    """
    async with aclosing(frames):
        first = await anext(frames)
        response = _EventStream(headers=_EVENT_HEADERS)
        await response.prepare(request)
        request[_OPEN_STREAM] = _OpenStream(response, failure_frame)
        await _write(request, response, first)
        async for frame in frames:
            await _write(request, response, frame)
    return response


async def _write(request: web.Request, response: web.StreamResponse, frame: bytes) -> None:
    """Hang up on a client that has stopped reading, or it would keep its place for ever."""
    try:
        async with asyncio.timeout(STALLED_READER_SECONDS):
            await response.write(frame)
    except TimeoutError:
        if request.transport:
            request.transport.abort()
        raise ConnectionResetError("The client stopped reading.") from None


async def report(request: web.Request, error: errors.TercetError) -> web.StreamResponse:
    """Answer with an error: as the response, or as the last event of a stream that has begun."""
    status, kind = next(value for cls, value in _KINDS.items() if isinstance(error, cls))
    param = error.field and _PARAMETERS.get(error.field, error.field).removeprefix("sampling.")
    body = {"message": str(error), "type": kind, "param": param, "code": error.reason.lower()}
    if _OPEN_STREAM in request:
        stream = request[_OPEN_STREAM]
        await _write(request, stream.response, stream.failure_frame(body))
        return stream.response
    status = error.status if isinstance(error, HttpError) else status
    response = json_response({"error": body}, status=status)
    if request.content.exception():  # What follows on this connection cannot be read.
        response.force_close()
    if status in (429, 503):
        response.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    elif status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
