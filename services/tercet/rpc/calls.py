"""What surrounds every call, over gRPC or HTTP: its key, id, deadline, log line and span."""

import asyncio
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache

import grpc
import structlog
from prometheus_client import Gauge, Histogram

from tercet.errors import OverloadedError, TercetError, UnavailableError
from tercet.rpc.keys import KeyRing
from tercet.rpc.settings import ServerSettings
from tercet.rpc.status import code_of, from_rpc_error

REQUEST_ID_HEADER = "x-request-id"
_FIT_TO_LOG = re.compile(r"[\w.:-]{1,128}", re.ASCII)

_OPEN_CALLS = Gauge("tercet_open_calls", "Calls being answered.")
_CALL_SECONDS = Histogram(
    "tercet_call_duration_seconds",
    "Time from a call's start to its status.",
    ["method", "code"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)
_call_seconds = cache(_CALL_SECONDS.labels)

log = structlog.get_logger()


@dataclass
class Call:
    """A call that a server is answering."""

    method: str
    request_id: str
    deadline: float | None  # on the monotonic clock
    identity: str = ""
    code: grpc.StatusCode = grpc.StatusCode.OK
    reason: str = ""
    onward_headers: dict[str, str] = field(default_factory=dict)


current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)


def caller_identity() -> str:
    """A hash of the current caller's API key, for cache salts; "" when the server needs no key."""
    call = current_call.get()
    return call.identity if call else ""


def request_id_from(headers: Mapping[str, str]) -> str:
    """The caller's request id, or a new one."""
    given = headers.get(REQUEST_ID_HEADER, "")
    return given if _FIT_TO_LOG.fullmatch(given) else secrets.token_hex(8)


class Calls:
    """Admits one server's calls and accounts for each."""

    def __init__(self, service: str, settings: ServerSettings) -> None:
        self.keys = KeyRing(settings.api_key)
        self.refusal: str | None = None
        """Why no call is admitted for now, such as "The tokenizer is still loading."."""
        self._max_open = settings.max_streams
        self._open = 0
        _OPEN_CALLS.set_function(lambda: self._open)
        self._tracer = None
        if settings.otlp_endpoint:
            from tercet.rpc.tracing import Tracer

            self._tracer = Tracer(service, settings.otlp_endpoint)

    @contextmanager
    def admit(
        self,
        method: str,
        headers: Mapping[str, str],
        *,
        request_id: str | None = None,
        timeout_seconds: float | None = None,
    ) -> Iterator[Call]:
        """Answer a call within this block. `method` labels metrics, so it is never user text.

        Raises:
            TercetError: The call was refused, or the block failed in any way but cancellation.
        """
        started = time.monotonic()
        deadline = None if timeout_seconds is None else started + timeout_seconds
        call = Call(method, request_id or request_id_from(headers), deadline)
        call.onward_headers[REQUEST_ID_HEADER] = call.request_id
        with self._tracer.span(call, headers) if self._tracer else nullcontext():
            outer = current_call.set(call)
            self._open += 1
            try:
                call.identity = self.keys.identify(headers)
                self._check_room()
                yield call
            except (asyncio.CancelledError, ConnectionResetError):
                call.code = grpc.StatusCode.CANCELLED
                raise
            except Exception as failure:
                # Never a local: that cycle would keep the request alive until a collection.
                raise _note(call, _explain(failure, call)) from None
            finally:
                self._open -= 1
                # The response leaves first.
                asyncio.get_running_loop().call_soon(_report, call, time.monotonic() - started)
                current_call.reset(outer)

    async def finished(self, timeout_seconds: float) -> None:
        """Wait until no call is open, or the time is up."""
        deadline = time.monotonic() + timeout_seconds
        while self._open and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def close(self) -> None:
        """Send what is left of the traces."""
        if self._tracer:
            self._tracer.close()

    def _check_room(self) -> None:
        if self.refusal:
            raise UnavailableError(self.refusal)
        if self._open > self._max_open:
            raise OverloadedError(
                f"Too many open calls: {self._open:,}, and the limit is {self._max_open:,}.",
                limit=self._max_open,
                value=self._open,
            )


def _report(call: Call, seconds: float) -> None:
    code = call.code.name
    _call_seconds(call.method, code).observe(seconds)
    outcome = {"reason": call.reason} if call.reason else {}
    log.info("call", method=call.method, code=code, seconds=round(seconds, 4), **outcome)


def _note(call: Call, error: TercetError) -> TercetError:
    call.code, call.reason = code_of(error), error.reason
    return error


def _explain(failure: Exception, call: Call) -> TercetError:
    match failure:
        case TercetError():
            return failure
        case grpc.aio.AioRpcError():
            return from_rpc_error(failure)
        case _:
            log.error("call failed", exc_info=failure)
            return TercetError(
                f"An internal error occurred. The log has it under request id {call.request_id}."
            )
