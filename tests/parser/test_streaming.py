"""The order and timing of events, and what becomes of calls that go wrong."""

import json
import re

import pytest

from tercet.errors import InvalidInputError
from tercet.parser import events
from tercet.parser.reading import source
from tests.parser.reading import TOOLS, Result, new_parser, read, result_of, stream


def call(name, arguments="{}"):
    return f'<tool_call>{{"name": "{name}", "arguments": {arguments}}}</tool_call>'


def starts(found):
    return [event for event in found if isinstance(event, events.CallStart)]


def test_a_call_is_the_same_when_split_at_every_offset():
    text = call("weather", '{"days":7}')
    for at in range(len(text)):
        reply = events.fold(stream("hermes", [text[:at], text[at:]]))
        assert [each.arguments_json for each in reply.tool_calls] == ['{"days":7}']


@pytest.mark.parametrize("arguments", ["{}", "null", '""', '"{}"'])
def test_no_arguments_are_an_empty_object(arguments):
    reply = events.fold(stream("hermes", [call("now", arguments)]))
    assert reply.tool_calls[0].arguments_json == "{}"


def test_calls_are_numbered_as_written_and_have_distinct_ids():
    found = starts(stream("hermes", list(call("now") + call("now") + call("weather"))))
    assert [(each.index, each.name) for each in found] == [(0, "now"), (1, "now"), (2, "weather")]
    assert len({each.id for each in found}) == 3


def test_ids_suit_the_template_that_will_read_them():
    [mistral] = starts(stream("mistral", ["[TOOL_CALLS]now[ARGS]{}"]))
    assert re.fullmatch("[A-Za-z0-9]{9}", mistral.id)
    text = "<|tool_calls_section_begin|><|tool_call_begin|>now:0<|tool_call_argument_begin|>{}"
    [kimi] = starts(stream("kimi_k2", [text], earlier_call_count=4))
    assert kimi.id == "functions.now:4"


def test_text_is_held_only_while_it_may_be_a_marker():
    parser = new_parser("hermes")
    assert parser.feed("On it.<tool") == [events.Content("On it.", 6)]
    assert parser.feed("s> x <tool") == [events.Content("<tools> x", 15)]
    assert result_of(parser.finish()).content == " <tool"


@pytest.mark.parametrize(
    ("format", "head"),
    [
        ("hermes", '<tool_call>{"name": "write", "arguments": {"text": "'),
        ("qwen3_coder", "<tool_call><function=write><parameter=text>\n"),
        ("qwen3_coder", "<tool_call><function=write><parameter=undeclared>\n"),
        ("pythonic", "[write(text='"),
        ("gemma4", '<|tool_call>call:write{text:<|"|>'),
    ],
)
def test_a_long_string_flows_before_its_call_closes(format, head):
    parser = new_parser(format)
    parser.feed(head + "a" * 100)
    for _ in range(200):
        [event] = parser.feed("b" * 1000)
        assert event.fragment == "b" * 1000


def test_a_closer_in_a_string_is_data_and_arguments_may_come_first():
    text = '<tool_call>{"arguments": {"text": "a</tool_call>b"}, "name": "write"}</tool_call>'
    assert read("hermes", text).calls == [("write", {"text": "a</tool_call>b"})]


def test_key_order_and_digits_are_kept():
    arguments = '{"z":1.50,"a":9007199254740993}'
    reply = events.fold(stream("hermes", list(call("now", arguments))))
    assert reply.tool_calls[0].arguments_json == arguments


def test_whitespace_is_dropped_only_where_it_frames_markup():
    assert read("hermes", "  a \n").content == "  a \n"
    assert read("hermes", f"\nA\n{call('now')}\n{call('now')}\n").content == "\nA"
    assert read("hermes", f"A {call('now')}\nB").content == "A \nB"
    assert read("hermes", "\n<think>\n</think>\n\n    code\n") == Result("    code\n")


@pytest.mark.parametrize("rest", ['{"city": "Os', '{"city": "Oslo"}', '{"city": "Oslo"}}</tool_'])
def test_a_cut_off_call_is_never_closed_to_look_complete(rest):
    text = '<tool_call>{"name": "weather", "arguments": ' + rest
    _, *fragments, aborted = stream("hermes", list(text), cut_off=True)
    assert aborted == events.CallAborted(0, text, "it was cut off", len(text))
    with pytest.raises(json.JSONDecodeError):
        json.loads("".join(each.fragment for each in fragments))


def test_a_whole_call_needs_its_closer_only_when_the_output_was_cut_off():
    text = call("now").removesuffix("</tool_call>")
    assert read("hermes", text) == Result(calls=[("now", {})])
    assert read("hermes", text, cut_off=True) == Result(invalid=[text])


