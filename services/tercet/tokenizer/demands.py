"""Finds out what a template demands of a conversation's history, by trying it on samples."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from tercet.errors import InvalidInputError
from tercet.model.template import ChatTemplate

ArgumentsForm = Literal["object", "text", "either"]

_QUESTION = "sample_question"
_NAME, _ID, _LONG_ID = "sample_function", "a1b2c3d4e", "call_0123456789abcdefghijklmn"
_VALUE = "sample_value"
_ARGUMENTS = {"sample_key": _VALUE}
_BROKEN_ARGUMENTS = '{"sample_key": "sample'
_FUNCTION = {
    "name": _NAME,
    "description": "sample_description",
    "parameters": {
        "type": "object",
        "properties": {"sample_key": {"type": "string", "description": "A key."}},
        "required": ["sample_key"],
    },
}


@dataclass(frozen=True)
class Demands:
    """Each default is the form that transformers documents.

    Attributes:
        tool_list: With no tools, the template needs an empty list and not None.
        text_parts: Content must be a list of parts and not a string.
        developer_role: The template knows this role; elsewhere it becomes system.
        one_system_message: The template refuses or drops a second one at the start.
        rules_first: The template refuses or drops a system message that follows another role's.
        rules_need_user_last: The template shows a system message only if the user speaks last.
        arguments: The form that a call's arguments must take. With "either" they travel as text,
            which keeps the spacing that the model wrote.
        shows_broken_arguments: Arguments may be text that is not JSON.
        null_content: Calls are shown only when the message's content is null and not "".
        short_ids: A call's id must be nine letters or digits, as Mistral's are.
        long_ids: A call's id must have nine characters or more.
        result_names: A tool's result must name its tool.
        descriptions: Every tool must have a description.
        reasoning_or_content: A message with calls may have one of these but not both.
        shows_tools: Offered tools reach the prompt.
        shows_calls: Earlier calls reach the prompt.
        calls_need_tools: They do so only while tools are offered.
        calls_stand_alone: They do so only from a message that has no content.
        one_call: The template refuses or drops a message's second call.
    """

    tool_list: bool = False
    text_parts: bool = False
    developer_role: bool = False
    one_system_message: bool = False
    rules_first: bool = False
    rules_need_user_last: bool = False
    arguments: ArgumentsForm = "object"
    shows_broken_arguments: bool = False
    null_content: bool = False
    short_ids: bool = False
    long_ids: bool = False
    result_names: bool = False
    descriptions: bool = False
    reasoning_or_content: bool = False
    shows_tools: bool = True
    shows_calls: bool = True
    calls_need_tools: bool = False
    calls_stand_alone: bool = False
    one_call: bool = False


def text_parts(text: str) -> list[dict[str, str]]:
    """Content in the form that multimodal templates read."""
    return [{"type": "text", "text": text}]


def find_demands(template: ChatTemplate) -> Demands:
    """Render a few small conversations, which takes some milliseconds."""
    sampler = _Sampler(template)
    call = sampler.call
    plain, with_content = call(), call(content="a")
    shown, mentions = bool(plain), plain.count(_VALUE)
    developer = sampler.chat([("developer", "sample_rule"), ("user", _QUESTION)])
    developer_role = "developer" in template.words and "sample_rule" in developer
    rule = ("developer" if developer_role else "system", "second_rule")
    exchange = [("user", _QUESTION), ("assistant", "sample_answer")]
    return Demands(
        tool_list=sampler.no_tools is not None,
        text_parts=sampler.needs_parts,
        developer_role=developer_role,
        one_system_message=_loses_a_rule(sampler, [rule]),
        rules_first=_loses_a_rule(sampler, [*exchange, rule]),
        rules_need_user_last=_loses_the_rule_once_answered(sampler),
        arguments=_arguments_form(sampler),
        shows_broken_arguments=_BROKEN_ARGUMENTS in call(arguments=_BROKEN_ARGUMENTS),
        null_content=sampler.defaults["content"] is None,
        short_ids=shown and not call(call_id=_LONG_ID),
        long_ids=shown and not call(call_id="a"),
        result_names=shown and not call(named_result=False),
        descriptions=shown and not call(described=False),
        reasoning_or_content=bool(with_content) and not call(content="a", reasoning="b"),
        shows_tools=_NAME in sampler.chat([("user", _QUESTION)], _FUNCTION),
        shows_calls=mentions > 0,
        calls_need_tools=mentions > 0 and _VALUE not in call(offered=False),
        calls_stand_alone=mentions > 0 and _VALUE not in with_content,
        one_call=mentions > 0 and call(count=2).count(_VALUE) <= mentions,
    )


def _loses_a_rule(sampler: "_Sampler", between: list[tuple[str, str]]) -> bool:
    """Whether a system message is shown alone, and one of two is lost once these turns follow."""
    first, question = ("system", "first_rule"), ("user", _QUESTION)
    alone = sampler.chat([first, question])
    both = sampler.chat([first, *between, question])
    return "first_rule" in alone and not ("first_rule" in both and "second_rule" in both)


def _loses_the_rule_once_answered(sampler: "_Sampler") -> bool:
    asked = [("system", "sample_rule"), ("user", _QUESTION)]
    answered = sampler.chat([*asked, ("assistant", "sample_answer")])
    return "sample_rule" in sampler.chat(asked) and bool(answered) and "sample_rule" not in answered


def _arguments_form(sampler: "_Sampler") -> ArgumentsForm:
    if isinstance(sampler.defaults["arguments"], str):
        return "text"
    varied = {"z": "é <'\"\n", "a": [1.5, None, {"b": True}]}
    as_text = sampler.call(arguments=json.dumps(varied, ensure_ascii=False))
    return "either" if as_text == sampler.call(arguments=varied) else "object"


class _Sampler:
    """Renders samples in the first form that the template handles. A failure renders as ""."""

    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        self.no_tools: list[Any] | None = None
        self.needs_parts = False
        if not self.chat([("user", _QUESTION)]) and self.chat([("user", _QUESTION)], _FUNCTION):
            self.no_tools = []
        as_string, as_parts = (
            self._render([{"role": "user", "content": content}], None)
            for content in (_QUESTION, text_parts(_QUESTION))
        )
        self.needs_parts = _QUESTION not in as_string and _QUESTION in as_parts

        forms: list[dict[str, Any]] = [
            {"arguments": arguments, "content": content}
            for content in ("", None)
            for arguments in (_ARGUMENTS, json.dumps(_ARGUMENTS))
        ]
        self.defaults = forms[0]
        self.defaults = next((form for form in forms if _shows_call(self.call(**form))), forms[0])

    def chat(self, turns: list[tuple[str, str]], function: dict[str, Any] | None = None) -> str:
        return self._render([self._message(*turn) for turn in turns], function)

    def call(
        self,
        *,
        call_id: str = _ID,
        count: int = 1,
        named_result: bool = True,
        offered: bool = True,
        described: bool = True,
        **form: Any,
    ) -> str:
        form = self.defaults | form
        function = {"name": _NAME, "arguments": form["arguments"]}
        reply = self._message("assistant", form["content"])
        reply["tool_calls"] = [{"id": call_id, "type": "function", "function": function}] * count
        if "reasoning" in form:
            reply["reasoning"] = form["reasoning"]
        result = self._message("tool", "sample_result") | {"tool_call_id": call_id}
        result |= {"name": _NAME} if named_result else {}
        tool = {key: value for key, value in _FUNCTION.items() if described or key != "description"}
        messages = [self._message("user", _QUESTION), reply, *[result] * count]
        return self._render(messages, tool if offered else None)

    def _message(self, role: str, text: str | None) -> dict[str, Any]:
        in_parts = self.needs_parts and text is not None
        return {"role": role, "content": text_parts(text or "") if in_parts else text}

    def _render(self, messages: list[dict[str, Any]], function: dict[str, Any] | None) -> str:
        tools = [{"type": "function", "function": function}] if function else self.no_tools
        try:
            return self._template.render(messages, tools)
        except InvalidInputError:
            return ""


def _shows_call(prompt: str) -> bool:
    """Whether the arguments are there, neither as Python's repr nor escaped a second time."""
    garbled = (repr(_ARGUMENTS), json.dumps(json.dumps(_ARGUMENTS)))
    return _VALUE in prompt and not any(each in prompt for each in garbled)
