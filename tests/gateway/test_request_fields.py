"""What each field of an HTTP request becomes, and how bad ones are refused."""

import json

import pytest
from openai.types import completion_create_params as completion_params
from openai.types.chat import completion_create_params as chat_params
from openai.types.responses import response_create_params as response_params

from tercet.gateway import limits
from tercet.gateway.http.chat import ChatBody
from tercet.gateway.http.completions import CompletionBody
from tercet.gateway.http.responses import ResponseBody
from tercet.gateway.http.unsupported import HARMLESS_VALUES
from tercet.limits import MAX_LOGIT_BIASES, MAX_MESSAGES, MAX_SALT_CHARACTERS, MAX_TOOLS
from tercet.rpc.settings import MAX_MESSAGE_BYTES
from tercet.testing import Script
from tercet.testing.engine import CONTEXT_TOKENS
from tests.gateway.support import TOOLS, engine_sees, post_chat, prompt_of, refusal, says

SCHEMA = {"type": "object", "properties": {"z": {"const": 9007199254740993}, "a": {}}}
AS_SCHEMA = {"schema_json": json.dumps(SCHEMA)}
GBNF, LARK = 'root ::= "a"', 'start: "::="'


def complete(http, **fields):
    body = {"prompt": Script(report=True).as_prompt(), "max_tokens": 9999, **fields}
    return json.loads(http.post("/v1/completions", json=body).json()["choices"][0]["text"])


@pytest.mark.parametrize(
    ("fields", "constraint"),
    [
        (
            {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "x", "schema": SCHEMA},
                }
            },
            AS_SCHEMA,
        ),
        ({"response_format": {"type": "json_object", "schema": SCHEMA}}, AS_SCHEMA),
        ({"response_format": {"type": "json_object"}}, {"json_object": True}),
        ({"response_format": {"type": "text"}}, None),
        ({"json_schema": SCHEMA}, AS_SCHEMA),
        ({"guided_json": json.dumps(SCHEMA)}, AS_SCHEMA),
        ({"structured_outputs": {"json": SCHEMA}}, AS_SCHEMA),
        ({"structured_outputs": {"json_object": True}}, {"json_object": True}),
        ({"structured_outputs": {"regex": "a+"}}, {"regex": "a+"}),
        ({"guided_regex": "a+"}, {"regex": "a+"}),
        ({"structured_outputs": {"choice": ["a", "b"]}}, {"choices": {"values": ["a", "b"]}}),
        ({"guided_choice": ["a"]}, {"choices": {"values": ["a"]}}),
        ({"grammar": GBNF}, {"gbnf": GBNF}),
        ({"guided_grammar": LARK}, {"lark": LARK}),
        ({"structured_outputs": {"grammar": f"# rules\r\n{GBNF}"}}, {"gbnf": f"# rules\r\n{GBNF}"}),
    ],
)
def test_each_spelling_of_a_constraint_reaches_the_engine(http, fields, constraint):
    assert complete(http, **fields)["request"].get("constraint") == constraint
    assert ("constraint" in engine_sees(http, **fields)["request"]) == bool(constraint)


def test_zero_differs_from_unset(http):
    zeros = {"temperature": 0, "seed": 0, "top_k": -1}
    assert engine_sees(http, **zeros)["request"]["sampling"] == {
        "temperature": 0,
        "seed": "0",
        "top_k": 0,
    }
    assert engine_sees(http, **dict.fromkeys(zeros))["request"]["sampling"] == {}


def test_sampling_fields_reach_the_engine(http):
    same = {
        "top_p": 0.5,
        "min_p": 0.25,
        "presence_penalty": 1,
        "frequency_penalty": -1,
        "logit_bias": {"7": -100},
    }
    request = engine_sees(http, **same, repeat_penalty=1.5, n_predict=9000)["request"]
    assert (request["sampling"], request["max_tokens"]) == (
        same | {"repetition_penalty": 1.5},
        9000,
    )


def test_allowed_tools_narrows_the_offer(http):
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": TOOLS[1:]}}
    prompt = prompt_of(http, says(), tools=TOOLS, tool_choice=choice)
    assert '"name": "b"' in prompt and '"name": "a"' not in prompt


def test_fields_that_change_nothing_are_ignored(http):
    inert = {
        "user": "u",
        "store": True,
        "metadata": {"k": "v"},
        "service_tier": "auto",
        "stop": None,
    }
    neutral = {"modalities": ["text"], "min_tokens": 0, "best_of": 1, "functions": [], "my_tag": 1}
    assert engine_sees(http, **inert, **neutral)["request"] == engine_sees(http)["request"]


