"""What a client raises."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from tercet.wire import ErrorDetails, error_details


class ServiceError(Exception):
    """A call failed. The text of the exception is the server's explanation.

    Attributes:
        code: The gRPC status. Only UNAVAILABLE and RESOURCE_EXHAUSTED are worth a retry.
        reason: A stable name such as "LIMIT_EXCEEDED"; empty if the server was never reached.
        field: The request field at fault, if there is one.
        metadata: The numbers and names in the message.
    """

    def __init__(self, message: str, code: grpc.StatusCode, details: ErrorDetails | None) -> None:
        super().__init__(message, code, details)
        self.code = code
        self.reason, self.field, self.metadata = details or ErrorDetails("", None, {})

    def __str__(self) -> str:
        return str(self.args[0])


class NoAnswerError(ValueError):
    """A parsed answer was asked of a reply that was cut off or that called tools."""


@contextmanager
def service_errors() -> Iterator[None]:
    """Raise gRPC's errors, sync and async alike, as ServiceError."""
    try:
        yield
    except grpc.RpcError as error:
        message = error.details() or error.code().name
        raise ServiceError(message, error.code(), error_details(error)) from None
