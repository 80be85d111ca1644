"""Finding the format from templates written for these tests, most with markers of their own."""

import pytest

from tercet.model.template import ChatTemplate
from tercet.parser.description import IdStyle
from tercet.parser.detection.template_formats import Step
from tercet.parser.resolve import Resolver
from tests.parser.reading import Result, read

CALLS = [("weather", {"city": "007", "days": 2}), ("now", {})]
EACH = "{% for k, v in f.arguments.items() %}"
VALUE = "{{ v if v is string else v | tojson }}"
COMMA = "{{ ', ' if not loop.last }}"
HERMES = (
    '<tool_call>\n{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}\n</tool_call>'
)


def template(call="", *, before="", after="", reasoning="", prompt="", system="", answer="{}"):
    return ChatTemplate(
        system + "{% for m in messages %}<|turn|>{{ m.role }}\n\n"
        "{% if m.reasoning_content %}" + reasoning + "{% endif %}"
        "{% if m.role == 'user' %}{{ m.content }}"
        "{% elif m.content %}" + answer.format("{{ m.content }}") + "{% endif %}"
        "{% if m.tool_calls %}" + before + "{% for c in m.tool_calls %}{% set f = c.function %}"
        + call + "{% endfor %}" + after + "{% endif %}<|over|>{% endfor %}"
        "{% if add_generation_prompt %}<|turn|>assistant\n\n" + prompt + "{% endif %}"
    )  # fmt: skip


def detect(*parts, tokens=(), **named):
    return Resolver(template(*parts, **named), tokens).resolve()


def rendered_calls(chat):
    tool_calls = [
        {"id": f"call{index}abcd", "function": {"name": name, "arguments": arguments}}
        for index, (name, arguments) in enumerate(CALLS)
    ]
    turn = chat.render(
        [{"role": "assistant", "tool_calls": tool_calls}], add_generation_prompt=False
    )
    return turn.removeprefix("<|turn|>assistant\n\n").removesuffix("<|over|>")


