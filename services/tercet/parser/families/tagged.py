"""Formats that put each argument between tags, with strings unescaped."""

from dataclasses import replace

from tercet.parser.description import JSON_TYPES, CallSyntax, Cue, Envelope, Format, Region, Tagged
from tercet.parser.families.parts import THINK_TAGS, invoke_tags, pair


def _function_tags(tag: str, frame: str, gap: str = "\n") -> tuple[CallSyntax, ...]:
    syntax = CallSyntax(
        Tagged(f"<parameter={{key}}>{frame}", f"{frame}</parameter>{gap}"),
        open=f"<{tag}>{gap}",
        call_open=f"<function={{name}}>{gap}",
        call_close="</function>",
        separator=f"{gap}</{tag}>{gap}<{tag}>{gap}",
        close=f"{gap}</{tag}>",
    )
    # These models sometimes forget the outer opener.
    return syntax, replace(syntax, open="", cue=Cue.WORD)


def _key_value_tags(gap: str, prefix: str = "", before_value: str = "") -> CallSyntax:
    return CallSyntax(
        Tagged(
            f"<{prefix}arg_key>{{key}}</{prefix}arg_key>{gap}{before_value}<{prefix}arg_value>",
            f"</{prefix}arg_value>{gap}",
        ),
        call_open=f"<{prefix}tool_call>{{name}}{gap}",
        call_close=f"</{prefix}tool_call>",
        separator=gap,
    )


def _deepseek(name: str, section: str, prefix: str = "｜DSML｜") -> Format:
    return Format(name, (invoke_tags(prefix + section, prefix, typed=True),), THINK_TAGS)


_DOTS = invoke_tags("dots_function_call")
_HUNYUAN_3 = replace(
    _key_value_tags("\n"),
    open="<tool_calls>\n",
    call_open="<tool_call>{name}<tool_sep>\n",
    close="\n</tool_calls>",
)
_HORIZON = replace(
    _key_value_tags("\n", "ifm|", "{any}"), open="<ifm|tool_calls>\n", close="\n</ifm|tool_calls>"
)
_HORIZON_THOUGHTS = ("ifm|think", "ifm|think_fast", "ifm|think_faster")
_STEP_3 = CallSyntax(
    Tagged('<steptml:parameter name="{key}">', "</steptml:parameter>\n"),
    open="<｜tool_calls_begin｜>",
    call_open='<｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name="{name}">\n',
    call_close="</steptml:invoke><｜tool_call_end｜>",
    close="<｜tool_calls_end｜>",
)
_MINICPM = CallSyntax(
    Tagged('<param name="{key}">', "</param>", verbatim=("<![CDATA[", "]]>")),
    call_open='<function name="{name}">',
    call_close="</function>",
    separator="\n",
)
_KIMI_3 = CallSyntax(
    Tagged(
        '<|open|>argument key="{key}" type="{type}"<|sep|>',
        "<|close|>argument<|sep|>",
        tuple((kind, kind.replace("integer", "number")) for kind in JSON_TYPES),
    ),
    open="<|open|>tools<|sep|>",
    call_open='<|open|>call tool="{name}" index="{index}"<|sep|>',
    call_close="<|close|>call<|sep|>",
    close="<|close|>tools<|sep|>",
)
_MINIMAX_3 = CallSyntax(
    Tagged("]<]minimax[>[<{key}>", "]<]minimax[>[</{key}>", item_key="item"),
    open="]<]minimax[>[<tool_call>\n",
    call_open=']<]minimax[>[<invoke name="{name}">',
    call_close="]<]minimax[>[</invoke>\n",
    close="]<]minimax[>[</tool_call>",
)

FORMATS = (
    Format("qwen3_coder", _function_tags("tool_call", "\n"), THINK_TAGS),
    Format("mimo", _function_tags("tool_call", "", ""), THINK_TAGS),
    Format("zaya", _function_tags("zyphra_tool_call", "\n"), THINK_TAGS),
    Format("seed_oss", _function_tags("seed:tool_call", ""), pair("<seed:think>", "</seed:think>")),
    Format("glm45", (_key_value_tags("\n"),), THINK_TAGS),
    Format("glm47", (_key_value_tags(""),), THINK_TAGS),
    Format("hy_v3", (_HUNYUAN_3,), THINK_TAGS),
    Format(
        "hy_v4",
        (replace(_key_value_tags(""), open="<tool_calls>", close="</tool_calls>"),),
        THINK_TAGS,
    ),
    Format(
        "k2_horizon",
        (_HORIZON, replace(_HORIZON, body=Envelope(), call_open="<ifm|tool_call>")),
        Region(
            tuple(f"<{tag}>" for tag in _HORIZON_THOUGHTS),
            tuple(f"</{tag}>" for tag in _HORIZON_THOUGHTS),
        ),
    ),
    Format("minimax_m2", (invoke_tags("minimax:tool_call"),), THINK_TAGS),
    Format("dots", (_DOTS, CallSyntax(Envelope(), _DOTS.open, close=_DOTS.close))),
    _deepseek("deepseek_v32", "function_calls"),
    _deepseek("deepseek_v4", "tool_calls"),
    _deepseek("deepseek_v41", "calls", "｜DSML｜ "),
    Format("step3", (_STEP_3,), THINK_TAGS),
    Format("minicpm5", (_MINICPM,)),
    Format(
        "kimi_k3",
        (_KIMI_3,),
        reasoning=pair("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
        answer=pair("<|open|>response<|sep|>", "<|close|>response<|sep|>"),
        breaks=("<|close|>message<|sep|>",),
    ),
    Format("minimax_m3", (_MINIMAX_3,), pair("<mm:think>", "</mm:think>")),
)
