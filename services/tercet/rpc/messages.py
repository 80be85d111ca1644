"""Parses the messages that callers send, under a limit on what they can grow into."""

from functools import cache
from typing import cast

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message

from tercet.errors import InvalidInputError

# Two bytes on the wire can make a hundred in memory, so the limit on bytes is not enough.
MAX_FIELDS = 200_000

_MIN_FIELD_BYTES = 2
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10


def parse_message(kind: type[Message], data: bytes) -> Message:
    """Raises InvalidInputError if `data` is no such message, or has too many fields."""
    try:
        if len(data) > MAX_FIELDS * _MIN_FIELD_BYTES:
            _check_field_count(cast(Descriptor, kind.DESCRIPTOR), memoryview(data))
        return kind.FromString(data)
    except DecodeError as error:
        raise InvalidInputError(f"{error}.") from None


def _check_field_count(descriptor: Descriptor, data: memoryview) -> None:
    """Step over each field, and into those that are messages. A packed list is one field."""
    count, unread = 0, [(descriptor, data)]
    while unread:
        descriptor, data = unread.pop()
        inner = _message_fields(descriptor)
        at = 0
        while at < len(data):
            count += 1
            if count > MAX_FIELDS:
                raise InvalidInputError(
                    f"Too many fields in the request: at least {count:,}, "
                    f"and the limit is {MAX_FIELDS:,}.",
                    reason="LIMIT_EXCEEDED",
                    limit=MAX_FIELDS,
                    value=count,
                )
            tag, at = _read_varint(data, at)
            number, wire_type = divmod(tag, 8)
            if wire_type == _VARINT:
                _, at = _read_varint(data, at)
            elif wire_type == _LENGTH_DELIMITED:
                size, at = _read_varint(data, at)
                if size and (message_type := inner.get(number)):
                    unread.append((message_type, data[at : at + size]))
                at += size
            else:
                at += _FIXED_BYTES.get(wire_type, 0)


@cache
def _message_fields(descriptor: Descriptor) -> dict[int, Descriptor]:
    return {field.number: field.message_type for field in descriptor.fields if field.message_type}


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    if at < len(data) and data[at] < 0x80:
        return data[at], at + 1
    value = 0
    for place, byte in enumerate(data[at : at + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise DecodeError("The request is not a protobuf message")
