"""What the gateway tells the engine about a request: its affinity key, salt and id."""

import json

from tercet.gateway.job import AFFINITY_TOKENS
from tercet.testing import Script
from tests.gateway.support import TOOLS, engine_sees, post_chat, says

SYSTEM = {"role": "system", "content": "You are a helpful assistant. " * 100}


def affinity(http, *before):
    return engine_sees(http, before)["metadata"]["tercet-affinity"]


def test_affinity_is_the_same_on_every_turn(http):
    first_turn = [SYSTEM, *says(report=True)]
    assert affinity(http, SYSTEM) == affinity(
        http, *first_turn, {"role": "assistant", "content": "Hi"}
    )


def test_affinity_differs_when_only_the_system_prompt_is_shared(http):
    keys = {affinity(http, SYSTEM, {"role": "user", "content": text}) for text in ("a", "b", "c")}
    assert len(keys) == 3


def test_a_completions_affinity_follows_the_start_of_its_prompt(http):
    def key(start, rest):
        prompt = start * AFFINITY_TOKENS + rest + Script(report=True).as_prompt()
        reply = http.post("/v1/completions", json={"prompt": prompt, "max_tokens": 999}).json()
        return json.loads(reply["choices"][0]["text"])["metadata"]["tercet-affinity"]

    assert key("a", "") == key("a", "more") != key("b", "")


def test_one_request_id_is_on_the_response_and_in_every_services_log(http, scripted):
    response = post_chat(http, says("<think>a</think>secret-output"), {"x-request-id": "trace-me"})
    assert response.headers["x-request-id"] == "trace-me"
    http.get("/metrics")  # Each service has written its lines by the time that it answers this.
    for service in scripted.services.values():
        codes = {line["code"] for line in service.logs() if line.get("request_id") == "trace-me"}
        assert codes == {"OK"}
        assert "secret-output" not in service.output()


def test_a_remembered_grammar_is_used_only_for_the_same_request(http):
    variants = [
        {"tools": TOOLS},
        {"tools": TOOLS[:1]},
        {"tools": TOOLS, "parallel_tool_calls": False},
        {"tools": TOOLS, "tool_choice": "required"},
        {"tools": TOOLS, "regex": ".*"},
    ]
    first, again = (
        [str(engine_sees(http, **each)["request"]["constraint"]) for each in variants]
        for _ in range(2)
    )
    assert first == again and len(set(first)) == len(variants)


def test_a_grammar_built_on_a_wrong_guess_at_the_prompts_tail_is_not_used(http):
    """The tests' template opens reasoning when the first message asks for it."""

    def grammar(*before):
        reply = post_chat(http, [*before, *says(report=True)], regex=".*").json()
        message = reply["choices"][0]["message"]
        return json.loads(message.get("reasoning") or message["content"])["request"]["constraint"]

    hard = {"role": "system", "content": "Think hard."}
    assert grammar() != grammar(hard) == grammar(hard) != grammar()


def test_one_callers_words_are_never_a_guess_at_anothers_tail(http, scripted):
    """After the assistant's message, the tail holds that message."""
    for name in ("first-caller", "second-caller"):
        messages = [*says("x"), {"role": "assistant", "content": name}]
        assert post_chat(http, messages, {"x-request-id": name}, regex=name + "|x").is_success
    http.get("/metrics")
    logs = scripted.services["parser"].logs()
    methods = [line["method"] for line in logs if line.get("request_id") == "second-caller"]
    assert methods.count("ParserService/BuildGrammar") == 1


def test_metrics_count_replies_and_tokens(http):
    def value(name):
        lines = [line for line in http.get("/metrics").text.splitlines() if line.startswith(name)]
        return float(lines[0].split()[-1]) if lines else 0

    names = (
        "gen_ai_server_time_to_first_token_seconds_count",
        "gen_ai_server_time_per_output_token_seconds_count",
        'tercet_usage_tokens_total{kind="output"',
    )
    before = list(map(value, names))
    post_chat(http, says("abc"))
    assert [value(name) - was for name, was in zip(names, before, strict=True)] == [1, 1, 4]
