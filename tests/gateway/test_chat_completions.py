"""/v1/chat/completions, as the official client sees it."""

import json

import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.gateway.support import ALIAS, TOOLS, call, events_of, post_chat, prompt_of, says

PACED = {"tokens_per_second": 3000, "gather_seconds": 0}
REPLY = (
    "<think>hm</think>On it."
    + call("b", '{"n": 7}')
    + call("b")
    + call("a", '{"s": "</tool_call>"}')
)


def accumulate(client, messages, **fields):
    state = ChatCompletionStreamState()
    usage = {"include_usage": True}
    for chunk in client.chat.completions.create(
        model=ALIAS, messages=messages, stream=True, stream_options=usage, **fields
    ):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def summary(completion):
    return completion.usage.model_dump(), [
        (
            getattr(choice.message, "reasoning", ""),
            choice.message.content or "",
            [(c.function.name, c.function.arguments) for c in choice.message.tool_calls or ()],
            choice.finish_reason,
            choice.logprobs and [entry.model_dump() for entry in choice.logprobs.content],
        )
        for choice in completion.choices
    ]


@pytest.mark.parametrize("script", [{}, PACED])
@pytest.mark.parametrize(
    ("output", "reasoning", "content", "calls", "finish"),
    [
        (
            REPLY,
            "hm",
            "On it.",
            [("b", {"n": 7}), ("b", {}), ("a", {"s": "</tool_call>"})],
            "tool_calls",
        ),
        ("x <tool", "", "x <tool", [], "stop"),
        ("", "", "", [], "stop"),
        ("a\n\ndata: [DONE]\r\n\u2028🦀", "", "a\n\ndata: [DONE]\r\n\u2028🦀", [], "stop"),
        ("<tool_call>oops</tool_call>", "", "<tool_call>oops</tool_call>", [], "stop"),
        (call("unknown"), "", call("unknown"), [], "stop"),
        ('Try {"name":"a","arguments":{}}', "", 'Try {"name":"a","arguments":{}}', [], "stop"),
        (f"<think>maybe {call('a')}</think>No.", f"maybe {call('a')}", "No.", [], "stop"),
    ],
)
def test_the_stream_accumulates_to_the_whole_reply(
    client, script, output, reasoning, content, calls, finish
):
    messages, fields = says(output, **script), {"tools": TOOLS, "logprobs": True, "top_logprobs": 1}
    whole = client.chat.completions.create(model=ALIAS, messages=messages, **fields)
    assert summary(accumulate(client, messages, **fields)) == summary(whole)
    _, [(*texts, made, reason, _)] = summary(whole)
    assert (texts, reason) == ([reasoning, content], finish)
    assert [(name, json.loads(arguments)) for name, arguments in made] == calls


def test_text_that_bypasses_the_parser_equals_text_that_does_not(client):
    messages = says(
        "<think>\nhm\n</think>\n\nSo:\n\n</think> 🦀 <tool_call>  \n",
        tokens_per_second=300,
        gather_seconds=0,
    )
    whole = client.chat.completions.create(model=ALIAS, messages=messages)
    assert whole.choices[0].message.content == "So:\n\n</think> 🦀 <tool_call>  \n"
    assert summary(accumulate(client, messages)) == summary(whole)


def test_prose_that_passes_the_parser_by_equals_prose_that_does_not(client):
    text = f"<think>so a < b\n</think>\n\nOn it 🦀 \n{call('a')} and {'on ' * 900}<tool \n"
    fields = {"tools": TOOLS, "logprobs": True}
    messages = says(text, tokens_per_second=10_000, gather_seconds=0)
    whole = client.chat.completions.create(model=ALIAS, messages=messages, **fields)
    assert len(whole.choices[0].message.tool_calls) == 1
    assert summary(accumulate(client, messages, **fields)) == summary(whole)


