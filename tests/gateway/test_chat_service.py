"""ChatService, through its port."""

import json

import grpc
import pytest

from tercet.testing import Script
from tercet.v1 import common_pb2 as pb
from tercet.v1 import inference_pb2, parser_pb2, tokenizer_pb2
from tercet.v1.chat_pb2 import CompleteRequest, StreamChatRequest, StreamCompleteRequest
from tercet.v1.inference_pb2_grpc import InferenceServiceStub
from tercet.v1.parser_pb2_grpc import ParserServiceStub
from tercet.v1.tokenizer_pb2_grpc import TokenizerServiceStub
from tercet.wire import assemble
from tests.gateway.support import PROTO_TOOLS, call, chat_request

REPLY = (
    "<think>Two lookups 🦀</think>On it."
    + call("b", '{"n": 1}')
    + call("b")
    + call("a", '{"s": "é"}')
)


def spelled_out(message):
    calls = [(each.name, json.loads(each.arguments_json)) for each in message.tool_calls]
    return message.reasoning, message.content, calls


@pytest.mark.parametrize("pace", [None, 2000])
def test_reasoning_text_and_parallel_calls_stream_in_order(stub, pace):
    script = {"tokens_per_second": pace, "gather_seconds": 0}
    request = chat_request(REPLY, tools=PROTO_TOOLS, script=script)
    responses = list(stub.StreamChat(StreamChatRequest(request=request)))
    events = [event for response in responses for event in response.events]

    message, invalid = assemble(events)
    calls = [("b", {"n": 1}), ("b", {}), ("a", {"s": "é"})]
    assert (spelled_out(message), invalid) == (("Two lookups 🦀", "On it.", calls), [])
    assert [e.call_start.index for e in events if e.HasField("call_start")] == [0, 1, 2]
    assert len({each.id for each in message.tool_calls}) == 3
    assert [each.HasField("finish") for each in responses].count(True) == 1

    whole = stub.Chat(request)
    assert spelled_out(whole.message) == spelled_out(message)
    assert whole.finish == responses[-1].finish
    assert whole.finish.reason == pb.FINISH_REASON_TOOL_CALLS


def test_usage_counts_reasoning_and_the_end_token(stub):
    usage = stub.Chat(chat_request("<think>🦀 the</think>ok")).finish.usage
    assert (usage.reasoning_token_count, usage.output_token_count) == (5, 10)


def test_a_cut_off_call_is_not_offered(stub):
    text = call("a", '{"city": "Oslo"}')
    reply = stub.Chat(chat_request(text, tools=PROTO_TOOLS, options={"max_tokens": 34}))
    assert reply.finish.reason == pb.FINISH_REASON_LENGTH
    assert not reply.message.tool_calls
    assert text.startswith(reply.invalid_calls[0].raw_text)


def test_a_long_reply_arrives_whole_in_both_modes(stub):
    request = chat_request("0123456789", script={"repeat": 500}, options={"include_tokens": True})
    whole = stub.Chat(request)
    streamed = list(stub.StreamChat(StreamChatRequest(request=request)))
    assert whole.message.content == "0123456789" * 500
    assert [token for each in streamed for token in each.tokens.ids] == whole.tokens.ids


def test_the_ids_are_the_sampled_ones_with_a_logprob_each(stub):
    """Encoding "he" gives one token, but the model wrote two."""
    options = {"include_tokens": True, "logprob_count": 2}
    tokens = stub.Chat(chat_request("h", "e", options=options)).tokens
    assert list(tokens.ids) == [ord("h"), ord("e")]
    assert [position.token.piece for position in tokens.logprobs] == [b"h", b"e"]
    assert [entry.piece for entry in tokens.logprobs[0].alternatives] == [b"\0", b"\1"]
    assert list(tokens.origins) == [pb.TOKEN_ORIGIN_SAMPLED] * 2


def test_half_a_character_at_the_end_becomes_one_replacement(stub):
    assert stub.Chat(chat_request("a", 0xF0, 0x9F)).message.content == "a\ufffd"


def test_a_completion_is_the_raw_text_in_both_modes(stub):
    request = CompleteRequest(prompt=Script(["<think>a", "</think>b"]).as_prompt())
    streamed = list(stub.StreamComplete(StreamCompleteRequest(request=request)))
    whole = stub.Complete(request)
    assert "".join(each.text for each in streamed) == whole.text == "<think>a</think>b"
    assert streamed[-1].finish == whole.finish


def test_calling_the_services_by_hand_gives_the_gateways_reply(stub, scripted):
    request = chat_request(REPLY, tools=PROTO_TOOLS)
    channels = {
        name: grpc.insecure_channel(each.address) for name, each in scripted.services.items()
    }
    tokenizer = TokenizerServiceStub(channels["tokenizer"])
    prompt = tokenizer.RenderChat(
        tokenizer_pb2.RenderChatRequest(messages=request.messages, tools=request.tools)
    )
    generated = InferenceServiceStub(channels["inference"]).Generate(
        inference_pb2.GenerateRequest(prompt_ids=prompt.ids)
    )
    ids = [token for response in generated for token in response.ids]
    [text] = tokenizer.Decode(tokenizer_pb2.DecodeRequest(inputs=[{"ids": ids}])).texts
    parsed = ParserServiceStub(channels["parser"]).Parse(
        parser_pb2.ParseRequest(
            context={"tools": request.tools, "prompt_tail": prompt.prompt_tail},
            output={"text": text},
        )
    )
    for channel in channels.values():
        channel.close()
    assert spelled_out(parsed.message) == spelled_out(stub.Chat(request).message)


@pytest.mark.parametrize(
    ("fields", "code", "named"),
    [
        ({"model": "other"}, "NOT_FOUND", "'other'"),
        ({"options": {"stop_strings": [""]}}, "INVALID_ARGUMENT", "empty"),
        ({"options": {"constraint": {"schema_json": "{"}}}, "INVALID_ARGUMENT", "JSON"),
        ({"tool_choice": {"name": "missing"}}, "INVALID_ARGUMENT", "missing"),
        ({"tool_choice": {"mode": pb.TOOL_MODE_REQUIRED}}, "INVALID_ARGUMENT", "tool"),
        ({"script": {"then": "overload"}}, "RESOURCE_EXHAUSTED", "queue"),
    ],
)
def test_a_refusal_comes_before_the_first_response(stub, fields, code, named):
    with pytest.raises(grpc.RpcError) as caught:
        next(stub.StreamChat(StreamChatRequest(request=chat_request(**fields))))
    assert caught.value.code().name == code
    assert named in caught.value.details()


def test_a_completion_takes_text_or_ids_but_not_both(stub):
    with pytest.raises(grpc.RpcError, match="not both"):
        stub.Complete(CompleteRequest(prompt="a", prompt_ids=[1]))
