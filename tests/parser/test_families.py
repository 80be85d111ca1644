"""Each family, as its models write it. The outputs and their readings are model-labelled."""

import pytest

from tercet.parser.families import BUILT_IN
from tests.parser.reading import Result, read

OSLO, NOW = ("weather", {"city": "Oslo", "days": 2}), ("now", {})
A = '{"city": "Oslo", "days": 2}'
CALL = f'{{"name": "weather", "arguments": {A}}}'
LLAMA = f'{{"name": "weather", "parameters": {A}}}'
COHERE = f'{{"tool_call_id": "0", "tool_name": "weather", "parameters": {A}}}'
PYTHON = "weather(city='Oslo', days=2)"
FUNCTION = (
    "<function=weather><parameter=city>Oslo</parameter><parameter=days>2</parameter></function>"
)
PAIRS = (
    "<arg_key>city</arg_key><arg_value>Oslo</arg_value>"
    "<arg_key>days</arg_key><arg_value>2</arg_value>"
)
M3 = "]<]minimax[>["


def invoke(prefix="", text="", other=""):
    return (
        f'<{prefix}invoke name="weather">\n'
        f'<{prefix}parameter name="city"{text}>Oslo</{prefix}parameter>\n'
        f'<{prefix}parameter name="days"{other}>2</{prefix}parameter>\n</{prefix}invoke>'
    )


def dsml(section, prefix="｜DSML｜"):
    inside = invoke(prefix, ' string="true"', ' string="false"')
    return f"<{prefix}{section}>\n{inside}\n</{prefix}{section}>"


def plamo(tag, text):
    return f"<|plamo:begin_{tag}:plamo|>{text}<|plamo:end_{tag}:plamo|>"