def test_replies_and_chunks_validate_against_the_official_types(http):
    fields = {"tools": TOOLS, "logprobs": True, "top_logprobs": 2}
    ChatCompletion.model_validate(post_chat(http, says(REPLY), **fields).json(), strict=True)
    usage = {"include_usage": True}
    *chunks, done = events_of(
        post_chat(http, says(REPLY), stream=True, stream_options=usage, **fields)
    )
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk, strict=True)
    assert done == "[DONE]"
    assert [chunk["usage"] is not None for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert chunks[-1]["choices"] == []
    assert chunks[-1]["usage"]["completion_tokens_details"] == {"reasoning_tokens": 2}
    assert len({chunk["id"] for chunk in chunks}) == 1


def test_a_calls_id_and_name_come_once_and_ahead_of_its_arguments(http):
    *chunks, _ = events_of(post_chat(http, says(REPLY, **PACED), tools=TOOLS, stream=True))
    assert all("usage" not in chunk for chunk in chunks)
    parts = [part for each in chunks for part in each["choices"][0]["delta"].get("tool_calls", ())]
    for index in range(3):
        first, *rest = [part for part in parts if part["index"] == index]
        assert first["id"] and first["function"] == {"name": "bba"[index], "arguments": ""}
        assert all(part.keys() == {"index", "function"} for part in rest)


def test_long_arguments_flow_before_the_call_closes(client):
    messages = says('<tool_call>{"name": "a", "arguments": {"s": "', "x" * 3000, then="wait")
    arguments = ""
    with client.chat.completions.create(
        model=ALIAS, messages=messages, tools=TOOLS, stream=True
    ) as stream:
        while arguments.count("x") < 2900:
            for part in next(stream).choices[0].delta.tool_calls or ():
                arguments += part.function.arguments
    assert arguments.startswith('{"s"')


@pytest.mark.parametrize("written", ['{"city": "Os', '{"city": "Oslo"'])
def test_a_cut_off_call_ends_with_length_and_is_never_valid_json(client, written):
    text = '<tool_call>{"name": "a", "arguments": ' + written
    count = client.chat.completions.create(model=ALIAS, messages=says(text)).usage.completion_tokens
    fields = {"tools": TOOLS, "max_completion_tokens": count - 1}
    [whole] = client.chat.completions.create(model=ALIAS, messages=says(text), **fields).choices
    assert (whole.finish_reason, whole.message.content, whole.message.tool_calls) == (
        "length",
        text,
        None,
    )
    [streamed] = accumulate(client, says(text), **fields).choices
    assert (streamed.finish_reason, streamed.message.content) == ("length", text)
    with pytest.raises(json.JSONDecodeError):
        json.loads(streamed.message.tool_calls[0].function.arguments)


def test_tool_choice_none_never_gives_a_call(client):
    [choice] = client.chat.completions.create(
        model=ALIAS, messages=says(call("a")), tools=TOOLS, tool_choice="none"
    ).choices
    assert (choice.message.tool_calls, choice.finish_reason) == (None, "stop")


def test_each_of_n_choices_is_whole_and_the_prompt_counts_once(client):
    messages = says("one two", **PACED)
    single = client.chat.completions.create(model=ALIAS, messages=messages).usage
    whole = client.chat.completions.create(model=ALIAS, messages=messages, n=20)
    assert [(c.index, c.message.content) for c in whole.choices] == [
        (i, "one two") for i in range(20)
    ]
    assert whole.usage.prompt_tokens == single.prompt_tokens
    assert whole.usage.completion_tokens == 20 * single.completion_tokens
    assert summary(accumulate(client, messages, n=20)) == summary(whole)


def test_seeded_choices_differ_from_each_other_and_repeat(client):
    def seeds():
        reply = client.chat.completions.create(
            model=ALIAS, messages=says(report=True), n=3, seed=-5
        )
        return [json.loads(c.message.content)["request"]["sampling"]["seed"] for c in reply.choices]

    assert seeds() == seeds()
    assert (seeds()[0], len(set(seeds()))) == ("-5", 3)


def test_logprobs_carry_each_tokens_bytes(client):
    reply = client.chat.completions.create(model=ALIAS, messages=says("é"), logprobs=True)
    entries = reply.choices[0].logprobs.content
    assert [entry.bytes for entry in entries] == [[0xC3], [0xA9]]
    assert [entry.logprob for entry in entries] == pytest.approx([-0.195, -0.169])


def test_a_reply_is_accepted_unchanged_as_history(client, http):
    whole = client.chat.completions.create(model=ALIAS, messages=says(REPLY), tools=TOOLS)
    for reply in (whole, accumulate(client, says(REPLY), tools=TOOLS)):
        message = reply.choices[0].message
        results = [
            {"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in message.tool_calls
        ]
        prompt = prompt_of(http, [*says(), message.model_dump(), *results], tools=TOOLS)
        assert "<think>hm</think>On it." + call("b", '{"n": 7}') in prompt


@pytest.mark.parametrize("spelling", ["reasoning", "reasoning_content"])
def test_both_spellings_of_reasoning_are_read(http, spelling):
    earlier = {"role": "assistant", "content": "4", spelling: "2+2"}
    assert "<think>2+2</think>4" in prompt_of(http, [*says(), earlier, *says()])


def test_a_streamed_reply_with_a_cut_off_call_is_accepted_as_history(client, http):
    cut_off = accumulate(client, says(call("a", '{"x": "Oslo"}')), tools=TOOLS, max_tokens=38)
    message = cut_off.choices[0].message
    prompt = prompt_of(http, [*says(), message.model_dump(), *says()], tools=TOOLS)
    assert json.dumps(message.tool_calls[0].function.arguments) in prompt


def test_the_developer_role_and_text_parts_reach_the_prompt(http):
    parts = [{"type": "text", "text": "Be"}, {"type": "text", "text": "brief."}]
    prompt = prompt_of(http, [{"role": "developer", "content": parts}, *says()])
    assert "\nBe\nbrief.<|im_end|>" in prompt


@pytest.mark.parametrize(
    ("fields", "start", "end"),
    [
        ({"reasoning_effort": "high"}, "system\nEffort: high", "assistant\n<think>"),
        ({"reasoning_effort": "none"}, "user", "<think></think>"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "user", "<think></think>"),
        ({}, "user", "assistant\n"),
    ],
)
def test_reasoning_effort_sets_the_variables_that_the_template_has(http, fields, start, end):
    prompt = prompt_of(http, says(), **fields)
    assert prompt.startswith(f"<|im_start|>{start}") and prompt.endswith(end)


def test_reasoning_that_the_prompt_opened_is_read_as_reasoning(client):
    reply = client.chat.completions.create(
        model=ALIAS, messages=says("hm</think>4"), reasoning_effort="low"
    )
    message = reply.choices[0].message
    assert (message.reasoning, message.reasoning_content, message.content) == ("hm", "hm", "4")


def test_the_last_message_can_be_continued(http):
    messages = [*says(), {"role": "assistant", "content": "It is"}]
    fields = {"continue_final_message": True, "add_generation_prompt": False}
    assert prompt_of(http, messages, **fields).endswith("assistant\nIt is")


def test_key_order_and_big_integers_survive_every_hop(client, http):
    text = '{"z": 1, "a": 9007199254740993}'
    reply = client.chat.completions.create(model=ALIAS, messages=says(call("a", text)), tools=TOOLS)
    message = reply.choices[0].message
    assert message.tool_calls[0].function.arguments.replace(" ", "") == text.replace(" ", "")
    tool = {"name": "a", "parameters": {"type": "object", "examples": [json.loads(text)]}}
    history = [*says(), message.model_dump(), *says()]
    assert prompt_of(http, history, tools=[{"type": "function", "function": tool}]).count(text) == 2


def test_models_lists_the_model_and_its_aliases(client):
    name, alias = [model.id for model in client.models.list()]
    assert (alias, client.models.retrieve(name).id) == (ALIAS, name)
    with pytest.raises(openai.NotFoundError, match="is not loaded"):
        client.chat.completions.create(model="/etc/passwd", messages=says())
