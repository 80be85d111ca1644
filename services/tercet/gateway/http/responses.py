"""POST /v1/responses, stateless: the caller sends the whole conversation each time."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from secrets import token_hex
from typing import Annotated, Literal

from aiohttp import web
from pydantic import BeforeValidator, Field

from tercet.gateway.core import Gateway
from tercet.gateway.http.body import Part, at_most
from tercet.gateway.http.conversation import ROLES, ConversationBody, Text, join_text
from tercet.gateway.http.options import ResponseFormat, Strings
from tercet.gateway.http.respond import Json, event, json_response, stream_events
from tercet.gateway.http.response_events import ResponseWriter
from tercet.gateway.http.unsupported import unsupported
from tercet.gateway.reply import Updates, fold
from tercet.limits import MAX_MESSAGES
from tercet.v1 import common_pb2 as pb
from tercet.v1.chat_pb2 import GenerationOptions


class MessageItem(Part):
    type: Literal["message"] = "message"
    role: Literal["system", "developer", "user", "assistant"]
    content: Text


class ReasoningItem(Part):
    type: Literal["reasoning"]
    content: Text = ""
    summary: Text = ""


class CallItem(Part):
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str = ""


class CallOutputItem(Part):
    type: Literal["function_call_output"]
    call_id: str
    output: Text


def _as_items(value: object) -> object:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


def _typed(item: object) -> object:
    return {**item, "type": item.get("type") or "message"} if isinstance(item, dict) else item


Item = Annotated[
    MessageItem | ReasoningItem | CallItem | CallOutputItem,
    Field(discriminator="type"),
    BeforeValidator(_typed),
]


class TextOptions(Part):
    format: ResponseFormat = Field(default_factory=lambda: ResponseFormat(type="text"))
    verbosity: Literal["medium"] | None = None


class ResponseBody(ConversationBody):
    input: Annotated[
        list[Item],
        Field(fail_fast=True),
        at_most(MAX_MESSAGES, "input items", "input"),
        BeforeValidator(_as_items, json_schema_input_type=str | list[Item]),
    ]
    instructions: str | None = None
    text: TextOptions = Field(default_factory=TextOptions)
    include: Strings = Field([])
    metadata: Json = Field({})

    def constraints(self) -> dict[str, pb.Constraint | None]:
        return super().constraints() | {"text.format": self.text.format.constraint("text.format")}

    def options(self) -> GenerationOptions:
        if "message.output_text.logprobs" in self.include:
            raise unsupported("include", "for logprobs, use /v1/chat/completions")
        return super().options()

    def history(self) -> list[pb.Message]:
        messages = []
        if self.instructions:
            messages.append(pb.Message(role=pb.ROLE_SYSTEM, content=self.instructions))
        for item in self.input:
            match item:
                case CallOutputItem(call_id=call_id, output=output):
                    result = join_text(output)
                    messages.append(
                        pb.Message(role=pb.ROLE_TOOL, tool_call_id=call_id, content=result)
                    )
                case MessageItem(role=role, content=content) if role != "assistant":
                    messages.append(pb.Message(role=ROLES[role], content=join_text(content)))
                case MessageItem(content=content):
                    _assistant_turn(messages, adds_text=True).content += join_text(content)
                case ReasoningItem(content=content, summary=summary):
                    turn = _assistant_turn(messages, adds_text=True)
                    turn.reasoning += join_text(content or summary)
                case CallItem(call_id=call_id, name=name, arguments=arguments):
                    calls = _assistant_turn(messages, adds_text=False).tool_calls
                    calls.add(id=call_id, name=name, arguments_json=arguments or "{}")
        return messages

    def settings(self) -> Json:
        """The request's fields that a response repeats."""
        choice = self.tool_choice
        text = self.text.model_dump(by_alias=True, exclude_none=True)
        return {
            "instructions": self.instructions,
            "max_output_tokens": self.max_tokens,
            "metadata": self.metadata,
            "parallel_tool_calls": self.parallel_tool_calls,
            "previous_response_id": None,
            "reasoning": {"effort": self.reasoning.effort, "summary": None},
            "store": False,
            "temperature": self.temperature,
            "text": text,
            "tool_choice": choice if isinstance(choice, str) else choice.model_dump(),
            "tools": [tool.model_dump() for tool in self.tools],
            "top_p": self.top_p,
            "truncation": "disabled",
        }


def _assistant_turn(messages: list[pb.Message], *, adds_text: bool) -> pb.Message:
    """The turn that an item belongs to: a reply arrives as several items, but is one message."""
    last = messages[-1] if messages else pb.Message()
    if last.role != pb.ROLE_ASSISTANT or (adds_text and last.content and not last.tool_calls):
        messages.append(pb.Message(role=pb.ROLE_ASSISTANT))
    return messages[-1]


async def create_response(
    request: web.Request, gateway: Gateway, body: ResponseBody
) -> web.StreamResponse:
    """Answer a conversation in the Responses format. Nothing is stored."""
    model = await gateway.model(body.model)
    job = await gateway.prepare_chat(body.to_request(model))
    writer = ResponseWriter(
        {
            "id": f"resp_{token_hex(12)}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model.engine.name,
            **body.settings(),
        }
    )
    updates = gateway.run(job, streamed=body.stream)
    if body.stream:
        frames = _frames(writer, updates)
        return await stream_events(request, frames, lambda error: _encode(writer.fail(error)))
    *_, last = writer.advance(await fold(updates))
    return json_response(last["response"])


async def _frames(writer: ResponseWriter, updates: Updates) -> AsyncGenerator[bytes, None]:
    async with aclosing(updates):
        async for update in updates:
            if events := writer.advance(update):
                yield _encode(events)


def _encode(events: list[Json]) -> bytes:
    return b"".join([event(data, data["type"]) for data in events])
