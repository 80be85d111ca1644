"""Finds the sentinel calls' arguments in a render, and tells which kind of body holds them."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tercet.parser.description import (
    JSON_TYPES,
    Body,
    Envelope,
    JsonArguments,
    Literal,
    Tagged,
)
from tercet.parser.detection.markup import common_prefix, common_suffix, tags
from tercet.parser.detection.probe import ARGUMENTS, CALL_IDS, FIRST_VALUE, NAME
from tercet.parser.markers import ATOM, is_tag

_DECODER = json.JSONDecoder()
_FIRST_KEY, *_, _LAST_KEY = ARGUMENTS
_SENTINELS = [str(part) for pair in ARGUMENTS.items() for part in pair]
_NUMBER = re.compile(r"(?<![\w.])[0-2](?![\w.])")

BODY = "\0"
"""Stands where a body was cut out."""


class _Cut(NamedTuple):
    """A call's body, and where it lies in a render."""

    body: Body
    start: int
    end: int


class _Gaps(NamedTuple):
    """What a template writes around the sentinel keys and values."""

    before_key: str
    before_string: str
    after_string: str
    before_number: str
    after_number: str
    after_last: str


def cut_bodies(text: str) -> tuple[Body, str] | None:
    """The kind of body, and the text with a placeholder for each call's body."""
    body: Body | None = None
    markup = ""
    while FIRST_VALUE in text:
        found = _json_body(text) or _keyed_body(text)
        if found is None:
            return None
        kind, start, end = found
        body, markup, text = body or kind, markup + text[:start] + BODY, text[end:]
    return (body, markup + text) if body else None


def _json_body(text: str) -> _Cut | None:
    """The outermost JSON object that holds the first call's arguments and no other call's."""
    for start, end, value in _objects_before(text, text.index(FIRST_VALUE)):
        if value == ARGUMENTS:
            return _Cut(JsonArguments(), start, end)
        if text.count(FIRST_VALUE, start, end) == 1 and NAME in text[start:end]:
            layout = json.dumps(_layout(value), ensure_ascii=False)
            head, found, tail = layout.partition(json.dumps(BODY))
            envelope = Envelope(with_holes(head), with_holes(tail))
            return _Cut(envelope, start, end) if found else None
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
        return BODY
    if isinstance(value, list):
        return [_layout(item) for item in value]
    if not isinstance(value, dict):
        return value
    members = [(key, _layout(member)) for key, member in value.items() if member not in CALL_IDS]
    return dict(sorted(members, key=lambda member: member[1] == BODY))


def _keyed_body(text: str) -> _Cut | None:
    """A tagged or literal body, from the text between the sentinel keys and values."""
    found = re.search(f"{NAME}((?:(?!{NAME}).)*?)" + "(.*?)".join(_SENTINELS), text, re.DOTALL)
    if found is None:
        return None
    before_key, before_string, after_string, _, _, before_number, after_number, _ = found.groups()
    after_last = text[found.end() :]
    gaps = _Gaps(before_key, before_string, after_string, before_number, after_number, after_last)
    if mark := _string_mark(gaps):
        return _literal_body(gaps, mark, found)
    return _tagged_body(gaps, found)


def _string_mark(gaps: _Gaps) -> str:
    """The delimiter on both sides of a string, if arguments are written as literals."""
    if _quotes_every_value(gaps):
        return tags(gaps.before_number)[-1]
    mark = gaps.before_string.removeprefix(gaps.before_number)
    is_delimited = (
        gaps.before_string == gaps.before_number + mark
        and gaps.after_string == mark + gaps.after_number
    )
    return mark if is_delimited and gaps.before_number.strip() else ""


def _literal_body(gaps: _Gaps, mark: str, found: re.Match[str]) -> _Cut | None:
    quotes_any_value = _quotes_every_value(gaps)
    number_mark = mark if quotes_any_value else ""
    closing = gaps.after_last.removeprefix(number_mark)
    if not gaps.before_key.strip() or not closing.strip():
        return None
    literal = Literal(
        open=ATOM.findall(gaps.before_key.strip())[-1],
        close=ATOM.findall(closing.strip())[0],
        assign=gaps.before_number.removesuffix(number_mark),
        separator=gaps.after_number.removeprefix(number_mark),
        quote="" if mark in ("'", '"') else mark,
        quotes_any_value=quotes_any_value,
    )
    start = found.start(1) + gaps.before_key.rindex(literal.open)
    return _Cut(literal, start, len(found.string) - len(closing.partition(literal.close)[2]))


def _tagged_body(gaps: _Gaps, found: re.Match[str]) -> _Cut | None:
    key_prefix = common_suffix(gaps.before_key, gaps.after_string).lstrip()
    close = gaps.after_string.removesuffix(key_prefix).replace(_FIRST_KEY, "{key}")
    last_close = close.replace("{key}", _LAST_KEY)
    if not gaps.after_last.startswith(last_close):
        last_close = last_close.rstrip()
    if not close or not gaps.after_last.startswith(last_close):
        return None
    key_suffix, type_words = _typed(gaps.before_string, gaps.before_number)
    tagged = Tagged(f"{key_prefix}{{key}}{key_suffix}", close, type_words)
    return _Cut(tagged, found.end(1) - len(key_prefix), found.end() + len(last_close))


def _quotes_every_value(gaps: _Gaps) -> bool:
    """Whether one tag stands on both sides of a number and a string, with a separator after it."""
    if (gaps.before_string, gaps.after_string) != (gaps.before_number, gaps.after_number):
        return False
    before, after = ATOM.findall(gaps.before_number), ATOM.findall(gaps.after_number)
    is_assigned = bool("".join(before[:-1]).strip())
    return is_assigned and len(after) > 1 and before[-1] == after[0] and is_tag(after[0])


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


def with_holes(markup: str) -> str:
    """Rendered markup as a pattern."""
    markup = re.sub("|".join(CALL_IDS), "{id}", markup).replace(NAME, "{name}")
    return _NUMBER.sub("{index}", markup)
