"""Turns a conversation into the data that one template can read, with callers' text guarded."""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, takewhile
from typing import Any

from tercet.errors import InvalidInputError
from tercet.json_text import load_json
from tercet.model.template import RESERVED_VARIABLES, ChatTemplate
from tercet.tokenizer.conversation import SYSTEM_ROLES, Message, Tool, ToolCall
from tercet.tokenizer.demands import Demands, text_parts
from tercet.tokenizer.guard import MarkerGuard

Data = dict[str, Any]
Placed = tuple[int, Message]

# An agent sends the same tools and calls again with every turn. Templates cannot change them.
_REMEMBERED_OBJECTS = 1024
_LONGEST_REMEMBERED = 8192
_BROKEN_ARGUMENTS_KEY = "invalid_json"
_NO_PARAMETERS = '{"type": "object", "properties": {}}'
_INLINE_REASONING = re.compile(r"(\s*<think>|)(.*?)</think>(.*)", re.DOTALL)


class HistoryAdapter:
    """Meets one template's demands."""

    def __init__(self, template: ChatTemplate, demands: Demands, guard: MarkerGuard) -> None:
        self._demands = demands
        self._guard = guard
        self._reserved = RESERVED_VARIABLES | template.named_tokens.keys()
        self._splits_reasoning = "</think>" in template.first_arguments("split")
        self._remembered = lru_cache(_REMEMBERED_OBJECTS)(self._parse)

    def arrange(self, messages: Sequence[Message]) -> list[Placed]:
        """Each message with its place in the request, moved and joined so that no rule is lost."""
        numbered = list(enumerate(messages))
        if self._demands.rules_first:
            numbered = _with_rules_first(numbered)
        if self._demands.one_system_message and (rules := _opening_rules(numbered)):
            numbered[: len(rules)] = [_joined(rules)]
        if self._demands.rules_need_user_last and numbered[-1][1].role == "tool":
            return _with_rules_in_first_turn(numbered)
        return numbered

    def messages(self, messages: Sequence[Message]) -> list[Data]:
        """One dict for each message, but for those that the template needs as one."""
        adapted = []
        called: dict[str, str] = {}  # The tool's name for each call's id.
        guard, demands = self._guard, self._demands
        for index, message in self.arrange(messages):
            role = message.role
            if role == "developer" and not demands.developer_role:
                role = "system"
            entry: Data = {"role": role, "content": guard.text(message.content)}
            if message.name:
                entry["name"] = guard.name(message.name)
            if role == "assistant":
                self._fill_reply(entry, message, index)
                if demands.result_names:
                    called.update({call.id: call.name for call in message.tool_calls})
            elif message.tool_calls or message.reasoning:
                raise InvalidInputError(
                    f"messages[{index}] has calls or reasoning, but is not the assistant's.",
                    field=f"messages[{index}]",
                )
            elif role == "tool":
                if call_id := self._call_id(message.tool_call_id):
                    entry["tool_call_id"] = call_id
                if message.tool_call_id in called:
                    entry.setdefault("name", guard.name(called[message.tool_call_id]))
            if demands.text_parts and entry["content"] is not None:
                entry["content"] = text_parts(entry["content"])
            adapted.append(entry)
        return adapted

    def tools(self, tools: Sequence[Tool]) -> list[Data] | None:
        """One dict for each tool. Most templates test for None, and not for an empty list."""
        adapted = []
        for index, tool in enumerate(tools):
            function: Data = {"name": self._guard.name(tool.name)}
            if tool.description is not None or self._demands.descriptions:
                function["description"] = self._guard.text(tool.description or "")
            schema = tool.parameters_json or _NO_PARAMETERS
            function["parameters"] = self._object(schema, f"tools[{index}].parameters_json")[0]
            adapted.append({"type": "function", "function": function})
        return adapted if adapted or self._demands.tool_list else None

    def options(self, options_json: str) -> Data:
        """The template's variables."""
        field = "template_options_json"
        options = self._object(options_json or "{}", field)[0]
        if taken := options.keys() & self._reserved:
            raise InvalidInputError(
                f"{min(taken)} cannot be set as a template option.", field=field
            )
        return options

    def _fill_reply(self, entry: Data, message: Message, index: int) -> None:
        guard = self._guard
        if message.reasoning:
            entry["reasoning"] = guard.text(message.reasoning)
        elif self._splits_reasoning and "</think>" in message.content:
            # Such a template takes reasoning out of the content, so it must find these markers.
            opener, reasoning, answer = _INLINE_REASONING.findall(message.content)[0]
            entry["content"] = f"{opener}{guard.text(reasoning)}</think>{guard.text(answer)}"
        if not message.tool_calls:
            return
        entry["tool_calls"] = [
            self._call(call, f"messages[{index}].tool_calls[{position}]")
            for position, call in enumerate(message.tool_calls)
        ]
        if self._demands.reasoning_or_content and message.reasoning and message.content:
            entry["reasoning"] += f"\n\n{entry['content']}"
            entry["content"] = ""
        if self._demands.null_content and not entry["content"]:
            entry["content"] = None

    def _call(self, call: ToolCall, field: str) -> Data:
        arguments = self._arguments(call.arguments_json or "{}", f"{field}.arguments_json")
        function = {"name": self._guard.name(call.name), "arguments": arguments}
        identity = {"id": call_id} if (call_id := self._call_id(call.id)) else {}
        return {**identity, "type": "function", "function": function}

    def _call_id(self, given: str) -> str:
        too_short = self._demands.long_ids and len(given) < 9
        if too_short or (self._demands.short_ids and not (len(given) == 9 and given.isalnum())):
            return hashlib.sha256(given.encode()).hexdigest()[:9]
        return self._guard.text(given)

    def _arguments(self, arguments_json: str, field: str) -> Data | str:
        try:
            data, text = self._object(arguments_json, field)
        except InvalidInputError as error:
            if error.reason == "LIMIT_EXCEEDED":
                raise
            # A client that streamed a cut-off call sends it back. It is shown as it was written.
            text = self._guard.text(arguments_json)
            data = {_BROKEN_ARGUMENTS_KEY: text}
            if not self._demands.shows_broken_arguments:
                text = json.dumps(data, ensure_ascii=False)
        return data if self._demands.arguments == "object" else text

    def _object(self, text: str, field: str) -> tuple[Data, str]:
        return (self._remembered if len(text) <= _LONGEST_REMEMBERED else self._parse)(text, field)

    def _parse(self, text: str, field: str) -> tuple[Data, str]:
        """A guarded JSON object, as data and as text."""
        value = load_json(text, field=field)
        if not isinstance(value, dict):
            raise InvalidInputError(f"{field} must be a JSON object.", field=field)
        guarded = self._guard.data(value)
        # A template may parse the text, so guarding it alone would miss a marker spelled `\u003c`.
        spelled = text if guarded == value else json.dumps(guarded, ensure_ascii=False)
        return guarded, self._guard.text(spelled)


