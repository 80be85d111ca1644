"""Which replies a request's grammar allows."""

import json

import pytest

from tercet.constraints.kinds import Choices, Gbnf, JsonSchema, Lark, Regex
from tercet.errors import InvalidInputError
from tercet.parser.description import CallSyntax, Envelope, Format, Region
from tercet.parser.grammar import GrammarRequest, Mode, Tool, build_grammar
from tercet.parser.registry import registry
from tests.grammar.helpers import real_writer, tiny_writer
from tests.processes import DEFAULT_MODEL

THINKING = Format(
    "thinking",
    (CallSyntax(Envelope(), "", "<tool_call>\n", "\n</tool_call>", "\n"),),
    Region(("<think>",), ("</think>",)),
)
MARKERS = ("<tool_call>", "</tool_call>", "<think>", "</think>", "<note>")
PLACE = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "days": {"type": "integer"},
        "hourly": {"type": ["boolean", "object"]},
    },
    "required": ["city"],
}
TOOLS = (Tool("weather", json.dumps(PLACE)), Tool("now"))
ANSWER = JsonSchema('{"properties": {"n": {"type": "integer"}}, "type": "object"}')


def call(name="now", arguments="{}"):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


CALL, TWO_CALLS = call(), call() + "\n" + call("weather", '{"city": "Oslo"}')


def named(name):
    return registry.find(name).definition


@pytest.fixture(params=[MARKERS, ()], ids=["marker tokens", "markers as text"])
def writer(request):
    return tiny_writer(*request.param)


def allowed(writer, texts, format=THINKING, **request):
    grammar = build_grammar(GrammarRequest(**request), format, writer.vocabulary)
    return [text for text in texts if writer.accepts(grammar.constraint, text)]


@pytest.mark.parametrize(
    ("choice", "wanted"),
    [
        ({}, ["", "Hi <note> é", CALL, "On it.\n" + CALL, TWO_CALLS]),
        ({"parallel": False}, ["", "Hi <note> é", CALL, "On it.\n" + CALL]),
        ({"mode": Mode.NONE}, ["", "Hi <note> é"]),
        ({"mode": Mode.REQUIRED}, [CALL, TWO_CALLS]),
        ({"named": "now"}, [CALL]),
        ({"named": "weather"}, []),
    ],
)
def test_tool_choice_decides_between_text_and_calls(writer, choice, wanted):
    texts = ["", "Hi <note> é", CALL, "On it.\n" + CALL, TWO_CALLS, call("other"), "<tool_call>x"]
    assert allowed(writer, texts, tools=TOOLS, **choice) == wanted


def test_arguments_come_in_any_order_once_each_and_only_as_declared(writer):
    good = ['{"city": "</a>"}', '{"hourly": {"k": 1}, "days": 2, "city": ""}']
    bad = [
        "{}",
        '{"days": 2}',
        '{"city": "a", "city": "b"}',
        '{"city": "a", "x": 1}',
        '{"city": 1}',
    ]
    texts = [call("weather", arguments) for arguments in good + bad]
    assert allowed(writer, texts, tools=TOOLS) == texts[:2]


@pytest.mark.parametrize(
    ("schema", "open_ended"),
    [
        ({"type": "object"}, True),
        ({"type": "object", "properties": {}}, False),
        ({"properties": {"a": {}}, "additionalProperties": True}, True),
        ({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}, False),
        ({"allOf": [{"properties": {"a": {}}}, {"properties": {"x": {}}}]}, True),
    ],
)
def test_undeclared_key_needs_the_schemas_leave(schema, open_ended):
    tools = (Tool("f", json.dumps(schema)),)
    assert bool(allowed(tiny_writer(), [call("f", '{"x": 1}')], tools=tools)) == open_ended


def test_undeclared_keys_may_stand_anywhere_among_the_declared_ones():
    tools = (Tool("f", json.dumps(PLACE | {"additionalProperties": {"type": "null"}})),)
    good = ['{"x": null, "days": 2, "city": ""}', '{"city": "", "x": null, "days": 2, "y": null}']
    texts = [call("f", arguments) for arguments in [*good, '{"x": null}', '{"x": 1, "city": ""}']]
    assert allowed(tiny_writer(), texts, tools=tools) == texts[:2]


def test_tool_with_more_keys_than_bits_takes_them_in_declared_order():
    schema = {"properties": {f"k{n}": {"const": n} for n in range(70)}, "required": ["k69"]}
    texts = [call("f", '{"k1": 1, "k69": 69}'), call("f", '{"k1": 1}')]
    assert allowed(tiny_writer(), texts, tools=(Tool("f", json.dumps(schema)),)) == texts[:1]


