"""Asks a chat template how it writes an assistant's turn, by rendering turns of sentinel text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from tercet.errors import TercetError
from tercet.model.template import ChatTemplate
from tercet.parser.description import IdStyle
from tercet.parser.detection.markup import (
    common_suffix,
    from_last_tag,
    squeeze,
    tags,
    without_prefix,
)
from tercet.parser.events import Schema

Call = tuple[str, dict[str, Any]]

NAME = "zqtool"
FIRST_VALUE = "zqfirst"
ARGUMENTS = {"zqa": FIRST_VALUE, "zqb": "zqsecond", "zqc": 73915, "zqd": 84026}
CALL: Call = (NAME, ARGUMENTS)
CALL_IDS = ("zqid00000", "zqid00001", "zqid00002")
ANSWER = "zqanswer"
THOUGHT = "zqthought"

FRESH_CALLS: tuple[Call, ...] = (
    ("plan_trip", {"code": "007", "legs": [1, "two"], "seat": {"aisle": True}, "share": 0.5}),
    ("send_note", {"text": 'a "b", (c): {d}\n  <é>', "urgent": False}),
    ("get_time", {}),
)
"""Calls that no description was derived from, with each kind of value."""

_QUESTION = "zqquestion"
_THINKING_SWITCHES = {"enable_thinking": True, "thinking": True}
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def _schema(value: Any) -> Schema:
    """Some templates read a description, items and so on without checking that they are there."""
    schema: Schema = {"type": _TYPE_NAMES.get(type(value), "array"), "description": "A value."}
    if isinstance(value, list):
        schema["items"] = {"type": "string"}
    elif isinstance(value, dict):
        properties = {key: _schema(member) for key, member in value.items()}
        schema |= {"type": "object", "properties": properties, "required": list(value)}
        schema["additionalProperties"] = {"type": "string"}
    return schema


SCHEMAS = {name: _schema(arguments) for name, arguments in (CALL, *FRESH_CALLS)}
_TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": schema}}
    for name, schema in SCHEMAS.items()
]


@dataclass(frozen=True)
class _Style:
    """One of the shapes in which templates expect a turn with calls."""

    ids_hold_name: bool
    arguments_as_text: bool
    content: str | None


class Probe:
    """Renders sentinel turns. Where the template refuses one, the result is empty."""

    def __init__(self, template: ChatTemplate) -> None:
        self.template = template

    @cached_property
    def prompt(self) -> str:
        """What follows the user's words when the model is to speak."""
        return self._render(None)

    @cached_property
    def switched_prompts(self) -> tuple[str, str]:
        """The same, with reasoning switched on and then off."""
        switched_off = dict.fromkeys(_THINKING_SWITCHES, False)
        return self._render(None, _THINKING_SWITCHES), self._render(None, switched_off)

    @cached_property
    def shows_tools(self) -> bool:
        """Whether the prompt tells the model of the offered tools."""
        return NAME in self._render_whole(None, None, add_generation_prompt=True)

    @cached_property
    def history(self) -> str:
        """What follows the user's words when they are the last of the conversation."""
        return self._render(None, add_generation_prompt=False)

    @cached_property
    def around_answer(self) -> tuple[str, str]:
        """What stands between the user's words and a plain answer, and what follows it."""
        before, _, after = self._render({"content": ANSWER}).partition(ANSWER)
        return before, after

    @cached_property
    def call_turn(self) -> str:
        """A whole turn with one call."""
        return self._render(self._message([CALL], self._style)) if self._style else ""

    @cached_property
    def reasoning_turn(self) -> str:
        """A turn that shows THOUGHT as reasoning, before an answer or else before a call."""
        fields = dict.fromkeys(("reasoning_content", "reasoning", "tool_plan"), THOUGHT)
        blocks = [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": ANSWER}]
        messages: list[dict[str, Any]] = [{"content": ANSWER, **fields}, {"content": blocks}]
        parts = [{"type": "thoughts", "text": THOUGHT}, {"type": "response", "text": ANSWER}]
        messages.append({"content": {"blocks": parts}})
        if self._style:
            messages.append(self._message([CALL], self._style) | fields)
        for message, options in product(messages, ({}, _THINKING_SWITCHES)):
            turn = self._render(message, options)
            # A template that knows no content blocks prints them as data.
            if THOUGHT in turn and f"{THOUGHT}'" not in turn and f'{THOUGHT}"' not in turn:
                return turn
        return ""

    @cached_property
    def id_style(self) -> IdStyle:
        if self._style is None:
            return IdStyle.FREE
        if self._style.ids_hold_name:
            return IdStyle.NAME_AND_INDEX
        message = self._message([CALL], self._style)
        message["tool_calls"][0]["id"] = long_id = "call_" + "7" * 24
        turn = self._render(message)
        is_shortened = long_id not in turn and long_id[-9:] in turn
        return IdStyle.NINE_ALPHANUMERICS if not turn or is_shortened else IdStyle.FREE

    def calls(self, calls: Sequence[Call]) -> str:
        """The assistant's part of a turn with these calls, without its header and its end."""
        if self._style is None:
            return ""
        before, after = self.around_answer
        turn = self._render(self._message(calls, self._style)).rstrip()
        is_header = squeeze(turn).startswith(squeeze(before))
        turn = min(
            without_prefix(turn, self.prompt),
            without_prefix(turn, before if is_header else ""),
            key=len,
        )
        end = common_suffix(turn, after.rstrip())
        turn = turn.removesuffix(end)
        for tag in tags(after)[:1]:
            if turn.rfind(tag) > turn.rfind(calls[-1][0]):
                return turn[: turn.rfind(tag)].strip()
        return turn.removesuffix("" if end else self._other_stop_token).strip()

    @cached_property
    def _other_stop_token(self) -> str:
        """A template may end a turn of calls with a token of its own, in place of the usual one."""
        last = from_last_tag(self.call_turn).strip()
        if self._style is None or not tags(self.around_answer[1]) or tags(last) != [last]:
            return ""
        twice = self._render(self._message([CALL, CALL], self._style))
        return last if twice.count(last) <= 1 and "/" not in last else ""

    @cached_property
    def _style(self) -> _Style | None:
        """The first shape that the template renders, preferring one that it does not garble."""
        usable: _Style | None = None
        for style in (_Style(*each) for each in product((False, True), (False, True), ("", None))):
            turn = without_prefix(self._render(self._message([CALL], style)), self.prompt)
            if NAME in turn and FIRST_VALUE in turn:
                if str(ARGUMENTS) not in turn:
                    return style
                usable = usable or style
        return usable

    def _message(self, calls: Sequence[Call], style: _Style) -> dict[str, Any]:
        tool_calls = [
            {
                "id": f"functions.{name}:{index}" if style.ids_hold_name else CALL_IDS[index],
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": json.dumps(arguments) if style.arguments_as_text else arguments,
                },
            }
            for index, (name, arguments) in enumerate(calls)
        ]
        return {"content": style.content, "tool_calls": tool_calls}

    def _render(
        self,
        reply: dict[str, Any] | None,
        options: dict[str, Any] | None = None,
        *,
        add_generation_prompt: bool = True,
    ) -> str:
        """What follows the user's words."""
        text = self._render_whole(reply, options, add_generation_prompt=add_generation_prompt)
        return text.partition(_QUESTION)[2]

    def _render_whole(
        self,
        reply: dict[str, Any] | None,
        options: dict[str, Any] | None,
        *,
        add_generation_prompt: bool,
    ) -> str:
        messages = [{"role": "user", "content": _QUESTION}]
        messages += [{"role": "assistant", **reply}] if reply else []
        tokens = {"bos_token": "<s>", "eos_token": "</s>"} | self.template.named_tokens
        try:
            return self.template.render(
                messages,
                _TOOLS,
                add_generation_prompt=add_generation_prompt and not reply,
                options={**tokens, "functions": "[]", "datetime": "", **(options or {})},
            )
        except TercetError:
            return ""
