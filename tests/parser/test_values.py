"""The types of values that are not written as JSON."""

import pytest

from tests.parser.reading import INTEGER, STRING, read

NULLABLE = {"anyOf": [STRING, {"type": "null"}]}
DEFINITIONS = {
    "point": {"type": "object"},
    "code": STRING,
    "anchored": {"$anchor": "zip", "type": "string"},
    "old": {"$id": "#old", "type": "string"},
    "named": {"$id": "zip.json", "type": "string"},
    "loop": {"anyOf": [{"$ref": "#/$defs/loop"}, STRING]},
}


def bare(text, schema):
    tools = {"f": {"properties": {"v": schema}, "$defs": DEFINITIONS}}
    output = f"<tool_call><function=f><parameter=v>\n{text}\n</parameter></function></tool_call>"
    [(_, arguments)] = read("qwen3_coder", output, tools=tools).calls
    return arguments["v"]


@pytest.mark.parametrize(
    ("text", "schema", "value"),
    [
        ("007", STRING, "007"),
        ("null", STRING, "null"),
        ('  "a"\n\tb\\n\n', STRING, '  "a"\n\tb\\n\n'),
        ("a</parameter>b</parameter>", STRING, "a</parameter>b</parameter>"),
        ("7", INTEGER, 7),
        ("soon", INTEGER, "soon"),
        ("9007199254740993", {"type": "number"}, 9007199254740993),
        ("True", {"type": "boolean"}, True),
        ("None", NULLABLE, None),
        ("7", NULLABLE, "7"),
        ("null", {"type": "string", "nullable": True}, None),
        ("7", {"type": ["string", "integer"]}, 7),
        ("1", {"enum": ["1", "2"]}, "1"),
        ("none", {"enum": ["none", None]}, "none"),
        ('{"x":1}', {"anyOf": [STRING, {"type": "object"}]}, {"x": 1}),
        ('{"x":1}', {"$ref": "#/$defs/point"}, {"x": 1}),
        ("{'x': [None]}", {"allOf": [{"$ref": "#/$defs/point"}]}, {"x": [None]}),
        ("12", {"$ref": "#/$defs/code"}, "12"),
        ("12", {"$ref": "#/$defs/loop"}, "12"),
        ("12", {"$ref": "#zip"}, "12"),
        ("12", {"$ref": "#old"}, "12"),
        ("12", {"$ref": "zip.json"}, "12"),
        ("12", {"type": "string", "allOf": [{"type": ["string", "integer"]}]}, "12"),
        ("12", {"type": "string", "anyOf": [{"enum": ["a", 1]}, {"pattern": "1"}]}, "12"),
        ("12", {"type": ["string", "integer"], "oneOf": [{"minimum": 1}, STRING]}, 12),
        ("12", {"type": "string", "enum": ["a", 1]}, "12"),
        ("12", {"anyOf": [{"not": {}}, STRING]}, "12"),
        ("null", {"$ref": "#/$defs/code", "nullable": True}, None),
        ("[1]", {"$ref": "#/$defs/missing"}, [1]),
        ("NaN", {"type": "number"}, "NaN"),
        ("12", {"type": 5, "anyOf": "x"}, 12),
    ],
)
def test_the_schema_types_a_bare_value(text, schema, value):
    assert repr(bare(text, schema)) == repr(value)


@pytest.mark.parametrize(
    "schema",
    [
        {"if": {"required": ["a"]}, "then": {}, "else": {"properties": {"v": STRING}}},
        {"dependentSchemas": {"v": {"properties": {"v": STRING}}}},
        {"$schema": 5, "$id": 5, "$ref": "#/x", "properties": {"v": STRING}},
        {"properties": {"v": {"$ref": "#/$defs/s"}}, "$defs": {"s": STRING, "bad": 5}},
    ],
)
def test_a_key_is_typed_wherever_the_schema_declares_it(schema):
    output = "<tool_call>f<arg_key>v</arg_key><arg_value>12</arg_value></tool_call>"
    assert read("glm47", output, tools={"f": schema}).calls == [("f", {"v": "12"})]


def test_a_long_chain_of_references_does_not_overflow_the_stack():
    chain = {f"d{at}": {"$ref": f"#/$defs/d{at + 1}"} for at in range(1500)}
    tools = {"f": {"properties": {"v": {"$ref": "#/$defs/d0"}}, "$defs": chain}}
    output = "<tool_call>f<arg_key>v</arg_key><arg_value>12</arg_value></tool_call>"
    assert read("glm47", output, tools=tools).calls == [("f", {"v": 12})]