def test_lenient_tool_enforces_the_rest_and_says_what_it_left_out():
    tags = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
    schema = json.dumps({"properties": {"tags": tags}})
    grammar = build_grammar(GrammarRequest((Tool("f", schema),)), THINKING, None)
    (note,) = grammar.unenforced
    assert 'tool "f", "uniqueItems" at #/properties/tags' in note
    assert tiny_writer().accepts(grammar.constraint, call("f", '{"tags": [1, 1]}'))
    assert not tiny_writer().accepts(grammar.constraint, call("f", '{"tags": ["a"]}'))
    with pytest.raises(InvalidInputError, match="uniqueItems"):
        build_grammar(GrammarRequest((Tool("f", schema, strict=True),)), THINKING, None)


@pytest.mark.parametrize(
    ("tail", "wanted"),
    [
        ("", ['{"n": 1}', '<think>hm {</think>\n\n{"n": 1}']),
        ("<think></think>\n\n", ['{"n": 1}']),
    ],
    ids=["thinking allowed", "thinking off"],
)
def test_reasoning_is_free_before_a_bound_answer(writer, tail, wanted):
    texts = ['{"n": 1}', '<think>hm {</think>\n\n{"n": 1}', "<think>hm", "<think></think>Hi", "Hi"]
    assert allowed(writer, texts, answer=ANSWER, prompt_tail=tail) == wanted


def test_reasoning_that_the_prompt_opened_must_close(writer):
    texts = ['hm</think>{"n": 1}', '{"n": 1}']
    assert allowed(writer, texts, answer=ANSWER, prompt_tail="<think>\n") == texts[:1]


@pytest.mark.parametrize("budget", [0, 1, 12])
def test_reasoning_is_closed_at_its_budget(writer, budget):
    request = GrammarRequest(answer=Regex("!"), prompt_tail="<think>", max_reasoning_tokens=budget)
    matcher = writer.after(build_grammar(request, THINKING, writer.vocabulary).constraint, "")
    written, (word,) = 0, writer.ids("x")
    while matcher.allows(word) and written < 100:
        matcher.advance(word)
        written += 1
    assert (written, writer.text(matcher.forced_tokens())) == (budget, "</think>")


def test_reasoning_may_end_before_its_budget_and_leave_the_rest_unbounded(writer):
    schema = {"properties": {"a": {"items": {"type": ["string", "null"], "pattern": "^x+$"}}}}
    text = "<think>hm</think>" + "word " * 30 + call("f", '{"a": [null, "xx"]}')
    tools = (Tool("f", json.dumps(schema)),)
    matcher = writer.after(
        build_grammar(
            GrammarRequest(tools, max_reasoning_tokens=20), THINKING, writer.vocabulary
        ).constraint,
        text,
    )
    assert matcher.can_end


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (ANSWER, '{"n": 1}'),
        (Regex("[0-9]+"), "42"),
        (Choices(("yes", "no")), "no"),
        (Lark('start: "a" "b"\n%ignore " "'), "a b"),
        (Gbnf('root ::= "(" root? ")"'), "(())"),
    ],
)
def test_tools_with_a_bound_answer_leave_both_reachable(writer, answer, text):
    texts = [text, CALL, f"<think>hm</think>\n{text}", "Hi", text + CALL]
    assert allowed(writer, texts, tools=TOOLS, answer=answer) == texts[:3]


def test_unmarked_call_and_json_answer_share_their_first_characters():
    texts = ['{"name": "now", "parameters": {}}', '{"name": "Ada"}', '{"n": 1}', '{"n": "x"}']
    format = named("llama3_json")
    assert allowed(tiny_writer(), texts, format, tools=TOOLS, answer=ANSWER) == texts[:3]


def test_without_a_marker_only_a_line_that_names_a_tool_is_a_call():
    good = [
        'Sure:\n{"name": "Ada", "age": 3} and so on',
        'Say {"name": "now", 1} in a sentence',
        '```json\n{\n  "tool_name": "now", "arguments": {}}',
        '[{"name": "weather", "arguments": {"city": "Oslo"}}]',
        'Fine.\n[weather(city="Oslo"), now()]',
        '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>',
    ]
    bad = [
        '{"name": "weather", "arguments": {}}',
        'x\n{"type": "function", "name": "weather", "arguments": {}}',
        '{"function": {"name": "weather", "arguments": {}}}',
        "weather(city=1)",
    ]
    assert allowed(tiny_writer(), good + bad, named("generic"), tools=TOOLS) == good


