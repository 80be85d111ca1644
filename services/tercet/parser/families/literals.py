"""Formats that write arguments as a programming language would."""

from dataclasses import replace

from tercet.parser.description import CallSyntax, Cue, Format, Literal
from tercet.parser.families.parts import THINK_TAGS, listed, pair

_JSON_CONSTANTS = ("true", "false", "null")
_OLMO = CallSyntax(
    Literal(constants=_JSON_CONSTANTS),
    open="<function_calls>",
    call_open="{name}",
    separator="\n",
    close="</function_calls>",
)
_GEMMA = Literal("{", "}", ":", ",", '<|"|>', _JSON_CONSTANTS)
_FUNCTION_GEMMA = CallSyntax(
    replace(_GEMMA, quote="<escape>", quotes_any_value=True),
    call_open="<start_function_call>call:{name}",
    call_close="<end_function_call>",
)

FORMATS = (
    Format(
        "pythonic",
        (
            listed(Literal(), cue=Cue.LINE_START),
            listed(Literal(), "<|python_start|>", "<|python_end|>", Cue.WORD),
        ),
    ),
    Format("lfm2", (listed(Literal(), "<|tool_call_start|>", "<|tool_call_end|>"),)),
    Format("olmo3", (_OLMO,), THINK_TAGS),
    Format(
        "gemma4",
        (CallSyntax(_GEMMA, call_open="<|tool_call>call:{name}", call_close="<tool_call|>"),),
        pair("<|channel>thought\n", "<channel|>"),
    ),
    Format("functiongemma", (_FUNCTION_GEMMA,)),
)
