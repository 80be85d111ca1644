"""Calls from a model whose template shows none."""

import json

import pytest

from tests.parser.reading import Result, read

A = '{"city": "Oslo"}'
OSLO, NOW = ("weather", {"city": "Oslo"}), ("now", {})
CALL, OTHER = f'{{"name": "weather", "arguments": {A}}}', '{"name": "now", "arguments": {}}'
SHAPES = [
    (CALL, [OSLO]),
    (f'{{"name": "weather", "parameters": {A}}}', [OSLO]),
    (f'{{"parameters": {A}, "tool_name": "weather"}}', [OSLO]),
    (f'{{"type": "function", "function": {CALL}}}', [OSLO]),
    (f'{{"function": {{"name": "weather", "arguments": {json.dumps(A)}}}}}', [OSLO]),
    (f'{{"tool_calls": [{CALL}, {{"id": "1", "function": {OTHER}}}]}}', [OSLO, NOW]),
    (
        f'{{"name": "plan", "description": [1], "next": {{"do": {CALL}}}, "ok": true}}',
        [OSLO],
    ),
    (f"[\n  {CALL},\n  {OTHER}\n]", [OSLO, NOW]),
    (f"{CALL}\n{OTHER}", [OSLO, NOW]),
    (f"{CALL}, {OTHER}", [OSLO, NOW]),
    ('weather(city="Oslo")', [OSLO]),
    ("weather(\n  city='Oslo',\n)\nnow()", [OSLO, NOW]),
    ("[weather(city='Oslo'), now()]", [OSLO, NOW]),
]
FRAMES = [
    "{}",
    "```\n{}\n```",
    "```JSON\n{}\n```",
    "```tool_code\n{}\n```",
    "<tool_call>\n{}\n</tool_call>",
    "[TOOL_CALLS]{}",
    "<|python_tag|>{}",
    "<|tool_call_start|>{}<|tool_call_end|>",
    "<function_calls>{}</function_calls>",
]


@pytest.mark.parametrize(("text", "calls"), SHAPES)
def test_each_shape_is_read_bare_fenced_or_behind_an_opener(text, calls):
    for frame in FRAMES:
        output = frame.format(text)
        assert read("generic", output) == Result(calls=calls), output
        assert read("generic", f"Sure.\n{output}\nDone.").calls == calls, output


@pytest.mark.parametrize(
    "text",
    [
        f"You could send {CALL}",
        '{"name": "Ada", "arguments": {"age": 36}}',
        '{"name": "now"}',
        '{"name": "weather", "description": "The forecast", "parameters": {"type": "object"}}',
        '{"rows": [\n{"name": "weather", "kind": "tool"}\n]}',
        '```json\n{"city": "Oslo"}\n```',
        "```python\nprint(1)\n```",
        "```python\nimport clock\nnow()\n```",
        "[1] A footnote\n[a link](page.html)\n[ ] a task\n[]",
        "weather (the tool) needs a city.",
        "now() gives the time.",
        'weather(city="Oslo") is how you call it.',
        "weather(city)",
        "weather_report(city='Oslo')",
        "def today():\n    now()",
        '{"name": "weather", "argu',
    ],
)
def test_prose_code_and_ordinary_json_stay_content(text):
    assert read("generic", text) == Result(text)


def test_a_call_counts_again_after_a_fenced_program():
    program = "```python\nx = 1\nnow()\n```"
    assert read("generic", f"{program}\nnow()") == Result(program, [NOW])


def test_a_definition_is_never_runnable_whatever_the_order_of_its_keys():
    text = '{"name": "now", "parameters": {"type": "object"}, "description": "The time"}'
    assert read("generic", text) == Result(invalid=[text])


def test_ordinary_json_after_a_call_is_content():
    assert read("generic", f"{CALL}\n{A}") == Result(A, [OSLO])


def test_an_unmarked_call_that_is_cut_off_is_invalid():
    for text in (CALL[:-4], "weather(city='Os"):
        assert read("generic", text, cut_off=True) == Result(invalid=[text])
