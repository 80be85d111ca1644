"""POST /v1/chat/completions."""

from collections.abc import Sequence
from typing import Annotated, Literal

from aiohttp import web
from pydantic import Field

from tercet.errors import InvalidInputError, check_limit
from tercet.gateway import limits
from tercet.gateway.core import Gateway
from tercet.gateway.http.body import Count, Part, at_most, to_json_text
from tercet.gateway.http.choices import Choices, envelope, finite_logprob
from tercet.gateway.http.conversation import ROLES, ConversationBody, Text, join_text
from tercet.gateway.http.options import ChoicesBody, spelled
from tercet.gateway.http.respond import Json
from tercet.gateway.http.unsupported import unsupported
from tercet.gateway.reply import Update, visible_text
from tercet.limits import MAX_MESSAGES, MAX_TOOLS
from tercet.v1 import common_pb2 as pb
from tercet.v1.chat_pb2 import GenerationOptions
from tercet.wire import assemble


class CalledFunction(Part):
    name: str
    arguments: str | Json = ""


class ToolCall(Part):
    id: str = ""
    type: Literal["function"] = "function"
    function: CalledFunction

    def to_proto(self) -> pb.ToolCall:
        arguments = self.function.arguments
        text = arguments if isinstance(arguments, str) else to_json_text(arguments)
        return pb.ToolCall(id=self.id, name=self.function.name, arguments_json=text or "{}")


class ChatMessage(Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Text = ""
    refusal: str = ""
    reasoning: str = spelled("reasoning", "reasoning_content", default="")
    tool_calls: Annotated[list[ToolCall], at_most(MAX_TOOLS, "calls", "tool_calls")] = Field([])
    tool_call_id: str = ""
    name: str = ""
    function_call: Json | None = Field(None, description="Refused; use `tool_calls`.")

    def to_proto(self) -> pb.Message:
        if self.function_call:
            raise unsupported("function_call", "use `tool_calls`")
        return pb.Message(
            role=ROLES[self.role],
            content=join_text(self.content) or self.refusal,
            reasoning=self.reasoning,
            tool_calls=[call.to_proto() for call in self.tool_calls],
            tool_call_id=self.tool_call_id,
            name=self.name,
        )


Messages = Annotated[
    list[ChatMessage], Field(fail_fast=True), at_most(MAX_MESSAGES, "messages", "messages")
]


class ChatBody(ConversationBody, ChoicesBody):
    messages: Messages
    logprobs: bool = False
    top_logprobs: Count = 0
    add_generation_prompt: bool = Field(True, description="False only when continuing a message.")

    def history(self) -> list[pb.Message]:
        if not (self.add_generation_prompt or self.continue_final_message):
            raise unsupported("add_generation_prompt", "false needs `continue_final_message`")
        return [message.to_proto() for message in self.messages]

    def options(self) -> GenerationOptions:
        options = super().options()
        if self.logprobs:
            options.logprob_count = self.top_logprobs
        elif self.top_logprobs:
            raise InvalidInputError("`top_logprobs` needs `logprobs: true`.", field="top_logprobs")
        return options


async def create_chat_completion(
    request: web.Request, gateway: Gateway, body: ChatBody
) -> web.StreamResponse:
    """Answer a conversation."""
    check_limit("choices", body.n, limits.MAX_CHOICES, field="n")
    model = await gateway.model(body.model)
    job = await gateway.prepare_chat(body.to_request(model))
    kind = "chat.completion.chunk" if body.stream else "chat.completion"
    head = envelope(kind, "chatcmpl", model.engine.name)
    if body.return_token_ids and not body.stream:  # where vLLM has them
        head["prompt_token_ids"] = list(job.generate.prompt_ids)
    writers = [_ChatWriter(logprobs=body.logprobs) for _ in range(body.n)]
    return await Choices(gateway, body, [job]).respond(request, head, writers)


class _ChatWriter:
    def __init__(self, *, logprobs: bool) -> None:
        self._wants_logprobs = logprobs

    def whole(self, reply: Update) -> Json:
        assembled, _ = assemble(reply.events)
        content = "".join(map(visible_text, reply.events))
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if assembled.reasoning:
            message |= _reasoning(assembled.reasoning)
        if assembled.tool_calls:
            message["content"] = content or None
            message["tool_calls"] = [
                _call(call.id, call.name, call.arguments_json) for call in assembled.tool_calls
            ]
        return {"message": message, "logprobs": self._logprobs(reply)}

    def opening(self) -> list[Json]:
        return [{"delta": {"role": "assistant", "content": ""}, "logprobs": None}]

    def deltas(self, update: Update) -> list[Json]:
        deltas = _deltas(update.events)
        if update.finish or (update.tokens and not deltas):
            deltas.append({})
        chunks: list[Json] = [{"delta": delta, "logprobs": None} for delta in deltas]
        if chunks:
            chunks[0]["logprobs"] = self._logprobs(update)
        return chunks

    def _logprobs(self, update: Update) -> Json | None:
        if not self._wants_logprobs:
            return None
        content = [
            {**_logprob(position.token), "top_logprobs": list(map(_logprob, position.alternatives))}
            for position in (update.tokens.logprobs if update.tokens else ())
        ]
        return {"content": content, "refusal": None}


def _deltas(events: Sequence[pb.Event]) -> list[Json]:
    """One delta for each event, so that a client sees them in the order written."""
    deltas: list[Json] = []
    for event in events:
        match event.WhichOneof("kind"):
            case "reasoning":
                deltas.append(_reasoning(event.reasoning))
            case "call_start":
                start = event.call_start
                deltas.append(
                    {"tool_calls": [{"index": start.index, **_call(start.id, start.name, "")}]}
                )
            case "call_arguments":
                deltas.append(_arguments(event.call_arguments))
            case "call_end":
                deltas.append(_arguments(event.call_end))
            case _:
                deltas.append({"content": visible_text(event)})
    return deltas


def _reasoning(text: str) -> Json:
    return {"reasoning": text, "reasoning_content": text}


def _call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _arguments(more: pb.CallArguments | pb.CallEnd) -> Json:
    return {"tool_calls": [{"index": more.index, "function": {"arguments": more.fragment}}]}


def _logprob(entry: pb.Logprob) -> Json:
    return {
        "token": entry.piece.decode(errors="backslashreplace"),
        "logprob": finite_logprob(entry),
        "bytes": list(entry.piece),
    }
