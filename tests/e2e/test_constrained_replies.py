"""Grammars hold through the gateway on the real engine, however unwilling the model.

The model's weights are random, and each request's logit bias says what it would rather write.
"""

import json

import httpx
import pytest

from tests.gateway.support import post_chat, write_thinking_model
from tests.processes import start_stack
from tests.tiny_tokenizer import EOS_ID, token_texts

SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
ANSWERS = [{"ok": True}, {"ok": False}]
BOUND = {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in "ab"]
TOKENS = token_texts(0)
SPACE, BRACE, CALL = ord(" "), ord("{"), TOKENS.index("<tool_call>")


@pytest.fixture(scope="module")
def reply(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unwilling")
    model = write_thinking_model(folder / "model")
    with (
        start_stack(model, env={"TERCET_CACHE_DIR": str(folder / "cache")}) as stack,
        httpx.Client(base_url=stack.url, timeout=60, trust_env=False) as http,
    ):

        def ask(*favourites, thinking=False, **fields):
            """The choice from a model that likes these tokens best, in this order."""
            response = post_chat(
                http,
                [{"role": "user", "content": "Say hi."}],
                logit_bias={token: 100 - 20 * rank for rank, token in enumerate(favourites)},
                chat_template_kwargs={"enable_thinking": thinking},
                **{"temperature": 0, "max_tokens": 400} | fields,
            )
            assert response.status_code == 200, response.text
            return response.json()["choices"][0]

        yield ask


def answer_of(choice):
    assert choice["finish_reason"] == "stop", choice
    return json.loads(choice["message"]["content"])


def called(choice):
    calls = [call["function"] for call in choice["message"].get("tool_calls", [])]
    assert all(json.loads(call["arguments"]) in ANSWERS for call in calls)
    return [call["name"] for call in calls]


def test_reasoning_is_free_and_the_answer_after_it_is_bound(reply):
    choice = reply(ord("x"), thinking=True, max_reasoning_tokens=8, **BOUND)
    assert choice["message"]["reasoning"].startswith("xxxx")
    assert answer_of(choice) in ANSWERS


def test_with_thinking_off_the_answer_is_bound_from_its_first_token(reply):
    choice = reply(TOKENS.index("<think>"), ord("x"), **BOUND)
    assert "reasoning" not in choice["message"]
    assert answer_of(choice) in ANSWERS


def test_with_tools_and_a_schema_both_a_call_and_an_answer_can_be_reached(reply):
    assert called(reply(EOS_ID, CALL, tools=TOOLS, **BOUND))
    assert answer_of(reply(BRACE, tools=TOOLS, **BOUND)) in ANSWERS


@pytest.mark.parametrize(
    ("tool_choice", "expected"),
    [("required", [["a"], ["b"]]), ({"type": "function", "function": {"name": "b"}}, [["b"]])],
)
def test_a_model_that_would_rather_stop_makes_the_call_asked_for(reply, tool_choice, expected):
    choice = reply(EOS_ID, tools=TOOLS, tool_choice=tool_choice)
    assert choice["finish_reason"] == "tool_calls"
    assert called(choice) in expected


def test_a_model_that_would_call_for_ever_is_held_to_one_call_or_none(reply):
    eager = (CALL, ord("\n"), EOS_ID)
    assert len(called(reply(*eager, tools=TOOLS))) > 1
    assert len(called(reply(*eager, tools=TOOLS, parallel_tool_calls=False))) == 1
    refused = reply(CALL, EOS_ID, tools=TOOLS, tool_choice="none")
    assert (refused["message"]["content"], called(refused)) == ("", [])


def test_a_model_that_always_favours_a_space_still_closes_its_object(reply):
    assert answer_of(reply(SPACE, ord("\n"), **BOUND)) in ANSWERS
