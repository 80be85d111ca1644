"""/v1/completions, /tokenize, /detokenize and the OpenAPI document."""

import jsonschema
import pytest

from tercet.testing import Script
from tests.gateway.support import ALIAS, TOOLS, post_chat, refusal, says

# The official client marks /v1/completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")


def test_the_default_limit_is_openais(client):
    reply = client.completions.create(model=ALIAS, prompt=Script(["x" * 40]).as_prompt())
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == ("x" * 16, "length")


def test_a_batch_of_prompts_is_answered_prompt_by_prompt(client):
    prompts = [Script([word]).as_prompt() for word in ("one", "two")]
    reply = client.completions.create(model=ALIAS, prompt=prompts, n=2)
    assert [(c.index, c.text) for c in reply.choices] == list(
        enumerate(["one", "one", "two", "two"])
    )
    alone = [client.completions.create(model=ALIAS, prompt=prompt).usage for prompt in prompts]
    assert reply.usage.prompt_tokens == sum(usage.prompt_tokens for usage in alone)


def test_ids_go_in_and_come_out(client):
    ids = list(Script(["h", "e"]).as_prompt().encode())
    for prompt in (ids, [ids]):
        reply = client.completions.create(
            model=ALIAS, prompt=prompt, extra_body={"return_token_ids": True}
        )
        [choice] = reply.choices
        assert (choice.prompt_token_ids, choice.token_ids) == (ids, list(b"he"))


@pytest.mark.parametrize("prompt", ["aéb", list("aéb".encode())])
def test_echo_with_no_output_scores_the_prompt(client, prompt):
    reply = client.completions.create(
        model=ALIAS, prompt=prompt, echo=True, logprobs=1, max_tokens=0
    )
    [choice] = reply.choices
    assert (choice.text, reply.usage.completion_tokens) == ("aéb", 0)
    assert choice.logprobs.tokens == ["a", "bytes:\\xc3", "bytes:\\xa9", "b"]
    assert choice.logprobs.text_offset == [0, 1, 1, 2]
    assert choice.logprobs.token_logprobs == pytest.approx([None, -0.195, -0.169, -0.098])
    assert choice.logprobs.top_logprobs[0] is None
    assert choice.logprobs.top_logprobs[3] == pytest.approx({"\0": 0, "b": -0.098})


@pytest.mark.parametrize("pieces", [["x"], []], ids=["a word", "an end token"])
def test_scoring_with_one_more_token_has_an_entry_for_it_whatever_it_is(client, pieces):
    """lm-evaluation-harness sums all the entries but the last."""
    reply = client.completions.create(
        model=ALIAS, prompt=Script(pieces).as_prompt(), echo=True, logprobs=1, max_tokens=1
    )
    assert len(reply.choices[0].logprobs.token_logprobs) == reply.usage.prompt_tokens + 1


def test_a_streamed_echo_joins_to_the_whole_one(client):
    prompt = Script(["é the end"], tokens_per_second=500, gather_seconds=0).as_prompt()
    fields = {"model": ALIAS, "prompt": prompt, "echo": True, "logprobs": 0}
    [whole] = client.completions.create(**fields).choices
    parts = [chunk.choices[0] for chunk in client.completions.create(**fields, stream=True)]
    assert "".join(part.text for part in parts) == whole.text == prompt + "é the end"
    for name, values in whole.logprobs:
        assert [value for part in parts for value in getattr(part.logprobs, name)] == values
    for token, offset in zip(whole.logprobs.tokens, whole.logprobs.text_offset, strict=True):
        assert token.startswith("bytes:") or whole.text.startswith(token, offset)


def test_prompt_logprobs_come_in_vllms_shape(http):
    reply = http.post("/v1/completions", json={"prompt": "ab", "prompt_logprobs": 1}).json()
    first, second = reply["choices"][0]["prompt_logprobs"]
    assert first is None
    assert (second["98"]["decoded_token"], second["0"]["rank"]) == ("b", 1)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"prompt": [1, 99_999]}, "vocabulary"),
        ({"prompt": [[1]] * 20 + [[99_999]], "stream": True}, "vocabulary"),
        ({"prompt": [-1]}, "prompt"),
        ({"prompt": []}, "prompt"),
        ({"prompt": ""}, "prompt"),
        ({"prompt": "a", "suffix": "b"}, "suffix"),
        ({"prompt": "a", "best_of": 3}, "best_of"),
    ],
)
def test_bad_completions_are_refused(http, fields, named):
    assert named in refusal(http.post("/v1/completions", json=fields))["message"]


def test_tokenize_and_detokenize_round_trip_in_both_dialects(http):
    text = "\ufeffé the\r\n<|im_end|>"
    for key in ("prompt", "content"):
        tokens = http.post("/tokenize", json={key: text}).json()["tokens"]
        assert http.post("/detokenize", json={"tokens": tokens}).json()[key] == text
    plain = http.post("/tokenize", json={"content": text, "parse_special": False}).json()
    assert plain["count"] == len(tokens) + len("<|im_end|>") - 1
    pieces = http.post("/tokenize", json={"content": "a", "with_pieces": True}).json()["tokens"]
    assert pieces == [{"id": 97, "piece": "a"}]


def test_tokenize_gives_the_ids_that_a_chat_would_use(http):
    tokens = http.post("/tokenize", json={"messages": says(), "tools": TOOLS}).json()["tokens"]
    chat = post_chat(http, says(), tools=TOOLS, return_token_ids=True).json()
    assert tokens == chat["prompt_token_ids"]


def test_bad_token_requests_are_refused(http):
    assert "one of" in refusal(http.post("/tokenize", json={}))["message"]
    assert "99" in refusal(http.post("/detokenize", json={"tokens": [99_999]}))["message"]


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        (
            "/v1/chat/completions",
            {"messages": says(), "tools": TOOLS, "stop": "x"},
            {"messages": 1},
        ),
        ("/v1/completions", {"prompt": [[1]], "max_tokens": 0}, {"prompt": "a", "max_tokens": "x"}),
        ("/v1/responses", {"input": [{"role": "user", "content": "Hi"}]}, {}),
        ("/tokenize", {"prompt": "a"}, {"prompt": 1}),
        ("/detokenize", {"tokens": [1]}, {"tokens": "a"}),
    ],
)
def test_the_openapi_document_agrees_with_the_server(http, path, good, bad):
    document = http.get("/openapi.json").json()
    schema = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
    validator = jsonschema.Draft202012Validator(schema | {"components": document["components"]})
    for body, valid in ((good, True), (bad, False)):
        assert validator.is_valid(body) == valid == http.post(path, json=body).is_success
