"""Tercet's errors as gRPC statuses with rich details, and back."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from tercet.errors import (
    DeadlineError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
    SetupError,
    TercetError,
    UnauthenticatedError,
    UnavailableError,
)
from tercet.wire import error_details

DOMAIN = "tercet"
RETRY_AFTER_SECONDS = 1

_CODES: dict[type[TercetError], grpc.StatusCode] = {
    InvalidInputError: grpc.StatusCode.INVALID_ARGUMENT,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    SetupError: grpc.StatusCode.FAILED_PRECONDITION,
    OverloadedError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    UnavailableError: grpc.StatusCode.UNAVAILABLE,
    UnauthenticatedError: grpc.StatusCode.UNAUTHENTICATED,
    DeadlineError: grpc.StatusCode.DEADLINE_EXCEEDED,
    TercetError: grpc.StatusCode.INTERNAL,
}
_ERRORS = {code: kind for kind, code in _CODES.items()}

# Clients drop trailers over 8 KiB, and the error with them. A message travels twice, once with up
# to three characters for each byte, and it may quote a name of any length that the caller chose.
_MAX_MESSAGE_BYTES = 1200
_MAX_DETAIL_BYTES = 200


def code_of(error: TercetError) -> grpc.StatusCode:
    """The canonical code for an error."""
    return next(code for kind, code in _CODES.items() if isinstance(error, kind))


def to_status(error: TercetError) -> Any:
    """The status that `abort_with_status` takes."""
    message = _shorten(str(error), _MAX_MESSAGE_BYTES)
    metadata = {key: _shorten(value, _MAX_DETAIL_BYTES) for key, value in error.metadata.items()}
    details = [error_details_pb2.ErrorInfo(reason=error.reason, domain=DOMAIN, metadata=metadata)]
    if error.field:
        violation = {"field": _shorten(error.field, _MAX_DETAIL_BYTES), "description": message}
        details.append(error_details_pb2.BadRequest(field_violations=[violation]))
    if isinstance(error, OverloadedError):
        details.append(error_details_pb2.RetryInfo(retry_delay={"seconds": RETRY_AFTER_SECONDS}))

    status = status_pb2.Status(code=code_of(error).value[0], message=message)
    for detail in details:
        status.details.add().Pack(detail)
    return rpc_status.to_status(status)


def from_rpc_error(error: grpc.aio.AioRpcError, service: str = "A service") -> TercetError:
    """The error that another service raised, or one that describes why it could not answer."""
    details = error_details(error)
    if details is None:
        return _from_transport(error, service)
    restored = _ERRORS.get(error.code(), TercetError)(
        error.details() or "", reason=details.reason, field=details.field
    )
    restored.metadata.update(details.metadata)
    return restored


def _from_transport(error: grpc.aio.AioRpcError, service: str) -> TercetError:
    match error.code():
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return DeadlineError("The deadline passed before the reply was complete.")
        case grpc.StatusCode.RESOURCE_EXHAUSTED:
            # gRPC's own refusal of a large message, which gives the size and the limit.
            return InvalidInputError(error.details() or "", reason="LIMIT_EXCEEDED")
        case _:
            return UnavailableError(f"{service} did not answer: {error.details()}")


def _shorten(text: str, max_bytes: int) -> str:
    """Drop the middle of a long text: the cause comes first and the remedy last."""
    encoded = text.encode(errors="backslashreplace")
    if len(encoded) > max_bytes:
        encoded = encoded[: max_bytes // 2] + b"..." + encoded[-max_bytes // 2 :]
    return encoded.decode(errors="ignore")