def _opening_rules(numbered: list[Placed]) -> list[Placed]:
    return list(takewhile(lambda pair: pair[1].role in SYSTEM_ROLES, numbered))


def _with_rules_first(numbered: list[Placed]) -> list[Placed]:
    """A user's turns that only rules kept apart become one, since speakers must often alternate."""
    arranged = [pair for pair in numbered if pair[1].role in SYSTEM_ROLES]
    turns = (pair for pair in numbered if pair[1].role not in SYSTEM_ROLES)
    for (role, _), group in groupby(turns, lambda pair: (pair[1].role, pair[1].name)):
        run = list(group)
        was_parted = run[-1][0] - run[0][0] >= len(run)
        arranged += [_joined(run)] if role == "user" and was_parted else run
    return arranged


def _with_rules_in_first_turn(numbered: list[Placed]) -> list[Placed]:
    rules = _opening_rules(numbered)
    turns = numbered[len(rules) :]
    if not (rules and turns and turns[0][1].role == "user"):
        return numbered
    place, joined = _joined([*rules, turns[0]])
    return [(place, turns[0][1]._replace(content=joined.content)), *turns[1:]]


def _joined(run: list[Placed]) -> Placed:
    """One message with all the texts. It has the place of the last, where its text ends."""
    text = "\n\n".join(message.content for _, message in run)
    return run[-1][0], run[0][1]._replace(content=text)