@pytest.mark.parametrize(
    ("body", "official"),
    [
        (ChatBody, chat_params.CompletionCreateParamsBase),
        (CompletionBody, completion_params.CompletionCreateParamsBase),
        (ResponseBody, response_params.ResponseCreateParamsBase),
    ],
)
def test_every_official_field_is_read_refused_or_known_to_change_nothing(body, official):
    inert = {
        *("user", "metadata", "store", "service_tier", "safety_identifier", "prediction"),
        *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "stream_options"),
        *("access_programs", "background_options", "image", "max_tool_calls", "storage_routing"),
    }
    assert set(official.__annotations__) <= body.known_names() | HARMLESS_VALUES.keys() | inert


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"min_tokens": 5}, "min_tokens"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"web_search_options": {}}, "web_search_options"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"chat_template": "{{ 1 }}"}, "chat_template"),
        ({"structured_outputs": {"structural_tag": "x"}}, "structural_tag"),
        ({"temprature": 0}, "temprature"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"max_tokens": 2**40}, "max_tokens"),
        ({"seed": 2**64}, "seed"),
        ({"n": 0}, "n"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"regex": "a", "json_schema": {}}, "regex"),
        ({"response_format": {"type": "yaml"}}, "response_format.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        ({"tools": [{"type": "custom", "custom": {"name": "x"}}]}, "tools[0].type"),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].name"),
        ({"tool_choice": "sometimes"}, "tool_choice"),
        ({"messages": None}, "messages"),
        ({"messages": ["hi"]}, "messages[0]"),
        ({"messages": [{"content": "hi"}]}, "messages[0].role"),
        (
            {"messages": [{"role": "user", "content": [{"type": "text"}]}]},
            "messages[0].content[0].text",
        ),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
    ],
)
def test_a_bad_or_unsupported_field_is_refused_by_name(http, fields, param):
    response = http.post(
        "/v1/chat/completions", json={"messages": says(), "stream": True, **fields}
    )
    assert f"`{param}`" in refusal(response)["message"]


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        (lambda over: {"n": over}, limits.MAX_CHOICES),
        (lambda over: {"stop": ["x"] * over}, limits.MAX_STOP_STRINGS),
        (lambda over: {"stop": "x" * over}, limits.MAX_STOP_STRING_CHARACTERS),
        (lambda over: {"messages": [{}] * over}, MAX_MESSAGES),
        (lambda over: {"tools": [{}] * over}, MAX_TOOLS),
        (lambda over: {"logit_bias": dict.fromkeys(range(over), 1)}, MAX_LOGIT_BIASES),
        (lambda over: {"cache_salt": "x" * over}, MAX_SALT_CHARACTERS),
        (lambda over: dict.fromkeys(map(str, range(over - 1)), 0), limits.MAX_FIELDS),
    ],
)
def test_input_past_a_limit_is_refused_with_both_numbers(http, fields, limit):
    response = http.post("/v1/chat/completions", json={"messages": says(), **fields(limit + 1)})
    assert f"{limit + 1:,}, and the limit is {limit:,}" in refusal(response)["message"]


def test_a_salt_at_the_limit_is_accepted_and_all_of_it_counts(http):
    salts = [last.rjust(MAX_SALT_CHARACTERS, "x") for last in "ab"]
    assert len({engine_sees(http, cache_salt=salt)["request"]["cache_salt"] for salt in salts}) == 2


@pytest.mark.parametrize("declared", [True, False])
def test_an_oversized_body_is_refused(http, declared):
    body = b" " * (MAX_MESSAGE_BYTES + 1)
    response = http.post("/v1/chat/completions", content=body if declared else iter([body]))
    assert f"{MAX_MESSAGE_BYTES:,}" in refusal(response, 413)["message"]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b'{\n"messages": [,]}', "line 2"),
        (b"", "not valid JSON"),
        (b"[]", "object"),
        (b"\xff", "utf-8"),
        (b"[" * 100_000, "nesting"),
        (b'{"temperature": NaN}', "finite"),
        (b'{"messages": [{"role": "user", "content": "\\ud800"}]}', "surrogate"),
    ],
)
def test_a_broken_body_is_refused_with_its_cause(http, body, named):
    assert named in refusal(http.post("/v1/chat/completions", content=body))["message"]


def test_a_body_saved_with_a_bom_and_crlf_is_read(http):
    body = json.dumps({"messages": says("ok")}, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    reply = http.post("/v1/chat/completions", content=body).json()
    assert reply["choices"][0]["message"]["content"] == "ok"


def test_an_over_long_prompt_is_refused_with_both_numbers_before_any_event(http):
    body = {"prompt": [1] * (CONTEXT_TOKENS + 1), "stream": True}
    error = refusal(http.post("/v1/completions", json=body))
    assert error["code"] == "context_length_exceeded"
    assert str(CONTEXT_TOKENS) in error["message"] and str(CONTEXT_TOKENS + 1) in error["message"]


def test_a_prompt_that_nearly_fills_the_window_gets_what_is_left(http):
    body = {"prompt": [1] * (CONTEXT_TOKENS - 2), "max_tokens": 10}
    reply = http.post("/v1/completions", json=body).json()
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (
        2,
        "length",
    )


def test_a_prompt_that_fills_the_window_can_be_scored_but_not_continued(http):
    body = {"prompt": [1] * CONTEXT_TOKENS, "max_tokens": 0}
    assert http.post("/v1/completions", json=body).is_success
    refusal(http.post("/v1/completions", json=body | {"max_tokens": 1}))


def test_an_unenforceable_schema_is_refused_for_a_strict_tool_and_reported_for_others(http):
    schema = {"type": "object", "properties": {"x": {"type": "array", "uniqueItems": True}}}

    def ask(strict):
        tool = {
            "type": "function",
            "function": {"name": "a", "parameters": schema, "strict": strict},
        }
        return post_chat(http, says("ok"), tools=[tool])

    assert "uniqueItems" in refusal(ask(strict=True))["message"]
    assert "uniqueItems" in ask(strict=False).json()["choices"][0]["unenforced"][0]


def test_unknown_routes_get_error_bodies(http):
    assert "/v1/embeddings" in refusal(http.post("/v1/embeddings", json={}), 404)["message"]
    assert "GET" in refusal(http.get("/v1/chat/completions"), 405)["message"]


def test_malformed_http_is_refused_and_not_quoted_in_the_log(http, scripted):
    too_long = {"authorization": "Bearer quoted" + "x" * 20_000}
    assert http.get("/v1/models", headers=too_long).status_code == 400
    not_gzip = http.post("/tokenize", content=b"{}", headers={"content-encoding": "gzip"})
    assert "encoding" in refusal(not_gzip)["message"]
    assert http.get("/health").is_success
    assert "quoted" not in scripted.output() and "Traceback" not in scripted.output()