@pytest.mark.parametrize(
    "bad",
    [
        "<tool_call>oops</tool_call>",
        "<tool_call></tool_call>",
        call("erase", '{"note": "</tool_call>"}'),
        call("now", '{"a": 1,}'),
        call("now", '{"a": NaN}'),
        call("now", '{"a": 1e999}'),
        call("now", '{"a": "\\ud83d"}'),
        call("now", '{"a": "two\nlines"}'),
        call("now", '{"a": [1}'),
        call("now", '{"a": 1}}'),
        call("now", "[1]"),
        call("now", '"no JSON"'),
        call("now", '{}, "name": "write"'),
        call("now", '{}, "arguments": {"a": 1}'),
        call("now", '{"a": ' + "[" * 200 + "]" * 200 + "}"),
        '<tool_call>{"name": "weather", "input": {"city": "Oslo"}}</tool_call>',
        '<tool_call>{"name": "weather", "function": {"city": "Oslo"}}</tool_call>',
        "<tool_call>" + "[" * 2000 + "</tool_call>",
    ],
    ids=lambda text: text[11:60],
)
def test_a_malformed_call_keeps_its_text_and_spares_what_follows(bad):
    result = read("hermes", f"A\n{bad}{call('now')}B")
    assert result == Result("A\nB", [("now", {})], invalid=[bad])


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("jamba", '<tool_calls>[{"name": "erase"}, {"name": "now"}]</tool_calls>'),
        ("jamba", '<tool_calls>[{"name": "now"}, 5]</tool_calls>'),
        ("pythonic", "[erase(a=1), now()]"),
        (
            "minimax_m2",
            '<minimax:tool_call><invoke name="write">oops</invoke>'
            '<invoke name="now"></invoke></minimax:tool_call>',
        ),
    ],
)
def test_a_bad_call_spares_the_others_in_its_section(format, text):
    result = read(format, text)
    assert (result.calls, len(result.invalid), result.content) == ([("now", {})], 1, "")


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("mistral", '[TOOL_CALLS]order[ARGS]{"size": {"width": 1}}, "price": 2}'),
        ("lfm2", "<|tool_call_start|>[weather('Oslo')]<|tool_call_end|>"),
        ("lfm2", "<|tool_call_start|>[weather(city=os.name)]<|tool_call_end|>"),
        ("lfm2", "<|tool_call_start|>[weather(days=1 + x=2)]<|tool_call_end|>"),
        ("gemma4", '<|tool_call>call:write{text:<|"|>a<|"|> b:1}<tool_call|>'),
        ("lfm2", "<|tool_call_start|>[weather(days=(1))]<|tool_call_end|>"),
        ("lfm2", "<|tool_call_start|>[now(a=" + "[" * 2000),
        ("qwen3_coder", "<tool_call><function=write><parameter=text>a</parameter></tool_call>"),
        ("glm47", "<tool_call>write<arg_key>text</arg_key><arg_value>a</arg_value>"),
    ],
    ids=lambda text: text[:60],
)
def test_nothing_is_repaired(format, text):
    assert read(format, text) == Result(invalid=[text])


@pytest.mark.parametrize(
    "text",
    [
        'Send {"name": "now", "arguments": {}} to it.',
        '{"name": "now", "arguments": {}}',
        "Wrap it in <tool_call> and </tool_call>, or in `<tool_call>`.",
    ],
)
def test_prose_about_calls_is_content(text):
    assert read("hermes", text) == Result(text)


def test_prose_may_follow_a_call_that_has_no_closer():
    assert read("mistral", '[TOOL_CALLS]now[ARGS]{}\n"Done"') == Result('"Done"', [("now", {})])


def test_with_no_tools_call_markup_is_content():
    assert read("hermes", call("now"), tools={}) == Result(call("now"))


def test_a_marker_spelled_in_ordinary_tokens_is_a_quotation():
    text = call("now")
    tokens = frozenset({"<tool_call>", "</tool_call>"})
    parser = new_parser("hermes", control_tokens=tokens)
    found = parser.feed(text, []) + parser.feed(text, [(0, 11), (len(text) - 12, len(text))])
    assert result_of(found + parser.finish()) == Result(text, [("now", {})])


def test_a_bound_answer_holds_no_markers():
    text = json.dumps({"name": "Ada", "use": {"name": "now", "arguments": {}}, "x": "<think>"})
    text += call("now")
    assert read("generic", text, constrained_answer=True) == Result(text)
    wrapped = '<|START_RESPONSE|>"<|END_RESPONSE|>"<|END_RESPONSE|>'
    assert read("cohere_command3", wrapped, constrained_answer=True).content == '"<|END_RESPONSE|>"'


def test_a_call_may_stand_in_place_of_a_bound_answer():
    result = read("hermes", f"<think>Hm.</think>\n{call('now')}", constrained_answer=True)
    assert result == Result("", [("now", {})], "Hm.")


def test_it_says_when_the_rest_is_content_as_written():
    parser = new_parser("hermes", tools={})
    for chunk in ["<think>", "Hm", "</think>", "\n", "A ", "B"]:
        parser.feed(chunk)
        assert parser.verbatim == (chunk == "B")
    for format, tools in (("hermes", TOOLS), ("harmony", {})):
        parser = new_parser(format, tools=tools)
        parser.feed("A")
        assert not parser.verbatim


def test_an_output_over_the_limit_is_refused_with_both_numbers(monkeypatch):
    monkeypatch.setattr(source, "MAX_OUTPUT_CHARACTERS", 10)
    parser = new_parser("hermes")
    parser.feed("a" * 10)
    with pytest.raises(InvalidInputError, match="11, and the limit is 10"):
        parser.feed("a")
