"""Rewrites tools, calls and results, for a template that would drop them as they are."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, zip_longest

from tercet.json_text import load_json
from tercet.tokenizer.conversation import Message, Tool, ToolCall
from tercet.tokenizer.demands import Demands

# The parser's generic format reads this.
_HOW_TO_CALL = (
    'To call one, reply with only a line like {"name": "the_tool", "arguments": {"key": "value"}}.'
)


def spell_out_tools(
    messages: Sequence[Message], tools: Sequence[Tool], demands: Demands
) -> list[Message]:
    """The same conversation, with what the template has no place for as text or in its own turn."""
    spelled = list(messages)
    is_plain_chat = demands.calls_need_tools and not tools
    if is_plain_chat or not demands.shows_calls:
        spelled = [_with_calls_as_text(message) for message in spelled]
        if is_plain_chat or not demands.shows_tools:
            spelled = _with_results_as_user_turns(spelled)
    if demands.calls_stand_alone:
        spelled = [part for message in spelled for part in _content_then_calls(message)]
    if demands.one_call:
        spelled = _with_one_call_a_turn(spelled)
    if tools and not demands.shows_tools:
        lines = ["You can use these tools:", *map(_describe, tools, range(len(tools)))]
        lines += [] if demands.shows_calls else [_HOW_TO_CALL]
        # Not a new system message: some templates refuse one, and others drop their own for it.
        first = spelled[0]
        spelled[0] = first._replace(content="\n".join([*lines, "", first.content]))
    return spelled


def _describe(tool: Tool, index: int) -> str:
    schema = load_json(tool.parameters_json or "{}", field=f"tools[{index}].parameters_json")
    described = {"name": tool.name, "description": tool.description or "", "parameters": schema}
    return json.dumps(described, ensure_ascii=False)


def _with_calls_as_text(message: Message) -> Message:
    if message.role != "assistant" or not message.tool_calls:
        return message
    lines = filter(None, [message.content, *map(_spell, message.tool_calls)])
    return message._replace(content="\n".join(lines), tool_calls=())


def _spell(call: ToolCall) -> str:
    return f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments_json or "{}"}}}'


def _with_results_as_user_turns(messages: list[Message]) -> list[Message]:
    """A run of results is one turn, since many templates insist that speakers alternate."""
    turns: list[Message] = []
    for are_results, run in groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            turns.append(Message("user", "\n".join(f"Tool result: {m.content}" for m in run)))
        else:
            turns += run
    return turns


def _content_then_calls(message: Message) -> list[Message]:
    if not (message.content and message.tool_calls):
        return [message]
    return [message._replace(tool_calls=()), message._replace(content="", reasoning="")]


def _with_one_call_a_turn(messages: list[Message]) -> list[Message]:
    turns: list[Message] = []
    starts = [at for at, message in enumerate(messages) if at == 0 or message.role != "tool"]
    for start, end in pairwise([*starts, len(messages)]):
        turns += _in_turn(messages[start], messages[start + 1 : end])
    return turns


def _in_turn(reply: Message, results: list[Message]) -> Iterator[Message]:
    """Each call straight before its result, since such templates pair them by place."""
    if len(reply.tool_calls) < 2:
        yield from (reply, *results)
        return
    place = {result.tool_call_id: at for at, result in enumerate(results)}
    calls = sorted(reply.tool_calls, key=lambda call: place.get(call.id, len(results)))
    for call, result in zip_longest(calls, results):
        if call:
            yield reply._replace(tool_calls=[call])
            reply = reply._replace(content="", reasoning="")
        if result:
            yield result
