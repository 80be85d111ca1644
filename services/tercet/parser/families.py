"""The built-in formats, each with its other names. vLLM's parser names are among them."""

from dataclasses import replace

from tercet.parser.description import (
    JSON_TYPES,
    Body,
    CallSyntax,
    Cue,
    Envelope,
    Format,
    IdStyle,
    JsonArguments,
    Literal,
    Region,
    Tagged,
)

BUILT_IN: dict[Format, tuple[str, ...]] = {}
"""Each format and its aliases. Where two read a template equally well, the earlier one wins."""


def _add(format: Format, aliases: str = "") -> Format:
    BUILT_IN[format] = tuple(aliases.split())
    return format


def _pair(opener: str, closer: str, *, optional: bool = False) -> Region:
    return Region((opener,), (closer,), optional)


def _each(opener: str, closer: str = "") -> CallSyntax:
    """One JSON envelope between each pair of markers."""
    return CallSyntax(Envelope(), call_open=opener, call_close=closer, separator="\n")


def _list(body: Body, opener: str = "", closer: str = "", cue: Cue = Cue.MARKER) -> CallSyntax:
    """A bracketed list of calls."""
    name = "{name}" if isinstance(body, Literal) else ""
    return CallSyntax(body, opener, name, separator=", ", close=closer, listed=True, cue=cue)


_THINK = _pair("<think>", "</think>")
_PARAMETERS = Envelope('{"name": "{name}", "parameters": ')

# Reasoning alone.

THINK = _add(
    Format("think", reasoning=_THINK),
    "qwen3 deepseek_r1 nemotron_v3 minimax_m2_append_think holo2",
)
_add(
    Format(
        "apriel",
        reasoning=_pair("Here are my reasoning steps:\n", "[BEGIN FINAL RESPONSE]"),
        breaks=("[END FINAL RESPONSE]",),
    )
)

# The name is inside a JSON envelope.

HERMES = _add(
    Format("hermes", (_each("<tool_call>\n", "\n</tool_call>"),)), "qwen3_json granite4 ripple"
)
_add(Format("longcat", (_each("<longcat_tool_call>\n", "\n</longcat_tool_call>"),)))
_add(
    Format(
        "granite",
        (_list(Envelope(), "<|tool_call|>"), _list(Envelope(), "<tool_call>", "</tool_call>")),
        reasoning=Region(
            ("<think>", "Here is my thought process:", "Here's my thought process:"),
            ("</think>", "Here is my response:", "Here's my response:"),
        ),
        answer=_pair("<response>", "</response>", optional=True),
    )
)
_add(Format("granite-20b-fc", (_each("<function_call> "),)))
_add(
    Format(
        "llama3_json",
        (
            CallSyntax(_PARAMETERS, separator="; ", parallel=False, cue=Cue.LINE_START),
            CallSyntax(_PARAMETERS, "<|python_tag|>", separator="; "),
            CallSyntax(_PARAMETERS, "<|python_start|>", close="<|python_end|>", cue=Cue.WORD),
        ),
    ),
    "llama4_json",
)
_add(
    Format(
        "xlam",
        (
            _list(Envelope(), cue=Cue.LINE_START),
            _list(Envelope(), "```json", "```", Cue.LINE_START),
            _list(Envelope(), "```", "```", Cue.LINE_START),
            _list(Envelope(), "[TOOL_CALLS]"),
            _list(Envelope(), "<tool_call>", "</tool_call>"),
        ),
    )
)
_add(Format("phi4_mini_json", (_list(Envelope(), "functools", cue=Cue.WORD),)), "firefunction")
_add(Format("jamba", (_list(Envelope(), "<tool_calls>", "</tool_calls>"),)))
_add(
    Format(
        "hunyuan_a13b",
        (_list(Envelope(), "<tool_calls>", "</tool_calls>"),),
        reasoning=_THINK,
        answer=_pair("<answer>", "</answer>", optional=True),
    )
)
_add(
    Format(
        "minimax_m1",
        (CallSyntax(Envelope(), "<tool_calls>\n", separator="\n", close="\n</tool_calls>"),),
    ),
    "minimax",
)
_add(Format("nemotron_json", (_list(Envelope(), "<TOOLCALL>", "</TOOLCALL>"),)))
_add(
    Format(
        "apertus",
        (_list(Envelope('{"{name}": '), "<|tools_prefix|>", "<|tools_suffix|>"),),
        reasoning=_pair("<|inner_prefix|>", "<|inner_suffix|>"),
    )
)
_add(Format("internlm", (_each("<|action_start|><|plugin|>\n", "<|action_end|>"),)))

_GIGACHAT = tuple(
    replace(_each(opener), parallel=False)
    for opener in ("<|function_call|>", "<|message_sep|>\n\nfunction call<|role_sep|>\n")
)
_add(Format("gigachat3", _GIGACHAT), "gigachat3.1")
_add(Format("gigachat3.0", _GIGACHAT[::-1]))