@pytest.mark.parametrize("value", ["Oslo", "", "a\r\nb\r\n", "a</parameter>"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_line_ends_that_frame_a_value_are_dropped(value, newline):
    lines = ["<tool_call>", "<function=write>", "<parameter=text>", value, "</parameter>"]
    output = newline.join([*lines, "</function>", "</tool_call>"])
    assert read("qwen3_coder", output).calls == [("write", {"text": value})]


def test_json_over_a_limit_is_refused_and_never_passed_on_as_text():
    value = "[" * 200 + "]" * 200
    text = f"<tool_call><function=order><parameter=items>{value}</parameter></function></tool_call>"
    result = read("qwen3_coder", text)
    assert (result.calls, result.invalid) == ([], [text])


def test_a_type_in_the_tag_outranks_the_schema():
    text = (
        '<｜DSML｜tool_calls><｜DSML｜invoke name="weather">'
        '<｜DSML｜parameter name="days" string="true">2</｜DSML｜parameter></｜DSML｜invoke>'
    )
    assert read("deepseek_v4", text).calls == [("weather", {"days": "2"})]


def test_nested_elements_take_their_types_from_the_nested_schema():
    text = (
        '<tool_call><invoke name="order"><items><item>1</item><item></item></items>'
        "<size><width>1</width><unit>1</unit></size></invoke></tool_call>"
    ).replace("<", "]<]minimax[>[<")
    arguments = {"items": ["1", ""], "size": {"width": 1, "unit": "1"}}
    assert read("minimax_m3", text).calls == [("order", arguments)]


@pytest.mark.parametrize(
    ("literal", "value"),
    [
        ("'a, b)] = \\'c\\''", "a, b)] = 'c'"),
        ('"""a "b"\nc"""', 'a "b"\nc'),
        ("''", ""),
        (r"r'\d+\n'", r"\d+\n"),
        (r"'\x41\101\u00e9\U0001F980\N{DEGREE SIGN}\d'", "AAé🦀°\\d"),
        (r"'\ud83e\udd80'", "🦀"),
        ("(1, [2.50, {'k': (), 3: None},], true)", [1, [2.5, {"k": [], "3": None}], True]),
        ("-1_000", -1000),
        (".5", 0.5),
        ("0x10", 16),
    ],
)
def test_python_literals_are_read_as_python_would(literal, value):
    assert repr(read("pythonic", f"[now(v = {literal})]").calls) == repr([("now", {"v": value})])


LIST = {"type": "array"}


@pytest.mark.parametrize(
    ("text", "schema", "value"),
    [
        ("", {}, ""),
        ("", {"enum": ["", [1]]}, ""),
        ("", {"anyOf": [STRING, LIST]}, []),
        (" ", {"anyOf": [STRING, LIST]}, " "),
        ("", {"type": ["string", "object"]}, {}),
        ("", {"anyOf": [STRING, LIST | {"minItems": 1}]}, ""),
        ("", {"type": ["string", "object"], "required": ["a"]}, ""),
        ("", {"type": ["array", "object"], "minItems": 1}, {}),
        ("", LIST | {"minItems": 1}, []),
        ("<item></item><item></item>", {"prefixItems": [STRING], "items": LIST}, ["", []]),
        ("<item>1</item><item>1</item>", {"items": [INTEGER], "additionalItems": STRING}, [1, "1"]),
    ],
)
def test_an_element_is_typed_by_what_the_schema_allows_at_its_place(text, schema, value):
    output = f'<tool_call><invoke name="f"><v>{text}</v></invoke></tool_call>'
    tools = {"f": {"properties": {"v": schema}}}
    result = read("minimax_m3", output.replace("<", "]<]minimax[>[<"), tools=tools)
    assert result.calls == [("f", {"v": value})]


def call_to_write(body):
    return f"<tool_call>\n<function=write>\n{body}\n</parameter>\n</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("qwen3_coder", call_to_write("<parameter=text>\nHi\n<parameter=path>\na.txt")),
        (
            "qwen3_coder",
            call_to_write(
                "<parameter=text>\nHi\n</function>\n</tool_call>\n"
                "<tool_call>\n<function=write>\n<parameter=text>\nBye"
            ),
        ),
        (
            "glm47",
            "<tool_call>write<arg_key>text</arg_key><arg_value>Hi"
            "<arg_key>path</arg_key><arg_value>a.txt</arg_value></tool_call>",
        ),
    ],
    ids=["next argument", "next call", "on one line"],
)
def test_a_value_that_runs_over_a_missing_closer_makes_the_call_invalid(format, output):
    result = read(format, output)
    assert (result.calls, result.invalid) == ([], [output])


@pytest.mark.parametrize(
    ("text", "more"),
    [
        ("Begin with <parameter=path>", {}),
        ("So:\n<parameter=path>a</parameter> and so on", {}),
        ("So:\n<parameter=other>", {}),
        ("So:\n<parameter=path>", {"path": "a"}),
    ],
    ids=["in a sentence", "closed", "not an argument", "also given"],
)
def test_a_value_may_quote_an_opening_tag(text, more):
    arguments = {"text": text} | more
    body = "\n</parameter>\n".join(f"<parameter={key}>\n{arguments[key]}" for key in arguments)
    assert read("qwen3_coder", call_to_write(body)).calls == [("write", arguments)]
