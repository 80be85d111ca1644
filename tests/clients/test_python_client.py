"""The Python client, through the gateway's port."""

import asyncio
import json
import pickle
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import grpc
import pytest
from pydantic import BaseModel, ConfigDict, Field

from tercet.client import (
    AsyncClient,
    Client,
    NoAnswerError,
    Options,
    ServiceError,
    to_tool,
)
from tercet.testing import Script
from tercet.v1.chat_pb2 import GenerationOptions
from tercet.v1.common_pb2 import ROLE_TOOL, Constraint, Sampling
from tests.gateway.support import TOOLS, call, says
from tests.processes import free_port, wait_until
from tests.shared_data import ROOT

THREE_CALLS_AT_ONCE = says(call("a") + call("b", '{"n": 7}') + call("a"))


class Person(BaseModel):
    name: str
    born: date


def age_on(person: Person, day: date) -> dict:
    """Work out an age."""
    return {"who": person.name, "years": day.year - person.born.year, "on": day}


@pytest.fixture(scope="module")
def client(keyed_stack, key):
    with Client(keyed_stack.address, api_key=key) as client:
        yield client


def test_a_stream_adds_up_to_the_unary_reply(client):
    pieces = ["<think>", "hm", "</think>", "On it.", *call("b", '{"n": 7}').partition("7")]
    pieces += [call("a"), call("no")]
    request = {"messages": says(*pieces), "tools": TOOLS, "include_tokens": True}
    whole, streamed = client.chat(**request), client.stream(**request).reply()
    for reply in (whole, streamed):
        assert (reply.reasoning, reply.content) == ("hm", "On it.")
        calls = [(call.name, call.arguments_json) for call in reply.tool_calls]
        assert calls == [("b", '{"n": 7}'), ("a", "{}")]
        assert ['"no"' in call.raw_text for call in reply.invalid_calls] == [True]
    assert streamed.tokens == whole.tokens
    assert streamed.finish == whole.finish


def test_a_function_is_described_by_its_hints_and_docstring():
    def search(title: Annotated[str, Field(description="Words")], by: Literal["a", "b"] = "a"):
        """Find a book."""

    tool = to_tool(search)
    assert (tool.name, tool.description) == ("search", "Find a book.")
    assert json.loads(tool.parameters_json) == {
        "type": "object",
        "properties": {
            "title": {"type": "string", "description": "Words"},
            "by": {"type": "string", "enum": ["a", "b"], "default": "a"},
        },
        "required": ["title"],
        "additionalProperties": False,
    }


def test_only_models_that_keep_unknown_keys_may_be_sent_them():
    class Open(BaseModel):
        model_config = ConfigDict(extra="allow")

    def file(person: Person, notes: Open): ...

    definitions = json.loads(to_tool(file).parameters_json)["$defs"]
    assert definitions["Person"]["additionalProperties"] is False
    assert definitions["Open"]["additionalProperties"] is True


def test_run_tools_converts_arguments_and_its_turns_are_accepted(client):
    arguments = '{"person": {"name": "Åse", "born": "1990-01-02"}, "day": "2026-05-01"}'
    messages = says(call("age_on", arguments))
    reply = client.chat(messages, tools=[age_on])
    [turn] = reply.run_tools()
    assert (turn.role, turn.tool_call_id) == (ROLE_TOOL, reply.tool_calls[0].id)
    assert turn.content == '{"who":"Åse","years":36,"on":"2026-05-01"}'
    assert client.chat([*messages, reply.message, turn, *says("36")]).content == "36"


def test_a_method_of_an_unhashable_object_is_a_tool(client):
    @dataclass
    class Basket:
        items: list

        def add(self, item: str) -> str:
            self.items.append(item)
            return "added"

    basket = Basket([])
    client.chat(says(call("add", '{"item": "tea"}')), tools=[basket.add]).run_tools()
    assert basket.items == ["tea"]


def test_run_tools_names_a_tool_that_has_no_function(client):
    with pytest.raises(TypeError, match="'a' was offered as a description"):
        client.chat(says(call("a")), tools=TOOLS).run_tools()


@pytest.mark.parametrize(
    ("schema", "text", "expected"),
    [
        (Person, '{"name": "Ada", "born": "1815-12-10"}', Person(name="Ada", born="1815-12-10")),
        (list[int], "[1, 2]", [1, 2]),
        ({"type": "integer"}, "9007199254740993", 9007199254740993),
    ],
)
def test_an_answer_is_parsed_as_its_schema_says(client, schema, text, expected):
    assert client.chat(says(text), schema=schema).parsed == expected


def test_a_cut_off_answer_is_not_parsed_even_if_it_is_valid_json(client):
    reply = client.chat(says("1", "2", "3"), schema=int, max_tokens=2)
    with pytest.raises(NoAnswerError, match="cut off"):
        _ = reply.parsed


def test_options_reach_the_engine_and_zero_is_not_unset(client):
    reply = client.chat(says(report=True), temperature=0, seed=0, top_k=None, logit_bias={7: -1})
    sampling = reply.parsed["request"]["sampling"]
    assert sampling == {"temperature": 0, "seed": "0", "logit_bias": {"7": -1}}


def test_every_generation_option_has_a_typed_keyword():
    fields = {*Sampling.DESCRIPTOR.fields_by_name, *GenerationOptions.DESCRIPTOR.fields_by_name}
    assert fields - {"sampling"} == set(Options.__annotations__) - {"model"}