ONE_CALL = {
    "hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "ripple": f"<tool_call>{CALL}</tool_call>",
    "ernie45": f"\n<tool_call>\n{CALL}\n</tool_call>\n",
    "longcat": f"<longcat_tool_call>\n{CALL}\n</longcat_tool_call>",
    "granite": f"<|tool_call|>[{CALL}]",
    "granite-20b-fc": f"<function_call> {CALL}",
    "llama3_json": f"<|python_tag|>{LLAMA}",
    "llama4_json": f"<|python_start|><|python_end|>{LLAMA}",
    "xlam": f"```json\n[{CALL}]\n```",
    "phi4_mini_json": f"functools[{CALL}]",
    "jamba": f" <tool_calls>[\n    {CALL}\n]</tool_calls>",
    "hunyuan_a13b": f"<answer>\n<tool_calls>[{CALL}]</tool_calls>\n</answer>",
    "minimax_m1": f"<tool_calls>\n{CALL}\n</tool_calls>",
    "nemotron_json": f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    "apertus": f'<|tools_prefix|>[{{"weather": {A}}}]<|tools_suffix|>',
    "internlm": f"<|action_start|> <|plugin|>\n{LLAMA}<|action_end|>",
    "gigachat3": f"<|function_call|>{CALL}",
    "gigachat3_role": f"<|message_sep|>\n\nfunction call<|role_sep|>\n{CALL}",
    "cohere_command3": f"<|START_ACTION|>[\n  {COHERE}\n]<|END_ACTION|>",
    "cohere_command4": f"<|START_ACTION|>[{COHERE}]<|END_ACTION|>",
    "command_r": f'Action:\n```json\n[{{"tool_name": "weather", "parameters": {A}}}]```',
    "ergo": f"<ctrl3>{CALL}<ctrl4>",
    "mistral": f"[TOOL_CALLS]weather[CALL_ID]a1B2c3D4e[ARGS]{A}",
    "mistral_nemo": f'[TOOL_CALLS] [{{"name": "weather", "arguments": {A}, "id": "a1B2c3D4e"}}]',
    "deepseek_v3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n"
    f"```json\n{A}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "deepseek_v31": f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>weather<｜tool▁sep｜>{A}"
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "kimi_k2": "<|tool_calls_section_begin|> <|tool_call_begin|> functions.weather:31 "
    f"<|tool_call_argument_begin|> {A} <|tool_call_end|> <|tool_calls_section_end|>",
    "functionary_v31": f"<function=weather>{A}</function>",
    "functionary_v32": f">>>weather\n{A}",
    "mirothinker": "<use_mcp_tool>\n<server_name>met-office</server_name>\n"
    f"<tool_name>weather</tool_name>\n<arguments>\n{A}\n</arguments>\n</use_mcp_tool>",
    "plamo3": plamo(
        "tool_requests",
        plamo(
            "tool_request",
            plamo("tool_name", "weather")
            + plamo("tool_arguments", f"<|plamo:constrain|>json<|plamo:msg|>{A}"),
        ),
    ),
    "qwen3_coder": "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n"
    "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
    "mimo": f"<tool_call>{FUNCTION}</tool_call>",
    "zaya": f"<zyphra_tool_call>\n{FUNCTION}\n</zyphra_tool_call>",
    "seed_oss": f"<seed:tool_call>\n{FUNCTION}\n</seed:tool_call>",
    "glm45": f"<tool_call>weather\n{PAIRS.replace('><', '>' + chr(10) + '<')}\n</tool_call>",
    "glm47": f"<tool_call>weather{PAIRS}</tool_call>",
    "hy_v3": f"<tool_calls>\n<tool_call>weather<tool_sep>\n{PAIRS}\n</tool_call>\n</tool_calls>",
    "hy_v4": f"<tool_calls><tool_call>weather{PAIRS}</tool_call></tool_calls>",
    "k2_horizon": "<ifm|tool_calls><ifm|tool_call>weather\n"
    + PAIRS.replace("arg_", "ifm|arg_").replace(
        "key><ifm|arg_value>2", "key><ifm|arg_type>integer</ifm|arg_type><ifm|arg_value>2"
    )
    + "</ifm|tool_call></ifm|tool_calls>",
    "minimax_m2": f"<minimax:tool_call>\n{invoke()}\n</minimax:tool_call>",
    "dots": f"<dots_function_call>\n{invoke()}\n</dots_function_call>",
    "deepseek_v32": dsml("function_calls"),
    "deepseek_v4": dsml("tool_calls"),
    "deepseek_v41": dsml("calls", "｜DSML｜ "),
    "step3": "<｜tool_calls_begin｜><｜tool_call_begin｜>function<｜tool_sep｜>"
    f"{invoke('steptml:')}<｜tool_call_end｜><｜tool_calls_end｜>",
    "minicpm5": '<function name="weather"><param name="city"><![CDATA[Oslo]]></param>'
    '<param name="days">2</param></function>',
    "kimi_k3": '<|open|>tools<|sep|><|open|>call tool="weather" index="1"<|sep|>'
    '<|open|>argument key="city" type="string"<|sep|>Oslo<|close|>argument<|sep|>'
    '<|open|>argument key="days" type="integer"<|sep|>2<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|>",
    "minimax_m3": f'{M3}<tool_call>\n{M3}<invoke name="weather">\n{M3}<city>Oslo{M3}</city>\n'
    f"{M3}<days>2{M3}</days>\n{M3}</invoke>\n{M3}</tool_call>",
    "pythonic": f"[{PYTHON}]",
    "lfm2": f"<|tool_call_start|>[{PYTHON}]<|tool_call_end|>",
    "olmo3": f"<function_calls>{PYTHON}</function_calls>",
    "gemma4": '<|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>',
    "functiongemma": "<start_function_call>call:weather{city:<escape>Oslo<escape>,"
    "days:<escape>2<escape>}<end_function_call>",
    "harmony": f" to=functions.weather<|channel|>commentary json<|message|>{A}<|call|>",
    "muse_glimmer": f" to=weather<|message|><atem:function_calls>\n{invoke('atem:')}\n"
    "</atem:function_calls>",
    "solar_open": "<|tool_calls|><|tool_call:begin|>x1<|tool_call:name|>weather<|tool_call:args|>"
    f"{A}<|tool_call:end|>",
    "inkling": f'<|content_invoke_tool_json|>{{"name":"weather","args":{A}}}<|end_message|>',
}


def test_every_family_with_calls_has_a_case():
    assert set(ONE_CALL) == {format.name for format in BUILT_IN if format.calls}


