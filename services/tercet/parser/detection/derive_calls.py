"""Derives a call syntax from the text that a template puts around sentinel calls."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tercet.parser.description import (
    JSON_TYPES,
    Body,
    CallSyntax,
    Cue,
    Envelope,
    JsonArguments,
    Literal,
    Tagged,
)
from tercet.parser.detection.markup import common_prefix, common_suffix
from tercet.parser.detection.probe import ARGUMENTS, CALL_IDS, NAME
from tercet.parser.families.parts import listed
from tercet.parser.reading.pattern import ATOM, is_tag

_DECODER = json.JSONDecoder()
_FIRST_KEY = next(iter(ARGUMENTS))
_SENTINELS = [str(part) for pair in ARGUMENTS.items() for part in pair]
_NUMBER = re.compile(r"(?<![\w.])[0-2](?![\w.])")
_BODY = "\0"
_EXAMPLE = re.compile(
    r"(?P<opener><[^<>/\s]+>)(?P<gap>\s*)(?P<bracket>\[?)\s*\{"
    r"""(?=[^{}]{0,80}['"]name['"]:)(?=[^{}]{0,80}['"]arguments['"]:)"""
)


def derive_syntax(one_call: str, two_calls: str, constants: str) -> CallSyntax | None:
    """Cut the bodies out of two renders, and divide what is left among the markers.

    Args:
        one_call: A reply with the sentinel call.
        two_calls: A reply with it twice; the template may have refused this or shown only one.
        constants: A reply with a boolean, to show how that is spelled.
    """
    parallel = two_calls.count("zqfirst") == 2
    found = _cut_bodies(two_calls if parallel else one_call)
    if found is None:
        return None
    body, markup = found
    if isinstance(body, Literal) and "false" in constants:
        body = replace(body, constants=("true", "false", "null"))
    head, *between, tail = _with_holes(markup).split(_BODY)
    if between:
        syntax = _divide(body, head, between[0], tail)
    else:
        syntax = CallSyntax(body, call_open=head, call_close=tail, parallel=False)
    return _with_cue(_as_list(syntax))


def without_arguments(syntax: CallSyntax, empty_call: str) -> CallSyntax:
    """The spelling of a call with no arguments, where that leaves out markup too."""
    call = _with_holes(empty_call).removeprefix(syntax.open).removesuffix(syntax.close)
    opener = common_prefix(call, syntax.call_open)
    return replace(syntax, call_open=opener, call_close=call.removeprefix(opener))


def instructed_syntax(source: str) -> CallSyntax | None:
    """The syntax of the example call in a template's instructions to the model."""
    found = _EXAMPLE.search(source.replace("\\n", "\n").replace('\\"', '"'))
    if found is None:
        return None
    opener = found["opener"]
    closer = opener.replace("<", "</").replace("</|", "<|/")
    closer = found["gap"] + closer if closer in source else ""
    if found["bracket"]:
        return listed(Envelope(), opener + found["gap"], closer)
    return CallSyntax(
        Envelope(), call_open=opener + found["gap"], call_close=closer, separator="\n"
    )


def _cut_bodies(text: str) -> tuple[Body, str] | None:
    """The kind of body, and the text with a placeholder for each call's body."""
    body: Body | None = None
    markup = ""
    while "zqfirst" in text:
        found = _json_body(text) or _keyed_body(text)
        if found is None:
            return None
        kind, start, end = found
        body, markup, text = body or kind, markup + text[:start] + _BODY, text[end:]
    return (body, markup + text) if body else None


def _json_body(text: str) -> tuple[Body, int, int] | None:
    """The outermost JSON object that holds the first call's arguments and no other call's."""
    for start, end, value in _objects_before(text, text.index("zqfirst")):
        if value == ARGUMENTS:
            return JsonArguments(), start, end
        if text.count("zqfirst", start, end) == 1 and NAME in text[start:end]:
            head, found, tail = json.dumps(_layout(value), ensure_ascii=False).partition(
                '"\\u0000"'
            )
            return (Envelope(_with_holes(head), _with_holes(tail)), start, end) if found else None
    return None


def _objects_before(text: str, limit: int) -> Iterator[tuple[int, int, Any]]:
    for brace in re.finditer(r"\{", text[:limit]):
        try:
            value, end = _DECODER.raw_decode(text, brace.start())
        except (ValueError, RecursionError):
            continue
        if end > limit:
            yield brace.start(), end, value


def _layout(value: Any) -> Any:
    """An envelope as the grammar should write it: no id, and the arguments after the name."""
    if value in (ARGUMENTS, json.dumps(ARGUMENTS)):
        return _BODY
    if isinstance(value, list):
        return [_layout(item) for item in value]
    if not isinstance(value, dict):
        return value
    members = [(key, _layout(member)) for key, member in value.items() if member not in CALL_IDS]
    return dict(sorted(members, key=lambda member: member[1] == _BODY))


def _keyed_body(text: str) -> tuple[Body, int, int] | None:
    """A tagged or literal body, from the text between the sentinel keys and values."""
    found = re.search(f"{NAME}((?:(?!{NAME}).)*?)" + "(.*?)".join(_SENTINELS), text, re.DOTALL)
    if found is None:
        return None
    before, string_assign, after_string, _, _, assign, after_number, _ = found.groups()
    after = text[found.end() :]
    mark = string_assign.removeprefix(assign)
    quotes_any_value = not mark and _quotes_every_value(assign, after_number)
    if quotes_any_value:
        mark = ATOM.findall(assign)[-1]
        assign, after_number = assign.removesuffix(mark), after_number.removeprefix(mark)
    if (
        assign.strip()
        and mark
        and (string_assign, after_string) == (assign + mark, mark + after_number)
    ):
        closing = after.removeprefix(mark if quotes_any_value else "")
        opener, closer = ATOM.findall(before.strip())[-1:], ATOM.findall(closing.strip())[:1]
        if not opener or not closer:
            return None
        quote = "" if mark in ("'", '"') else mark
        literal = Literal(
            opener[0], closer[0], assign, after_number, quote, quotes_any_value=quotes_any_value
        )
        start = found.start(1) + before.rindex(opener[0])
        return literal, start, len(text) - len(closing.partition(closer[0])[2])

    key_prefix = common_suffix(before, after_string).lstrip()
    close = after_string.removesuffix(key_prefix).replace(_FIRST_KEY, "{key}")
    last_close = close.replace("{key}", _SENTINELS[-2])
    if not close or not after.startswith(last_close.rstrip()):
        return None
    key_suffix, type_words = _typed(string_assign, assign)
    end = found.end() + len(last_close if after.startswith(last_close) else last_close.rstrip())
    tagged = Tagged(f"{key_prefix}{{key}}{key_suffix}", close, type_words)
    return tagged, found.end(1) - len(key_prefix), end


def _quotes_every_value(assign: str, after_value: str) -> bool:
    """Whether one delimiter stands on both sides of a number, with a separator after it."""
    before, after = ATOM.findall(assign), ATOM.findall(after_value)
    return len(before) > 1 and len(after) > 1 and before[-1] == after[0] and is_tag(after[0])


def _typed(for_string: str, for_number: str) -> tuple[str, tuple[tuple[str, str], ...]]:
    """What follows a key, with a hole where it tells a string from a number."""
    if for_string == for_number:
        return for_string, ()
    before, after = common_prefix(for_string, for_number), common_suffix(for_string, for_number)
    string_word, number_word = (
        text[len(before) : len(text) - len(after)] for text in (for_string, for_number)
    )
    words = dict.fromkeys(JSON_TYPES, number_word)
    if number_word in JSON_TYPES:
        words |= {kind: kind for kind in JSON_TYPES if kind != "integer"}
    return f"{before}{{type}}{after}", tuple((words | {"string": string_word}).items())


def _with_holes(markup: str) -> str:
    markup = re.sub("|".join(CALL_IDS), "{id}", markup).replace(NAME, "{name}")
    return _NUMBER.sub("{index}", markup)


def _divide(body: Body, head: str, between: str, tail: str) -> CallSyntax:
    """`between` is one call's closer, a separator and the next call's opener."""
    before_name = head.partition("{name}")[0]
    after_name = head.removeprefix(before_name)
    call_open = common_suffix(before_name, between.removesuffix(after_name)).lstrip() + after_name
    between = between.removesuffix(call_open)
    call_close = common_prefix(between, tail).rstrip()
    return CallSyntax(
        body,
        open=head.removesuffix(call_open),
        call_open=call_open,
        call_close=call_close,
        separator=between.removeprefix(call_close),
        close=tail.removeprefix(call_close),
    )


def _as_list(syntax: CallSyntax) -> CallSyntax:
    """Recognise square brackets around the calls."""
    opener, closer = syntax.open.rstrip(), syntax.close.lstrip()
    if opener.endswith("[") and closer.startswith("]") and syntax.separator.strip() == ",":
        return replace(syntax, open=opener[:-1], close=closer[1:], listed=True)
    return syntax


def _with_cue(syntax: CallSyntax) -> CallSyntax:
    """Judge whether the opener could also be the start of ordinary text."""
    opener = (syntax.open.strip() or syntax.call_open).strip().partition("{name}")[0]
    if not opener or opener.startswith(("{", "```")):
        return replace(syntax, cue=Cue.LINE_START)
    is_prose = re.fullmatch(r"\w.*|[^\w<\[]{1,3}", opener, re.DOTALL | re.ASCII)
    return replace(syntax, cue=Cue.WORD) if is_prose and opener.isascii() else syntax