def test_one_stop_string_is_not_split_into_characters(client):
    assert client.chat(says("a Nose END b"), stop_strings="END").content == "a Nose "


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temprature": 0}, "temprature"),
        ({"schema": int, "constraint": Constraint(regex="a")}, "not both"),
        ({"tool_choice": "get_weather"}, "get_weather"),
    ],
)
def test_a_wrong_keyword_is_refused_by_name(client, options, message):
    with pytest.raises(ValueError, match=message):
        client.chat("Hello", **options)


def test_complete_continues_a_plain_prompt(client):
    assert client.complete(Script(["and so on"]).as_prompt()).text == "and so on"


def test_an_error_carries_its_details_even_between_processes(client):
    with pytest.raises(ServiceError, match="other") as raised:
        client.chat("Hello", model="other")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.code, error.field) == (grpc.StatusCode.NOT_FOUND, "model")
    assert error.reason == "MODEL_NOT_FOUND"


def test_a_wrong_key_and_an_absent_server_are_service_errors(keyed_stack):
    for address, code in [
        (keyed_stack.address, grpc.StatusCode.UNAUTHENTICATED),
        (f"127.0.0.1:{free_port()}", grpc.StatusCode.UNAVAILABLE),
    ]:
        with Client(address, api_key="wrong") as client, pytest.raises(ServiceError) as raised:
            client.chat("Hello")
        assert raised.value.code == code


def test_leaving_a_stream_stops_the_engine_and_leaves_no_reply(client, engine_cancellations):
    with client.stream(says("H", then="wait")) as stream:
        assert next(iter(stream)).content == "H"
    wait_until(engine_cancellations)
    with pytest.raises(ServiceError) as raised:
        stream.reply()
    assert raised.value.code == grpc.StatusCode.CANCELLED


def test_a_second_loop_over_a_stream_goes_on_where_the_first_stopped(client):
    stream = client.stream(THREE_CALLS_AT_ONCE, tools=TOOLS)
    events = [next(iter(stream)), *stream]
    assert [e.call_start.name for e in events if e.HasField("call_start")] == ["a", "b", "a"]


async def test_a_second_loop_over_an_async_stream_goes_on_too(keyed_stack, key):
    async with AsyncClient(keyed_stack.address, api_key=key) as client:
        stream = client.stream(THREE_CALLS_AT_ONCE, tools=TOOLS)
        events = [await anext(aiter(stream)), *[event async for event in stream]]
    assert [e.call_start.name for e in events if e.HasField("call_start")] == ["a", "b", "a"]


@pytest.mark.parametrize("host", ["127.0.0.1", "LocalHost", "dns:///localhost"])
async def test_a_proxy_is_not_asked_for_this_machine(keyed_stack, key, monkeypatch, host):
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{free_port()}")
    for variable in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(variable, raising=False)
    address = f"{host}:{keyed_stack.port}"
    with Client(address, api_key=key) as client:
        assert client.chat(says("Hi")).content == "Hi"
    async with AsyncClient(address, api_key=key) as client:
        assert (await client.chat(says("Hi"))).content == "Hi"


def test_a_failed_stream_never_gives_a_reply(client):
    stream = client.stream(says("Hel", then="fail"))
    for _ in range(2):
        with pytest.raises(ServiceError, match="engine failed"):
            stream.reply()


async def test_the_async_client_runs_calls_together(keyed_stack, key):
    both = asyncio.Barrier(2)

    async def meet(name: str) -> str:
        await both.wait()
        return name

    calls = [call("meet", json.dumps({"name": name})) for name in "xy"]
    async with AsyncClient(keyed_stack.address, api_key=key) as client:
        reply = await client.chat(says(*calls), tools=[meet])
    with pytest.raises(TypeError, match="arun_tools"):
        reply.run_tools()
    turns = await asyncio.wait_for(reply.arun_tools(), 30)
    assert [turn.content for turn in turns] == ["x", "y"]


async def test_the_async_client_streams_completes_and_keeps_deadlines(keyed_stack, key):
    async with AsyncClient(keyed_stack.address, api_key=key) as client:
        stream = client.stream(says("[1, ", "2]"), schema=list[int])
        assert "".join([event.content async for event in stream]) == "[1, 2]"
        assert (await stream.reply()).parsed == [1, 2]
        assert (await client.complete(Script(["on"]).as_prompt())).text == "on"
        with pytest.raises(ServiceError) as raised:
            await client.chat(says(then="wait"), timeout=0.1)
        assert raised.value.code == grpc.StatusCode.DEADLINE_EXCEEDED


async def test_an_async_stream_that_was_left_gives_an_error_and_no_reply(
    keyed_stack, key, engine_cancellations
):
    async with AsyncClient(keyed_stack.address, api_key=key) as client:
        async with client.stream(says("Hel", then="wait")) as stream:
            await anext(aiter(stream))
        await asyncio.to_thread(wait_until, engine_cancellations)
        with pytest.raises(ServiceError) as raised:
            await stream.reply()
    assert raised.value.code == grpc.StatusCode.CANCELLED


def test_the_client_imports_no_server_code_and_only_what_its_package_declares():
    code = "import sys, tercet.client; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.split(".")[1] for name in modules if name.startswith("tercet.")}
    assert ours == {"client", "v1", "wire"}

    def requirements(path):
        project = tomllib.loads((ROOT / path).read_text())["project"]
        return {requirement.split(">")[0] for requirement in project["dependencies"]}

    servers_only = requirements("pyproject.toml") - requirements("clients/python/pyproject.toml")
    assert "numpy" in servers_only
    assert not {name.replace("_", "-") for name in modules} & servers_only
