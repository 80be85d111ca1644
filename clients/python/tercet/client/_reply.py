"""A whole reply, and how a stream adds up to one."""

import asyncio
import inspect
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic

from pydantic_core import to_json
from typing_extensions import TypeVar

from tercet.client._errors import NoAnswerError
from tercet.client._schemas import ToolLike, adapter
from tercet.v1.chat_pb2 import ChatResponse, StreamChatResponse
from tercet.v1.common_pb2 import FINISH_REASON_LENGTH, ROLE_TOOL, Message, ToolCall
from tercet.wire import assemble

Answer = TypeVar("Answer", default=Any)
# Any type that Pydantic can validate, or a JSON Schema.
Schema = type[Answer] | Mapping[str, Any] | None


class Reply(Generic[Answer]):
    """What the model wrote. `message` goes back into a conversation as it is."""

    def __init__(
        self, response: ChatResponse, tools: Sequence[ToolLike], schema: Schema[Answer]
    ) -> None:
        self.message = response.message
        self.content = response.message.content
        self.reasoning = response.message.reasoning
        self.tool_calls = list(response.message.tool_calls)
        self.invalid_calls = list(response.invalid_calls)
        self.tokens = response.tokens
        self.finish = response.finish
        self._functions = {tool.__name__: tool for tool in tools if callable(tool)}
        self._schema: Any = schema

    def __repr__(self) -> str:
        return f"Reply(content={self.content!r}, tool_calls={[c.name for c in self.tool_calls]})"

    @property
    def parsed(self) -> Answer:
        """The answer as an instance of the schema's type, or as plain JSON values.

        Raises:
            NoAnswerError: The reply was cut off, or it called tools instead of answering.
        """
        if self.finish.reason == FINISH_REASON_LENGTH:
            raise NoAnswerError("The answer was cut off by max_tokens or the context window.")
        if self.tool_calls:
            raise NoAnswerError("The reply calls tools. Send their results to get an answer.")
        typed = self._schema is not None and not isinstance(self._schema, Mapping)
        parse = adapter(self._schema).validate_json if typed else json.loads
        answer: Answer = parse(self.content)
        return answer

    def run_tools(self) -> list[Message]:
        """Call the functions that the model asked for, in order, and return the tool turns."""
        if any(inspect.iscoroutinefunction(self._function(call)) for call in self.tool_calls):
            raise TypeError("A called tool is async: use `await reply.arun_tools()`.")
        return [_tool_turn(call, self._call(call)) for call in self.tool_calls]

    async def arun_tools(self) -> list[Message]:
        """Like `run_tools`, but the calls run together, and plain functions in threads."""

        async def run(call: ToolCall) -> Message:
            result = await asyncio.to_thread(self._call, call)
            return _tool_turn(call, await result if inspect.isawaitable(result) else result)

        return await asyncio.gather(*map(run, self.tool_calls))

    def _function(self, call: ToolCall) -> object:
        if call.name not in self._functions:
            raise TypeError(f"The tool {call.name!r} was offered as a description, not a function.")
        return self._functions[call.name]

    def _call(self, call: ToolCall) -> object:
        return adapter(self._function(call)).validate_json(call.arguments_json)


def _tool_turn(call: ToolCall, result: object) -> Message:
    content = result if isinstance(result, str) else to_json(result).decode()
    return Message(role=ROLE_TOOL, tool_call_id=call.id, name=call.name, content=content)


def fold(responses: Iterable[StreamChatResponse]) -> ChatResponse:
    """The response that Chat gives for the same output."""
    whole = StreamChatResponse()
    for response in responses:
        whole.MergeFrom(response)

    message, invalid_calls = assemble(whole.events)
    return ChatResponse(
        message=message,
        invalid_calls=invalid_calls,
        tokens=whole.tokens if whole.HasField("tokens") else None,
        finish=whole.finish,
    )
