"""/v1/responses, as the official client sees it."""

import json

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from tercet.testing import Script
from tests.gateway.support import ALIAS, TOOLS, call, events_of, refusal, says

FUNCTIONS = [{"type": "function", **tool["function"]} for tool in TOOLS]
REPLY = "<think>hm</think>On it." + call("b", '{"n": 7}') + call("a")
PACED = {"tokens_per_second": 3000, "gather_seconds": 0}


def outline(response):
    return [
        (item.name, json.loads(item.arguments))
        if item.type == "function_call"
        else (item.type, item.content[0].text)
        for item in response.output
    ]


def test_reasoning_text_and_calls_are_items_in_both_modes(client):
    fields = {"model": ALIAS, "input": says(REPLY, **PACED), "tools": FUNCTIONS}
    whole = client.responses.create(**fields)
    with client.responses.stream(**fields) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        streamed = stream.get_final_response()
    expected = [("reasoning", "hm"), ("message", "On it."), ("b", {"n": 7}), ("a", {})]
    assert outline(whole) == outline(streamed) == expected
    assert "".join(deltas) == whole.output_text == "On it."
    assert (whole.status, whole.usage) == ("completed", streamed.usage)
    assert whole.usage.output_tokens_details.reasoning_tokens == 2


def test_events_validate_against_the_official_types_and_come_in_order(http):
    body = {
        "input": says(REPLY),
        "tools": FUNCTIONS,
        "tool_choice": {"type": "function", "name": "b"},
    }
    Response.model_validate(http.post("/v1/responses", json=body).json())
    response = http.post("/v1/responses", json=body | {"stream": True})
    events = events_of(response)
    adapter = pydantic.TypeAdapter(ResponseStreamEvent)
    assert [adapter.validate_python(e).sequence_number for e in events] == list(range(len(events)))
    names = [event["type"].removeprefix("response.") for event in events]
    assert [name for name in names if not name.endswith("delta")][:12] == [
        *("created", "in_progress"),
        *("output_item.added", "content_part.added", "reasoning_text.done"),
        *("content_part.done", "output_item.done"),
        *("output_item.added", "content_part.added", "output_text.done"),
        *("content_part.done", "output_item.done"),
    ]
    assert names[-3:] == ["function_call_arguments.done", "output_item.done", "completed"]
    assert response.text.startswith("event: response.created\n")


def test_output_sent_back_as_input_is_one_assistant_turn(client, http):
    first = client.responses.create(model=ALIAS, input=says(REPLY), tools=FUNCTIONS)
    calls = first.output[2:]
    ask = says(report=True)
    outputs = [
        {"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in calls
    ]
    items = [*says(), *(item.model_dump() for item in first.output), *outputs, *ask]
    second = client.responses.create(model=ALIAS, instructions="Be brief.", input=items)

    made = [
        {"id": c.call_id, "function": {"name": c.name, "arguments": c.arguments}} for c in calls
    ]
    messages = [
        {"role": "system", "content": "Be brief."},
        *says(),
        {"role": "assistant", "reasoning": "hm", "content": "On it.", "tool_calls": made},
        *({"role": "tool", "tool_call_id": c.call_id, "content": "ok"} for c in calls),
        *ask,
    ]
    assert (
        second.usage.input_tokens
        == http.post("/tokenize", json={"messages": messages}).json()["count"]
    )


def test_structured_text_is_constrained_and_parsed(client):
    class Answer(pydantic.BaseModel):
        request: dict

    prompt = Script(report=True).as_prompt()
    reply = client.responses.parse(model=ALIAS, input=prompt, text_format=Answer)
    assert "request" in json.dumps(reply.output_parsed.request["constraint"])


def test_a_cut_off_call_is_incomplete_and_not_in_the_output(http):
    body = {
        "input": says(call("a", '{"city": "Oslo"}')),
        "tools": FUNCTIONS,
        "max_output_tokens": 34,
    }
    *events, last = events_of(http.post("/v1/responses", json=body | {"stream": True}))
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert (done[0]["type"], done[0]["status"]) == ("function_call", "incomplete")
    for response in (last["response"], http.post("/v1/responses", json=body).json()):
        assert [item["type"] for item in response["output"]] == ["message"]
        assert response["status"] == "incomplete"
        assert response["incomplete_details"] == {"reason": "max_output_tokens"}


def test_a_failure_in_the_stream_makes_the_client_raise(client):
    seen = []
    with pytest.raises(openai.APIError, match="engine failed"):
        for event in client.responses.create(
            model=ALIAS, input=says("a", then="fail"), stream=True
        ):
            seen.append(event.type)
    assert seen[-1] == "response.failed" and "response.completed" not in seen


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"background": True}, "background"),
        ({"truncation": "auto"}, "truncation"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"include": ["message.output_text.logprobs"]}, "include"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "item_reference"),
    ],
)
def test_what_needs_state_or_hosted_tools_is_refused_by_name(http, fields, named):
    assert named in refusal(http.post("/v1/responses", json={"input": "Hi", **fields}))["message"]
