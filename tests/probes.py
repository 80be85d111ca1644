"""Questions that tests of a whole deployment ask it."""

import json
from collections import Counter

import httpx
from prometheus_client.parser import text_string_to_metric_families

WEATHER_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    },
}


def chat(url, text, *, key=None, verify=True, **fields):
    """One user message to /v1/chat/completions."""
    return httpx.post(
        f"{url}/v1/chat/completions",
        json={"messages": [{"role": "user", "content": text}], "temperature": 0, **fields},
        headers={"authorization": f"Bearer {key}"} if key else {},
        verify=verify,
        timeout=300,
    )


def assert_calls_a_tool(url):
    reply = chat(url, "What is the weather in Oslo?", tools=[WEATHER_TOOL]).json()
    [call] = reply["choices"][0]["message"]["tool_calls"]
    assert call["function"]["name"] == "get_weather"
    assert json.loads(call["function"]["arguments"]) == {"city": "Oslo"}


def read_metrics(url):
    """The stack's metrics by (service, name), each summed over its other labels."""
    totals = Counter()
    for family in text_string_to_metric_families(httpx.get(f"{url}/metrics", timeout=60).text):
        for sample in family.samples:
            totals[sample.labels["service"], sample.name] += sample.value
    return dict(totals)
