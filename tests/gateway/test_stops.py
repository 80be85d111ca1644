"""Stop strings: the scanner alone, and then through the whole stack."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercet.gateway.stops import StopScanner
from tercet.testing import Script
from tercet.v1 import common_pb2 as pb
from tercet.v1.chat_pb2 import StreamChatRequest
from tests.gateway.support import ALIAS, PROTO_TOOLS, call, chat_request, engine_sees
from tests.processes import wait_until

# The official client marks /v1/completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")


@given(
    st.lists(st.text("ab", min_size=1, max_size=4)), st.lists(st.text("ab", min_size=1, max_size=5))
)
def test_any_chunking_ends_at_the_stop_that_is_complete_first(chunks, stops):
    text = "".join(chunks)
    expected = (text, "", len(text))
    for end in range(len(text), 0, -1):
        if ending_here := [stop for stop in stops if text[:end].endswith(stop)]:
            stop = max(ending_here, key=len)
            expected = (text[: end - len(stop)], stop, end)

    scanner, sent, offset = StopScanner(stops), [], 0
    for place, chunk in enumerate(chunks, start=1):
        offset += len(chunk)
        sent += scanner.scan(
            [pb.Event(content=chunk, end_offset=offset)], last=place == len(chunks)
        )
        if scanner.match:
            break
    assert ("".join(event.content for event in sent), scanner.match, scanner.scanned_to) == expected


def test_only_a_possible_start_of_a_stop_is_held_back():
    [sent] = StopScanner(["END"]).scan([pb.Event(content="ENd EN", end_offset=6)], last=False)
    assert (sent.content, sent.end_offset) == ("ENd ", 4)


def test_a_stop_across_chunks_is_never_sent_and_releases_the_engine(stub, http):
    request = chat_request(
        "aE", "N", "Db", script={"then": "wait"}, options={"stop_strings": ["END"]}
    )
    responses = list(stub.StreamChat(StreamChatRequest(request=request)))
    assert [event.content for each in responses for event in each.events] == ["a"]
    assert responses[-1].finish.reason == pb.FINISH_REASON_STOP
    assert responses[-1].finish.stop_string == "END"
    wait_until(lambda: engine_sees(http)["open"] == 0)


def test_held_text_is_sent_when_the_model_ends(stub):
    reply = stub.Chat(chat_request("aE", "N", options={"stop_strings": ["END"]}))
    assert (reply.message.content, reply.finish.stop_string) == ("aEN", "")


def test_stops_apply_to_the_answer_and_not_to_reasoning(stub):
    reply = stub.Chat(chat_request("<think>2+2=4</think>It is 4.", options={"stop_strings": ["4"]}))
    assert (reply.message.reasoning, reply.message.content) == ("2+2=4", "It is ")


@pytest.mark.parametrize("stop", ["never", "Oslo", "tool_call", "it.x"])
def test_a_stop_that_is_not_in_the_answer_changes_nothing(stub, stop):
    def reply(*stops):
        options = {"stop_strings": stops, "include_tokens": True}
        text = "On it." + call("a", '{"city": "Oslo"}') + "x"
        result = stub.Chat(chat_request(*text.partition("Os"), tools=PROTO_TOOLS, options=options))
        result.message.tool_calls[0].id = ""
        return result

    assert reply(stop) == reply()


def test_stops_do_not_cut_constrained_text(stub):
    options = {"stop_strings": ["}"], "constraint": {"json_object": True}}
    assert stub.Chat(chat_request('{"a":{}}', options=options)).message.content == '{"a":{}}'


def test_either_of_two_end_tokens_ends_a_reply(stub):
    for ending in ("<|im_end|>", "!"):
        reply = stub.Chat(chat_request("a", ending, "b", options={"stop_ids": [ord("!")]}))
        assert (reply.message.content, reply.finish.usage.output_token_count) == ("a", 2)


@pytest.mark.parametrize("pace", [None, 400])
@pytest.mark.parametrize("pieces", [["x🦀<y and more"], list("x🦀<y and more")])
def test_ids_logprobs_and_usage_end_at_the_stop_whatever_the_timing(stub, pieces, pace):
    options = {"stop_strings": ["<"], "include_tokens": True, "logprob_count": 0}
    script = {"tokens_per_second": pace, "gather_seconds": 0}
    request = chat_request(*pieces, script=script, options=options, tools=PROTO_TOOLS)
    responses = list(stub.StreamChat(StreamChatRequest(request=request)))
    expected = list("x🦀<".encode())
    assert [token for each in responses for token in each.tokens.ids] == expected
    assert [at.token.token_id for each in responses for at in each.tokens.logprobs] == expected
    assert responses[-1].finish.usage.output_token_count == len(expected)


def test_a_call_that_was_sent_stays_counted_when_a_stop_turns_up_before_it(stub):
    """The newline is content only once text follows the call."""
    options = {"stop_strings": ["\n"], "include_tokens": True}
    reply = stub.Chat(chat_request("Ok\n", call("a"), "more", tools=PROTO_TOOLS, options=options))
    assert (reply.message.content, len(reply.message.tool_calls)) == ("Ok", 1)
    assert len(reply.tokens.ids) == reply.finish.usage.output_token_count > len('{"name": "a"}')


def test_a_stop_before_the_token_limit_finishes_with_stop(client):
    prompt = Script(["one.two"]).as_prompt()
    [choice] = client.completions.create(model=ALIAS, prompt=prompt, stop=".", max_tokens=6).choices
    assert (choice.text, choice.finish_reason) == ("one", "stop")