@pytest.mark.parametrize("name", ONE_CALL)
def test_a_call_is_read_in_its_family(name):
    assert read(name, ONE_CALL[name]) == Result(calls=[OSLO])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen3", "<think>\nHm.\n</think>\n\nYes."),
        ("seed_oss", "<seed:think>Hm.</seed:think>Yes."),
        ("mistral", "[THINK]Hm.[/THINK]Yes."),
        ("gemma4", "<|channel>thought\nHm.\n<channel|>Yes."),
        ("apertus", "<|inner_prefix|>Hm.<|inner_suffix|>Yes."),
        ("granite", "<think>Hm.</think><response>Yes.</response>"),
        ("granite_reasoning", "Here's my thought process:\nHm.\nHere is my response:\nYes."),
        ("apriel", "Here are my reasoning steps:\nHm.\n[BEGIN FINAL RESPONSE]\nYes."),
        ("minimax_m3", "<mm:think>Hm.</mm:think>Yes."),
        ("k2_horizon", "<ifm|think_fast>Hm.</ifm|think_fast>Yes."),
        ("cohere_command4", "<|START_THINKING|>Hm.<|END_THINKING|><|START_TEXT|>Yes.<|END_TEXT|>"),
        ("solar_open", "<|think|>Hm.<|end|><|begin|>assistant<|content|>Yes."),
        ("muse", " to=self<|message|>Hm.<|eom|><|start|>assistant to=user<|message|>Yes."),
        (
            "kimi_k3",
            "<|open|>think<|sep|>Hm.<|close|>think<|sep|>"
            "<|open|>response<|sep|>Yes.<|close|>response<|sep|>",
        ),
        (
            "openai_gptoss",
            "<|channel|>analysis<|message|>Hm.<|end|>"
            "<|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
        ),
    ],
)
def test_reasoning_and_answer_markers_are_read(name, text):
    assert read(name, text) == Result("Yes.", reasoning="Hm.")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hermes", f'<tool_call>{CALL}\n{{"name": "now"}}</tool_call>'),
        ("hermes", f'<tool_call>[{CALL}, {{"name": "now"}}]</tool_call>'),
        ("hermes", f'<tool_call>{CALL}<tool_call>{{"name": "now", "arguments": null}}'),
        ("llama3_json", f'{LLAMA}; {{"name": "now", "parameters": {{}}}}'),
        ("apertus", f'<|tools_prefix|>[{{"weather": {A}, "now": {{}}}}]<|tools_suffix|>'),
        ("mistral", f"[TOOL_CALLS]weather{A}[TOOL_CALLS]now[ARGS]{{}}"),
        ("qwen3_coder", f"<tool_call>{FUNCTION}<function=now></function></tool_call>"),
        ("qwen3_coder", f"{FUNCTION}\n</tool_call>\n<tool_call><function=now></function>"),
        ("olmo3", f"<function_calls>{PYTHON}\nnow()</function_calls>"),
        ("lfm2", f"<|tool_call_start|>[{PYTHON},\n now(),]<|tool_call_end|>"),
        (
            "muse",
            f' to=weather<|message|><atem:function_calls>{invoke("atem:")}<atem:invoke name="now">'
            "</atem:invoke></atem:function_calls>",
        ),
    ],
)
def test_several_calls_are_read_however_the_model_joins_them(name, text):
    assert read(name, text) == Result(calls=[OSLO, NOW])


def test_a_harmony_preamble_is_content_and_a_recipient_in_the_answer_is_text():
    text = (
        "<|channel|>commentary<|message|>I write to=functions.now first.<|end|><|start|>assistant"
        "<|channel|>analysis to=functions.now <|constrain|>json<|message|>{}"
    )
    assert read("harmony", text) == Result("I write to=functions.now first.", [NOW])


def test_functionary_goes_on_from_the_opener_that_its_prompt_wrote():
    assert read("functionary_v32", "now\n{}", prompt_tail="\n\n>>>") == Result(calls=[NOW])
    text = "all\nTry:\n>>> now\n>>>now\n{}"
    assert read("functionary_v32", text, prompt_tail=">>>") == Result("Try:\n>>> now", [NOW])
    assert read("functionary_v32", "Hello", prompt_tail=">>>") == Result("Hello")
