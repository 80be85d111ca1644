"""Formats whose call is one JSON object, with the name inside."""

from dataclasses import replace

from tercet.parser.description import CallSyntax, Cue, Envelope, Format
from tercet.parser.families.parts import THINK_TAGS, listed, pair


def _each(opener: str, closer: str = "") -> CallSyntax:
    """One envelope between each pair of markers."""
    return CallSyntax(Envelope(), call_open=opener, call_close=closer, separator="\n")


_HERMES = (_each("<tool_call>\n", "\n</tool_call>"),)
_RESPONSE = pair("<response>", "</response>", optional=True)
_TOOL_CALLS = (listed(Envelope(), "<tool_calls>", "</tool_calls>"),)
_PARAMETERS = Envelope('{"name": "{name}", "parameters": ')
_LLAMA = (
    CallSyntax(_PARAMETERS, separator="; ", parallel=False, cue=Cue.LINE_START),
    CallSyntax(_PARAMETERS, "<|python_tag|>", separator="; "),
)
_GIGACHAT = tuple(
    replace(_each(opener), parallel=False)
    for opener in ("<|function_call|>", "<|message_sep|>\n\nfunction call<|role_sep|>\n")
)
_COHERE = Format(
    "cohere_command3",
    (
        listed(
            Envelope('{"tool_call_id": "{index}", "tool_name": "{name}", "parameters": '),
            "<|START_ACTION|>",
            "<|END_ACTION|>",
        ),
    ),
    reasoning=pair("<|START_THINKING|>", "<|END_THINKING|>"),
    answer=pair("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
)
_COMMAND_R = Envelope('{"tool_name": "{name}", "parameters": ')

FORMATS = (
    Format("hermes", _HERMES),
    Format("ripple", _HERMES, THINK_TAGS),
    Format("ernie45", _HERMES, THINK_TAGS, _RESPONSE),
    Format("longcat", (_each("<longcat_tool_call>\n", "\n</longcat_tool_call>"),)),
    Format(
        "granite",
        (listed(Envelope(), "<|tool_call|>"), listed(Envelope(), "<tool_call>", "</tool_call>")),
        THINK_TAGS,
        _RESPONSE,
    ),
    Format("granite-20b-fc", (_each("<function_call> "),)),
    Format("llama3_json", _LLAMA),
    Format(
        "llama4_json",
        (replace(_LLAMA[0], separator="", parallel=True), _LLAMA[1]),
        answer=pair("<|python_start|>", "<|python_end|>", optional=True),
    ),
    Format(
        "xlam",
        (
            listed(Envelope(), cue=Cue.LINE_START),
            listed(Envelope(), "```json", "```", Cue.LINE_START),
            listed(Envelope(), "```", "```", Cue.LINE_START),
            listed(Envelope(), "[TOOL_CALLS]"),
            listed(Envelope(), "<tool_call>", "</tool_call>"),
        ),
    ),
    Format("phi4_mini_json", (listed(Envelope(), "functools", cue=Cue.WORD),)),
    Format("jamba", _TOOL_CALLS),
    Format("hunyuan_a13b", _TOOL_CALLS, THINK_TAGS, pair("<answer>", "</answer>", optional=True)),
    Format(
        "minimax_m1",
        (CallSyntax(Envelope(), "<tool_calls>\n", separator="\n", close="\n</tool_calls>"),),
    ),
    Format("nemotron_json", (listed(Envelope(), "<TOOLCALL>", "</TOOLCALL>"),)),
    Format(
        "apertus",
        (listed(Envelope('{"{name}": '), "<|tools_prefix|>", "<|tools_suffix|>"),),
        pair("<|inner_prefix|>", "<|inner_suffix|>"),
    ),
    Format("internlm", (_each("<|action_start|><|plugin|>\n", "<|action_end|>"),)),
    Format("gigachat3", _GIGACHAT),
    Format("gigachat3_role", _GIGACHAT[::-1]),
    _COHERE,
    replace(_COHERE, name="cohere_command4", answer=pair("<|START_TEXT|>", "<|END_TEXT|>")),
    Format("command_r", (listed(_COMMAND_R, "Action: ```json\n", "\n```", Cue.WORD),)),
    Format(
        "ergo", (replace(_each("<ctrl3>", "<ctrl4>"), separator=""),), pair("<ctrl1>", "<ctrl2>")
    ),
)