_COHERE = _add(
    Format(
        "cohere_command3",
        (
            _list(
                Envelope('{"tool_call_id": "{index}", "tool_name": "{name}", "parameters": '),
                "<|START_ACTION|>",
                "<|END_ACTION|>",
            ),
        ),
        reasoning=_pair("<|START_THINKING|>", "<|END_THINKING|>"),
        answer=_pair("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
    )
)
_add(replace(_COHERE, name="cohere_command4", answer=_pair("<|START_TEXT|>", "<|END_TEXT|>")))
_add(
    Format(
        "command_r",
        (
            _list(
                Envelope('{"tool_name": "{name}", "parameters": '),
                "Action: ```json\n",
                "\n```",
                Cue.WORD,
            ),
        ),
    )
)

# The name, then JSON arguments.

_MISTRAL_CALLS = (
    CallSyntax(JsonArguments(), call_open="[TOOL_CALLS]{name}[ARGS]"),
    CallSyntax(JsonArguments(), call_open="[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]"),
    CallSyntax(JsonArguments(), call_open="[TOOL_CALLS]{name}"),
)
_MISTRAL_LIST = _list(Envelope(), "[TOOL_CALLS]")
_MISTRAL = _add(
    Format(
        "mistral",
        (*_MISTRAL_CALLS, _MISTRAL_LIST),
        reasoning=_pair("[THINK]", "[/THINK]"),
        id_style=IdStyle.NINE_ALPHANUMERICS,
    )
)
_add(replace(_MISTRAL, name="mistral_nemo", calls=(_MISTRAL_LIST, *_MISTRAL_CALLS), reasoning=None))

_DEEPSEEK = CallSyntax(
    JsonArguments(),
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
_add(Format("deepseek_v3", (_DEEPSEEK,), _THINK))
_add(Format("deepseek_v31", (_DEEPSEEK_31,), _THINK))

_KIMI = CallSyntax(
    JsonArguments(),
    open="<|tool_calls_section_begin|>",
    call_open="<|tool_call_begin|>functions.{name}:{index}<|tool_call_argument_begin|>",
    call_close="<|tool_call_end|>",
    close="<|tool_calls_section_end|>",
)
_add(
    Format(
        "kimi_k2",
        (_KIMI, replace(_KIMI, call_open=_KIMI.call_open.replace("functions.", ""))),
        _THINK,
        id_style=IdStyle.NAME_AND_INDEX,
    )
)
_add(
    Format(
        "functionary_v31",
        (CallSyntax(JsonArguments(), call_open="<function={name}>", call_close="</function>"),),
    )
)
_add(
    Format(
        "functionary_v32",
        (CallSyntax(JsonArguments(), call_open=">>>{name}\n", cue=Cue.WORD),),
        answer=Region((">>>all\n",)),
    )
)
_add(
    Format(
        "mirothinker",
        (
            CallSyntax(
                JsonArguments(),
                call_open="<use_mcp_tool>\n<server_name>{id}</server_name>\n"
                "<tool_name>{name}</tool_name>\n<arguments>\n",
                call_close="\n</arguments>\n</use_mcp_tool>",
                separator="\n",
            ),
        ),
    )
)

# Tagged keys and values.


def _function_tags(tag: str, frame: str) -> tuple[CallSyntax, ...]:
    syntax = CallSyntax(
        Tagged(f"<parameter={{key}}>{frame}", f"{frame}</parameter>\n"),
        open=f"<{tag}>\n",
        call_open="<function={name}>\n",
        call_close="</function>",
        separator=f"\n</{tag}>\n<{tag}>\n",
        close=f"\n</{tag}>",
    )
    # These models sometimes forget the outer opener.
    return syntax, replace(syntax, open="", cue=Cue.WORD)


def _key_value_tags(gap: str) -> tuple[CallSyntax, ...]:
    body = Tagged(f"<arg_key>{{key}}</arg_key>{gap}<arg_value>", f"</arg_value>{gap}")
    return (CallSyntax(body, "", f"<tool_call>{{name}}{gap}", "</tool_call>", gap),)


def _invoke_tags(section: str, prefix: str = "", *, typed: bool = False) -> CallSyntax:
    attribute = ' string="{type}"' if typed else ""
    return CallSyntax(
        Tagged(
            f'<{prefix}parameter name="{{key}}"{attribute}>',
            f"</{prefix}parameter>\n",
            tuple((kind, str(kind == "string").lower()) for kind in JSON_TYPES if typed),
        ),
        open=f"<{section}>\n",
        call_open=f'<{prefix}invoke name="{{name}}">\n',
        call_close=f"</{prefix}invoke>\n",
        close=f"</{section}>",
    )


_add(
    Format("qwen3_coder", _function_tags("tool_call", "\n"), _THINK),
    "qwen3_xml step3p5 qwen4 mimo granite_toolcall_parser",
)
_add(
    Format("seed_oss", _function_tags("seed:tool_call", ""), _pair("<seed:think>", "</seed:think>"))
)
_add(Format("glm45", _key_value_tags("\n"), _THINK), "ling3")
_add(Format("glm47", _key_value_tags(""), _THINK), "poolside_v1")
_add(Format("minimax_m2", (_invoke_tags("minimax:tool_call"),), _THINK))
for _name, _section, _prefix in (
    ("deepseek_v32", "function_calls", "｜DSML｜"),
    ("deepseek_v4", "tool_calls", "｜DSML｜"),
    ("deepseek_v41", "calls", "｜DSML｜ "),
):
    _add(Format(_name, (_invoke_tags(_prefix + _section, _prefix, typed=True),), _THINK))
_add(
    Format(
        "kimi_k3",
        (
            CallSyntax(
                Tagged(
                    '<|open|>argument key="{key}" type="{type}"<|sep|>',
                    "<|close|>argument<|sep|>",
                    tuple((kind, kind.replace("integer", "number")) for kind in JSON_TYPES),
                ),
                open="<|open|>tools<|sep|>",
                call_open='<|open|>call tool="{name}" index="{index}"<|sep|>',
                call_close="<|close|>call<|sep|>",
                close="<|close|>tools<|sep|>",
            ),
        ),
        reasoning=_pair("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
        answer=_pair("<|open|>response<|sep|>", "<|close|>response<|sep|>"),
    )
)
_add(
    Format(
        "minimax_m3",
        (
            CallSyntax(
                Tagged("]<]minimax[>[<{key}>", "]<]minimax[>[</{key}>", item_key="item"),
                open="]<]minimax[>[<tool_call>\n",
                call_open=']<]minimax[>[<invoke name="{name}">',
                call_close="]<]minimax[>[</invoke>\n",
                close="]<]minimax[>[</tool_call>",
            ),
        ),
        _pair("<mm:think>", "</mm:think>"),
    )
)

# Literal arguments.

_JSON_CONSTANTS = ("true", "false", "null")
_PYTHONIC = (
    _list(Literal(), cue=Cue.LINE_START),
    _list(Literal(), "<|python_start|>", "<|python_end|>", Cue.WORD),
)
_add(Format("pythonic", _PYTHONIC), "llama4_pythonic")
_add(Format("lfm2", (_list(Literal(), "<|tool_call_start|>", "<|tool_call_end|>"),)))
_add(
    Format(
        "olmo3",
        (
            CallSyntax(
                Literal(constants=_JSON_CONSTANTS),
                open="<function_calls>",
                call_open="{name}",
                separator="\n",
                close="</function_calls>",
            ),
        ),
        _THINK,
    )
)

_GEMMA = Literal("{", "}", ":", ",", '<|"|>', _JSON_CONSTANTS)
_add(
    Format(
        "gemma4",
        (CallSyntax(_GEMMA, call_open="<|tool_call>call:{name}", call_close="<tool_call|>"),),
        _pair("<|channel>thought\n", "<channel|>"),
    )
)
_add(
    Format(
        "functiongemma",
        (
            CallSyntax(
                replace(_GEMMA, quote="<escape>", quotes_any_value=True),
                call_open="<start_function_call>call:{name}",
                call_close="<end_function_call>",
            ),
        ),
    )
)

# Replies that are a series of messages.

_add(
    Format(
        "harmony",
        tuple(
            CallSyntax(JsonArguments(), call_open=header, parallel=False)
            for header in (
                "<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>",
                "<|channel|>{id} to=functions.{name} {any}<|message|>",
                "<|channel|>{id} to={name} {any}<|message|>",
                " to=functions.{name}<|channel|>{any}<|message|>",
                " to={name}<|channel|>{any}<|message|>",
            )
        ),
        reasoning=Region(("<|channel|>analysis<|message|>",)),
        answer=Region(
            (
                "<|channel|>final<|message|>",
                "<|channel|>commentary<|message|>",
                "<|channel|>final{any}<|message|>",
            )
        ),
        breaks=(
            "<|end|><|start|>assistant",
            "<|end|>",
            "<|start|>assistant",
            "<|call|>",
            "<|return|>",
        ),
    ),
    "openai openai_gptoss gpt_oss",
)

_ATEM = _invoke_tags("atem:function_calls", "atem:")
_add(
    Format(
        "muse_glimmer",
        (
            CallSyntax(
                _ATEM.body,
                call_open=" to={name}<|message|>" + _ATEM.open + _ATEM.call_open,
                call_close=_ATEM.call_close + _ATEM.close,
                separator="<|eom|><|start|>assistant",
            ),
            _ATEM,
        ),
        reasoning=Region((" to=self<|message|>",)),
        answer=Region((" to=user<|message|>", "<|message|>", " to={id}<|message|>")),
        breaks=("<|eom|><|start|>assistant", "<|eom|>", "<|start|>assistant"),
    )
)
_add(
    Format(
        "solar_open",
        (
            CallSyntax(
                JsonArguments(),
                open="<|tool_calls|>",
                call_open="<|tool_call:begin|>{id}<|tool_call:name|>{name}<|tool_call:args|>",
                call_close="<|tool_call:end|>",
            ),
        ),
        reasoning=Region(("<|think|>",)),
        answer=Region(("<|content|>",)),
        breaks=("<|end|><|begin|>assistant", "<|end|>", "<|begin|>assistant"),
    )
)
