"""Unchanged OpenAI programs on the real model: the official client and the Agents SDK."""

import json
import re
from typing import Literal

import agents
import openai
import pytest
from pydantic import BaseModel

from tests.probes import WEATHER_TOOL
from tests.processes import DEFAULT_MODEL

# The official client marks /v1/completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

GREEDY = {"model": DEFAULT_MODEL, "temperature": 0}


class Order(BaseModel):
    quantity: int
    payment: Literal["card", "cash"]


def user(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(scope="module")
def client(stack):
    with openai.OpenAI(base_url=f"{stack.url}/v1", api_key="unused", max_retries=0) as client:
        yield client


def test_the_stream_accumulator_rebuilds_a_call_and_its_follow_up_hits_the_cache(client):
    messages = user("What is the weather in Oslo?")
    usage = {"include_usage": True}
    with client.chat.completions.stream(
        messages=messages, tools=[WEATHER_TOOL], stream_options=usage, **GREEDY
    ) as stream:
        first = stream.get_final_completion()
    [choice] = first.choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, json.loads(call.function.arguments)) == (
        "tool_calls",
        {"city": "Oslo"},
    )

    messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "17 degrees"}]
    second = client.chat.completions.create(
        messages=messages, tools=[WEATHER_TOOL], max_tokens=32, **GREEDY
    )
    assert "17" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens // 2


def test_parse_gives_a_typed_answer(client):
    note = user("Extract the order as JSON: 12 kettles, paid in cash.")
    reply = client.chat.completions.parse(messages=note, response_format=Order, **GREEDY)
    assert reply.choices[0].message.parsed == Order(quantity=12, payment="cash")


@pytest.mark.parametrize(
    ("constraint", "pattern"),
    [
        ({"structured_outputs": {"regex": r"\d{3}-[a-f]"}}, r"\d{3}-[a-f]"),
        ({"grammar": 'root ::= "(" [x-z] ")"'}, r"\([x-z]\)"),
        ({"guided_grammar": 'start: "<" /[0-4]/ ">"'}, r"<[0-4]>"),
    ],
)
def test_constraints_bind_chats_and_completions(client, constraint, pattern):
    chat = client.chat.completions.create(messages=user("Hi"), extra_body=constraint, **GREEDY)
    completion = client.completions.create(prompt="Hi", extra_body=constraint, **GREEDY)
    assert re.fullmatch(pattern, chat.choices[0].message.content)
    assert re.fullmatch(pattern, completion.choices[0].text)


def test_scoring_a_continuation_gives_the_logprobs_that_generating_it_gave(client):
    ids = {"return_token_ids": True}
    [made] = client.completions.create(
        prompt="The capital of France is", max_tokens=4, logprobs=1, extra_body=ids, **GREEDY
    ).choices
    [scored] = client.completions.create(
        prompt=made.prompt_token_ids + made.token_ids, max_tokens=0, logprobs=1, echo=True, **GREEDY
    ).choices
    assert scored.text == "The capital of France is" + made.text
    assert scored.logprobs.token_logprobs[-4:] == pytest.approx(
        made.logprobs.token_logprobs, abs=0.2
    )


@pytest.mark.parametrize("api", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
async def test_an_agent_runs_a_whole_tool_loop(stack, api):
    agents.set_tracing_disabled(True)  # or it would send its traces to OpenAI
    asked = []

    @agents.function_tool
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        asked.append(city)
        return "23 degrees"

    async with openai.AsyncOpenAI(base_url=f"{stack.url}/v1", api_key="unused") as client:
        agent = agents.Agent(
            name="Forecaster",
            tools=[get_weather],
            model=api(DEFAULT_MODEL, client),
            model_settings=agents.ModelSettings(temperature=0, max_tokens=48),
        )
        run = agents.Runner.run_streamed(agent, "What is the weather in Lima?")
        async for _ in run.stream_events():
            pass
    assert asked == ["Lima"]
    assert "23" in run.final_output