UNSEEN = {
    "own keys": template('<<act>>{{ {"verb": f.name, "with": f.arguments} | tojson }}<</act>>'),
    "sorted keys": template('⟦do⟧{{ {"input": f.arguments, "op": f.name} | tojson }}⟦/do⟧'),
    "list with ids": template(
        '{{ {"ref": c.id, "fn": f.name, "kw": f.arguments} | tojson(indent=2) }}' + COMMA,
        before="@@BATCH@@[",
        after="]@@END@@",
    ),
    "name as key": template("<|run|>{{ {f.name: f.arguments} | tojson }}"),
    "wrapper": template(
        '{{ {"use": f.name, "on": f.arguments} | tojson }}' + COMMA,
        before='{"jobs": [',
        after="]}",
    ),
    "name then JSON": template("§{{ f.name }}#{{ loop.index }}§{{ f.arguments | tojson }}¶"),
    "words": template("ACTION: {{ f.name }}\nINPUT: {{ f.arguments | tojson }}\n"),
    "attribute": template(
        '<use id="{{ c.id }}" tool="{{ f.name }}">{{ f.arguments | tojson }}</use>',
        before="<uses>",
        after="</uses>",
    ),
    "tags": template(
        "«op {{ f.name }}»\n" + EACH + "«in {{ k }}»" + VALUE + "«/in»\n{% endfor %}«/op»\n"
    ),
    "keys as tags": template(
        "<run>{{ f.name }}\n" + EACH + "<{{ k }}>" + VALUE + "</{{ k }}>\n{% endfor %}</run>"
    ),
    "typed tags": template(
        "[[do {{ f.name }}]]" + EACH + "[[set {{ k }} as {{ 'text' if v is string else 'json' }}]]"
        + VALUE + "[[/set]]{% endfor %}[[/do]]"
    ),
    "wrapped tags": template(
        "<go>{{ f.name }}{% if f.arguments %}<with>" + EACH + "<k>{{ k }}</k><v>" + VALUE
        + "</v>{% endfor %}</with>{% endif %}</go>"
    ),
    "python": template(
        "{{ f.name }}(" + EACH + "{{ k }}={{ v | tojson }}" + COMMA + "{% endfor %})" + COMMA,
        before="<|exec|>[",
        after="]<|/exec|>",
    ),
    "python lines": template(
        "<py>{{ f.name }}(" + EACH + "{{ k }}={{ v | tojson }}" + COMMA + "{% endfor %})</py>"
    ),
    "braces": template(
        "{% macro lit(v) %}{% if v is string %}<q>{{ v }}<q>{% elif v is mapping %}{{ '{' }}"
        "{% for k, x in v.items() %}{{ k }}:{{ lit(x) }}{{ ';' if not loop.last }}{% endfor %}}"
        "{% elif v is sequence %}[{% for x in v %}{{ lit(x) }}{{ ';' if not loop.last }}"
        "{% endfor %}]{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
        "<|fn>use:{{ f.name }}{{ lit(f.arguments) }}<fn|>"
    ),
    "a known opener with other keys": template(
        '<tool_call>{{ {"op": f.name, "input": f.arguments} | tojson }}</tool_call>'
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", UNSEEN)
def test_a_format_nobody_has_seen_is_derived(kind):
    detection = Resolver(UNSEEN[kind]).resolve()
    assert detection.step is Step.DERIVED
    text = rendered_calls(UNSEEN[kind])
    assert read(detection, f"On it.\n{text}") == Result("On it.", CALLS)
    assert read(detection, 'See [1] or {"a": 2}.') == Result('See [1] or {"a": 2}.')


def test_a_known_format_is_recognised_by_what_it_renders():
    detection = detect(HERMES)
    assert (detection.tool_format, detection.step) == ("hermes", Step.BUILT_IN)
    assert detection.reasoning_format == ""


def test_a_marker_that_past_turns_leave_out_is_read_with_or_without():
    call = '{"name": "now", "arguments": {}}'
    bare = HERMES.removeprefix("<tool_call>").removesuffix("</tool_call>")
    detection = detect(bare, system="Write functools[...]")
    for text in (call, f"functools[{call}]"):
        assert read(detection, text) == Result(calls=[("now", {})])


def test_a_bare_json_line_is_a_call_where_the_template_leaves_the_tools_out():
    line, tokens = '{"name": "now", "arguments": {}}', ["<tool_call>", "</tool_call>"]
    assert read(detect(tokens=tokens), line) == Result(calls=[("now", {})])
    assert read(detect(tokens=tokens, system="{{ tools }}"), line) == Result(line)


def test_a_template_that_garbles_values_is_known_by_its_markers():
    call = "{{ f.name }}(" + EACH + "{{ k }}={{ v }}" + COMMA + "{% endfor %})"
    assert detect(call, before="[", after="]").tool_format == "pythonic"


def test_a_derived_format_that_fails_its_round_trip_is_not_used():
    call = (
        "<go>{{ f.name }}" + EACH + "<k {{ k }}>{{ v | string | truncate(9) }}</k>{% endfor %}</go>"
    )
    assert detect(call).step is Step.GENERIC


@pytest.mark.parametrize(
    ("evidence", "name"),
    [
        ({"system": "Answer with <TOOLCALL>[...]</TOOLCALL>."}, "nemotron_json"),
        ({"tokens": ["<|tool_call_start|>", "<|tool_call_end|>"]}, "lfm2"),
        ({"system": 'Write <ask>{"name": N, "arguments": A}</ask>.'}, "derived"),
    ],
)
def test_markers_that_are_only_mentioned_come_next(evidence, name):
    detection = detect(**evidence)
    assert (detection.tool_format, detection.step) == (name, Step.MARKERS)


@pytest.mark.parametrize("source", ["", "{{ raise_exception('no') }}", "{{ messages[9].x.y }}"])
def test_a_template_that_shows_nothing_gets_generic_calls(source):
    assert Resolver(ChatTemplate(source)).resolve().step is Step.GENERIC


@pytest.mark.parametrize(
    "parts",
    [
        {"reasoning": "<|muse|>\n{{ m.reasoning_content }}\n<|speak|>"},
        {"reasoning": "<|muse|>{{ m.reasoning_content }}<|speak|>", "prompt": "<|muse|>"},
        {"prompt": "<|muse|>", "system": "{% set _ = 'a'.split('<|speak|>')[-1] %}"},
        {"prompt": "{{ '<|muse|>' if enable_thinking else '<|muse|><|speak|>' }}"},
    ],
)
def test_unseen_reasoning_markers_are_derived(parts):
    detection = detect(HERMES, **parts)
    assert read(detection, "<|muse|>Hm.<|speak|>Yes.") == Result("Yes.", reasoning="Hm.")
    tail = "<|turn|>assistant\n\n<|muse|>"
    assert read(detection, "Hm.<|speak|>Yes.", prompt_tail=tail) == Result("Yes.", reasoning="Hm.")


def test_unseen_answer_markers_are_derived():
    reasoning = "<think>{{ m.reasoning_content }}</think>"
    detection = detect(HERMES, reasoning=reasoning, answer="<say>{}</say>")
    assert read(detection, "<think>Hm.</think><say>Yes.</say>") == Result("Yes.", reasoning="Hm.")


def test_reasoning_markers_may_come_from_the_vocabulary():
    assert detect(HERMES, tokens=["<think>", "</think>"]).reasoning_format == "think"


@pytest.mark.parametrize(
    ("call", "style"),
    [
        (HERMES, IdStyle.FREE),
        (
            "{% if c.id | length != 9 %}{{ raise_exception('id') }}{% endif %}" + HERMES,
            IdStyle.NINE_ALPHANUMERICS,
        ),
        ("<go>{{ c.id }}<with>{{ f.arguments | tojson }}</go>", IdStyle.NAME_AND_INDEX),
    ],
)
def test_the_template_shows_which_ids_it_can_read(call, style):
    assert detect(call).format.id_style is style


def test_a_named_format_keeps_the_reasoning_markers_of_the_template():
    chat = template(HERMES, reasoning="[THINK]{{ m.reasoning_content }}[/THINK]")
    detection = Resolver(chat, tool_format="glm47").resolve()
    assert detection.step is Step.NAMED
    result = read(detection, "[THINK]Hm.[/THINK]<tool_call>now</tool_call>")
    assert result == Result("", [("now", {})], "Hm.")
