"""The failures that Tercet explains to its users.

Cores raise these, and each edge (gRPC, HTTP, the CLI) translates them in one place. A message
names the cause and, where there is one, the remedy. It never quotes a prompt.
"""


class TercetError(Exception):
    """A failure whose message is fit to show, with no traceback.

    Args:
        message: The cause, in a sentence.
        reason: A stable UPPER_SNAKE name that programs can match; the class has a default.
        field: The request field at fault.
        metadata: The numbers and names in the message, for programs.
    """

    default_reason = "INTERNAL"

    def __init__(
        self,
        message: str,
        *,
        reason: str | None = None,
        field: str | None = None,
        **metadata: object,
    ) -> None:
        super().__init__(message)
        self.reason = reason or self.default_reason
        self.field = field
        self.metadata = {key: str(value) for key, value in metadata.items()}


class InvalidInputError(TercetError):
    """The request or file is wrong, and sending it again will not help."""

    default_reason = "INVALID_INPUT"


class NotFoundError(TercetError):
    """A model, tokenizer or format of that name is not there."""

    default_reason = "NOT_FOUND"


class SetupError(TercetError):
    """The operator must change something: a model file, a device, a port or a setting."""

    default_reason = "BAD_SETUP"


class OverloadedError(TercetError):
    """There is no room now; the same request may succeed later."""

    default_reason = "OVERLOADED"


class UnavailableError(TercetError):
    """A service is loading, draining or gone."""

    default_reason = "UNAVAILABLE"


class UnauthenticatedError(TercetError):
    """The caller's API key is missing or wrong."""

    default_reason = "BAD_API_KEY"


class DeadlineError(TercetError):
    """The caller's deadline passed before the work was done."""

    default_reason = "DEADLINE_EXCEEDED"


def check_limit(what: str, value: int, limit: int, *, field: str | None = None) -> None:
    """Refuse `value` if it is over `limit`. `what` is a plural noun, such as "messages"."""
    if value > limit:
        raise InvalidInputError(
            f"Too many {what}: {value:,}, and the limit is {limit:,}.",
            reason="LIMIT_EXCEEDED",
            field=field,
            limit=limit,
            value=value,
        )