@pytest.mark.parametrize(
    ("format", "tail", "text"),
    [
        (
            "qwen3_coder",
            "",
            "<tool_call>\n<function=weather>\n<parameter=days>\n2\n</parameter>\n"
            '<parameter=city>\nO"s\nlo\n</parameter>\n</function>\n</tool_call>',
        ),
        ("pythonic", "", "[weather(city='Oslo', hourly={\"a\": [True, None]})]"),
        ("gemma4", "", '<|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>'),
        ("mistral", "", '[TOOL_CALLS]now[ARGS]{}[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}'),
        ("functionary_v32", ">>>", "all\nOn it.>>>now\n{}"),
        ("functionary_v32", ">>>", "now\n{}"),
        (
            "harmony",
            "",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
            "<|channel|>commentary to=functions.now <|constrain|>json<|message|>{}",
        ),
        ("harmony", "", "<|channel|>final<|message|>Hello."),
    ],
)
def test_reply_as_its_family_writes_it_is_allowed(format, tail, text):
    assert allowed(tiny_writer(), [text], named(format), tools=TOOLS, prompt_tail=tail)


def test_key_that_a_format_cannot_write_is_refused():
    tools = (Tool("f", '{"properties": {"a<b": {}}}'),)
    with pytest.raises(InvalidInputError, match='cannot write the key "a<b"'):
        build_grammar(GrammarRequest(tools), named("qwen3_coder"), None)


def test_request_with_nothing_to_constrain_has_no_grammar():
    assert build_grammar(GrammarRequest(), THINKING, None).constraint is None


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tools": TOOLS, "named": "other"}, "not among the tools"),
        ({"tools": TOOLS, "named": "now", "mode": Mode.NONE}, "forbids"),
        ({"mode": Mode.REQUIRED}, "no tools"),
        ({"tools": TOOLS * 2}, "name of its own"),
        ({"max_reasoning_tokens": -1}, "0 or more"),
        ({"tools": (Tool("f", '{"type": "string"}'),)}, "No object can satisfy"),
    ],
)
def test_contradictory_request_is_refused(fields, cause):
    with pytest.raises(InvalidInputError, match=cause):
        build_grammar(GrammarRequest(**fields), THINKING, None)


def test_only_the_values_of_a_call_are_left_to_sample():
    writer = real_writer(DEFAULT_MODEL)
    grammar = build_grammar(GrammarRequest(TOOLS[:1]), named("hermes"), writer.vocabulary)
    matcher, sampled = writer.compiler.compile(grammar.constraint), []
    for token in writer.ids(call("weather", '{"city": "Paris", "days": 3, "hourly": true}')):
        if token not in (*matcher.forced_tokens()[:1], matcher.likely_token()):
            sampled.append(token)
        matcher.advance(token)
    assert [writer.text([token]) for token in sampled] == ["Paris", '",', "3", ",", " true"]


@pytest.mark.parametrize(
    ("format", "marker", "text"),
    [
        ("gemma4", '<|"|>', '<|tool_call>call:f{a:<|"|>ab<|"|>}<tool_call|>'),
        ("glm47", "</arg_value>", "<tool_call>f<arg_key>a</arg_key><arg_value>ab</arg_value>"),
    ],
)
@pytest.mark.parametrize(
    ("schema", "forces"),
    [
        ({"pattern": "^ab(cd)?$", "maxLength": 3}, False),
        ({"pattern": "^abc?$", "not": {"const": "abc"}}, False),
        ({"pattern": "^abc?$", "allOf": [{"pattern": "^abd?$"}]}, False),
        ({"pattern": "^(?!ab.)[a-z]*$"}, False),
        ({"pattern": "^ab$", "type": ["string", "null"]}, True),
    ],
)
def test_raw_string_that_cannot_go_on_is_closed_by_its_marker(format, marker, text, schema, forces):
    writer = tiny_writer(marker)
    tool = Tool("f", json.dumps({"properties": {"a": {"type": "string", **schema}}}))
    request = GrammarRequest((tool,), Mode.REQUIRED)
    grammar = build_grammar(request, named(format), writer.vocabulary)
    matcher, forced = writer.compiler.compile(grammar.constraint), []
    for token in writer.ids(text):
        matcher.likely_token()
        forced += matcher.forced_tokens()
        assert matcher.allows(token)
        matcher.advance(token)
    assert bool(forced) == forces
