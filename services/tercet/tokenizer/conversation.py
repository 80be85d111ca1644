"""A conversation as callers send it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

SYSTEM_ROLES = ("system", "developer")


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments_json: str


class Tool(NamedTuple):
    name: str
    description: str | None = None
    parameters_json: str = ""


class Message(NamedTuple):
    """`role` is system, developer, user, assistant or tool."""

    role: str
    content: str = ""
    reasoning: str = ""
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str = ""
    name: str = ""


@dataclass(frozen=True)
class Conversation:
    """The fields are those of RenderChatRequest."""

    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    template_options_json: str = ""
    continue_last_message: bool = False
    add_generation_prompt: bool | None = None
    spell_out_tools: bool = False
