"""Formats whose reply is a series of messages, each with a header that says what it is."""

from dataclasses import replace

from tercet.parser.description import CallSyntax, Envelope, Format, JsonArguments, Region
from tercet.parser.families.parts import invoke_tags


def _breaks(end: str, start: str, *others: str) -> tuple[str, ...]:
    return end + start, end, start, *others


_HARMONY = Format(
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
            "<|channel|>final<|constrain|>{any}<|message|>",
        )
    ),
    breaks=_breaks("<|end|>", "<|start|>assistant", "<|call|>", "<|return|>"),
)

_ATEM = invoke_tags("atem:function_calls", "atem:")
_MUSE = Format(
    "muse_glimmer",
    (
        CallSyntax(
            _ATEM.body,
            call_open=" to={name}<|message|>" + _ATEM.open + _ATEM.call_open,
            call_close=_ATEM.call_close + _ATEM.close,
            separator="<|eom|><|start|>assistant",
        ),
        replace(_ATEM, open=" to={id}<|message|>" + _ATEM.open),
        _ATEM,
    ),
    reasoning=Region((" to=self<|message|>",)),
    answer=Region((" to=user<|message|>", " to=commentary<|message|>", "<|message|>")),
    breaks=_breaks("<|eom|>", "<|start|>assistant"),
)

_SOLAR = Format(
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
    breaks=_breaks("<|end|>", "<|begin|>assistant"),
)

_INKLING = Format(
    "inkling",
    (
        CallSyntax(
            Envelope('{"name": "{name}", "args": '),
            call_open="<|content_invoke_tool_json|>",
            separator="<|end_message|><|message_model|>",
        ),
    ),
    reasoning=Region(("<|content_thinking|>",)),
    answer=Region(("<|content_text|>",)),
    breaks=_breaks("<|end_message|>", "<|message_model|>"),
)

FORMATS = (_HARMONY, _MUSE, _SOLAR, _INKLING)
