"""Parses outputs that come as JSON records, for `tercet parse`."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from tercet.errors import InvalidInputError
from tercet.model.template import ChatTemplate
from tercet.parser.events import Context, Event, Reply, Schema, fold
from tercet.parser.resolve import Resolver, read_template
from tercet.parser.tools import tool_schemas

_TEXT_FIELDS = ("output", "prompt", "template", "format", "finish")
_FINISHES = ("stop", "length", "tool_calls")
# JSON has newlines only between values, and the other line breaks only inside strings.
_ON_ONE_LINE = {"\n": " ", "\r": " "} | {c: json.dumps(c)[1:-1] for c in "\x85\u2028\u2029"}
_LINE_BREAK = re.compile(f"[{''.join(_ON_ONE_LINE)}]")
_dump = partial(json.dumps, ensure_ascii=False)


@dataclass(frozen=True)
class Record:
    """One output, and what is known of the request behind it."""

    output: str
    tools: dict[str, Schema]
    prompt: str = ""
    template: str = ""
    format: str = ""
    finish: str = "stop"

    @classmethod
    def of(cls, given: Any, defaults: Mapping[str, Any]) -> "Record":
        """Check a JSON object. A null field is a missing one, and other fields are ignored."""
        if not isinstance(given, dict) or given.get("output") is None:
            raise InvalidInputError('It must be a JSON object with "output".')
        fields = {k: v for each in (defaults, given) for k, v in each.items() if v is not None}
        texts = {name: fields[name] for name in _TEXT_FIELDS if name in fields}
        for name, text in texts.items():
            if not isinstance(text, str):
                raise InvalidInputError(f'"{name}" must be a string.')
        texts["finish"] = finish = texts.get("finish", "stop").lower()
        if finish not in _FINISHES:
            raise InvalidInputError(f'"finish" must be "stop" or "length", not {finish[:40]!r}.')
        return cls(tools=_schemas(fields.get("tools", [])), **texts)


class RecordParser:
    """Parses records, examining each template once.

    Args:
        template: For records that name none.
        tokens: The markers in the vocabulary of that template's model.
        chunk_size: How many characters to feed at a time; all if None.
    """

    def __init__(
        self,
        template: ChatTemplate | None,
        tokens: Collection[str],
        reasoning_format: str | None,
        chunk_size: int | None,
    ) -> None:
        self._chunk_size = chunk_size
        self._default = Resolver(template, tokens, reasoning_format=reasoning_format)
        self._resolver_for = lru_cache(maxsize=512)(
            lambda path: Resolver(read_template(Path(path)), reasoning_format=reasoning_format)
        )

    def parse(self, record: Record) -> str:
        """The record's message, as one line of JSON."""
        resolver = self._resolver_for(record.template) if record.template else self._default
        parser = resolver.resolve(record.format).new_parser(Context(record.tools, record.prompt))
        size = self._chunk_size or len(record.output) or 1
        events: list[Event] = []
        for start in range(0, len(record.output), size):
            events += parser.feed(record.output[start : start + size])
        events += parser.finish(cut_off=record.finish == "length")
        return _as_json(fold(events))


def _schemas(tools: Any) -> dict[str, Schema]:
    """Takes a tool with or without OpenAI's {"type": "function", "function": ...} around it."""
    functions: list[Any] = [
        tool.get("function", tool) if isinstance(tool, dict) else None
        for tool in (tools if isinstance(tools, list) else [None])
    ]
    if not all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in functions):
        raise InvalidInputError('"tools" must be an array of functions, each with a name.')
    return tool_schemas(
        [each["name"] for each in functions],
        (each.get("parameters") or each.get("input_schema") or {} for each in functions),
    )


def _as_json(reply: Reply) -> str:
    """Arguments are spliced in as they are, so that numbers keep their digits."""
    calls = ", ".join(
        f'{{"name": {_dump(call.name)}, "arguments": {call.arguments_json}}}'
        for call in reply.tool_calls
    )
    invalid = [{"raw_text": call.raw_text, "reason": call.reason} for call in reply.invalid_calls]
    message = (
        f'{{"reasoning": {_dump(reply.reasoning)}, "content": {_dump(reply.content)}, '
        f'"tool_calls": [{calls}], "invalid_calls": {_dump(invalid)}}}'
    )
    return _LINE_BREAK.sub(lambda found: _ON_ONE_LINE[found[0]], message)
