"""Formats that write the name in the markup, and then the arguments as JSON."""

from dataclasses import replace

from tercet.parser.description import (
    CallSyntax,
    Cue,
    Envelope,
    Format,
    IdStyle,
    JsonArguments,
    Region,
)
from tercet.parser.families.parts import THINK_TAGS, listed, pair

_JSON = JsonArguments()
_MISTRAL = (
    CallSyntax(_JSON, call_open="[TOOL_CALLS]{name}[ARGS]"),
    CallSyntax(_JSON, call_open="[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]"),
    CallSyntax(_JSON, call_open="[TOOL_CALLS]{name}"),
)
_MISTRAL_LIST = listed(Envelope(), "[TOOL_CALLS]")
_DEEPSEEK = CallSyntax(
    _JSON,
    open="<｜tool▁calls▁begin｜>",
    call_open="<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n",
    call_close="\n```<｜tool▁call▁end｜>",
    separator="\n",
    close="<｜tool▁calls▁end｜>",
)
_DEEPSEEK_31 = replace(
    _DEEPSEEK,
    call_open="<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>",
    call_close="<｜tool▁call▁end｜>",
    separator="",
)
_KIMI = CallSyntax(
    _JSON,
    open="<|tool_calls_section_begin|>",
    call_open="<|tool_call_begin|>functions.{name}:{index}<|tool_call_argument_begin|>",
    call_close="<|tool_call_end|>",
    close="<|tool_calls_section_end|>",
)
_MIROTHINKER = CallSyntax(
    _JSON,
    call_open="<use_mcp_tool>\n<server_name>{id}</server_name>\n"
    "<tool_name>{name}</tool_name>\n<arguments>\n",
    call_close="\n</arguments>\n</use_mcp_tool>",
    separator="\n",
)
_PLAMO = CallSyntax(
    _JSON,
    open="<|plamo:begin_tool_requests:plamo|>",
    call_open="<|plamo:begin_tool_request:plamo|>"
    "<|plamo:begin_tool_name:plamo|>{name}<|plamo:end_tool_name:plamo|>"
    "<|plamo:begin_tool_arguments:plamo|><|plamo:constrain|>json<|plamo:msg|>",
    call_close="<|plamo:end_tool_arguments:plamo|><|plamo:end_tool_request:plamo|>",
    close="<|plamo:end_tool_requests:plamo|>",
)

FORMATS = (
    Format(
        "mistral",
        (*_MISTRAL, _MISTRAL_LIST),
        pair("[THINK]", "[/THINK]"),
        id_style=IdStyle.NINE_ALPHANUMERICS,
    ),
    Format("mistral_nemo", (_MISTRAL_LIST, *_MISTRAL), id_style=IdStyle.NINE_ALPHANUMERICS),
    Format("deepseek_v3", (_DEEPSEEK,), THINK_TAGS),
    Format("deepseek_v31", (_DEEPSEEK_31,), THINK_TAGS),
    Format(
        "kimi_k2",
        (_KIMI, replace(_KIMI, call_open=_KIMI.call_open.replace("functions.", ""))),
        THINK_TAGS,
        id_style=IdStyle.NAME_AND_INDEX,
    ),
    Format(
        "functionary_v31",
        (CallSyntax(_JSON, call_open="<function={name}>", call_close="</function>"),),
    ),
    Format(
        "functionary_v32",
        (CallSyntax(_JSON, call_open=">>>{name}\n", cue=Cue.WORD),),
        answer=Region((">>>all\n",)),
    ),
    Format("mirothinker", (_MIROTHINKER,)),
    Format("plamo3", (_PLAMO,), pair("<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>")),
)
