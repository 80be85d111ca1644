"""The limit on a message's fields."""

from contextlib import suppress

import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from tercet.errors import InvalidInputError
from tercet.rpc import messages
from tercet.rpc.messages import MAX_FIELDS, parse_message
from tercet.v1.chat_pb2 import StreamChatRequest
from tercet.v1.inference_pb2 import GenerateRequest


def with_calls(count):
    """Five fields, and one for each call."""
    message = {"content": "x" * MAX_FIELDS, "role": "ROLE_USER", "name": "n"}
    request = StreamChatRequest(request={"messages": [message | {"tool_calls": [{}] * count}]})
    return request.SerializeToString()


def test_fields_are_counted_at_any_depth_up_to_exactly_the_limit():
    parse_message(StreamChatRequest, with_calls(MAX_FIELDS - 5))
    with pytest.raises(InvalidInputError, match=f"the limit is {MAX_FIELDS:,}"):
        parse_message(StreamChatRequest, with_calls(MAX_FIELDS - 4))


def test_a_list_of_ids_is_one_field():
    request = GenerateRequest(prompt_ids=range(2 * MAX_FIELDS), sampling={"top_p": 0.5, "seed": -1})
    assert parse_message(GenerateRequest, request.SerializeToString()) == request


@given(st.binary(max_size=40) | st.lists(st.integers(0, 0x3A), max_size=12).map(bytes))
def test_counting_changes_no_verdict_on_a_small_message(data):
    expected = found = None
    with suppress(DecodeError):
        expected = StreamChatRequest.FromString(data)
    with pytest.MonkeyPatch.context() as patch, suppress(InvalidInputError):
        patch.setattr(messages, "_MIN_FIELD_BYTES", 0)
        found = parse_message(StreamChatRequest, data)
    assert found == expected
