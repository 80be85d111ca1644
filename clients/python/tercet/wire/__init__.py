"""Readers for what travels between Tercet's processes, shared by the servers and the client."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from google.protobuf.descriptor import EnumDescriptor
from google.rpc import error_details_pb2, status_pb2

from tercet.v1.common_pb2 import ROLE_ASSISTANT, CallAborted, Event, Message, ToolCall


class ErrorDetails(NamedTuple):
    """What a server says about a failure, besides its code and message."""

    reason: str
    field: str | None
    metadata: dict[str, str]


def error_details(rpc_error: Any) -> ErrorDetails | None:
    """The details of a sync or async gRPC error, or None if the server sent none."""
    trailers = {key: value for key, value in rpc_error.trailing_metadata() or ()}  # noqa: C416
    if (packed := trailers.get("grpc-status-details-bin")) is None:
        return None
    info, bad_request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in status_pb2.Status.FromString(packed).details:
        detail.Unpack(info)  # leaves the message alone when the detail has another type
        detail.Unpack(bad_request)
    field = next((violation.field for violation in bad_request.field_violations), None)
    return ErrorDetails(info.reason, field, dict(info.metadata))


def short_name(enum: EnumDescriptor, value: int) -> str:
    """Such as "tool_calls" for FINISH_REASON_TOOL_CALLS."""
    prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
    return enum.values_by_number[value].name.removeprefix(prefix).lower()


def assemble(events: Sequence[Event]) -> tuple[Message, list[CallAborted]]:
    """The message that a whole reply's events spell out, and the calls that must not be run."""
    message = Message(
        role=ROLE_ASSISTANT,
        content="".join(event.content for event in events),
        reasoning="".join(event.reasoning for event in events),
    )
    aborted: list[CallAborted] = []
    started: dict[int, tuple[ToolCall, list[str]]] = {}
    for event in events:
        match event.WhichOneof("kind"):
            case "call_start":
                start = event.call_start
                started[start.index] = ToolCall(id=start.id, name=start.name), []
            case "call_arguments":
                started[event.call_arguments.index][1].append(event.call_arguments.fragment)
            case "call_end":
                call, fragments = started[event.call_end.index]
                call.arguments_json = "".join(fragments) + event.call_end.fragment
                message.tool_calls.append(call)
            case "call_aborted":
                aborted.append(event.call_aborted)
    return message, aborted
