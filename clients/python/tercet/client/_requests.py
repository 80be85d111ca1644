"""Keyword arguments as protobuf requests."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from google.protobuf.descriptor import Descriptor

from tercet.client._schemas import ToolLike, schema_json, to_json, to_tool
from tercet.v1.chat_pb2 import ChatRequest, CompleteRequest, GenerationOptions
from tercet.v1.common_pb2 import Constraint, Message, Sampling, ToolChoice, ToolMode

# One user message, or turns given as Message or as {"role": "user", "content": "…"}.
Conversation = str | Iterable[Message | Mapping[str, Any]]


class Options(TypedDict, total=False):
    """The fields of `GenerationOptions` and `Sampling`, which the protos describe."""

    model: str
    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float]
    seed: int | None
    constraint: Constraint | None
    stop_strings: str | Sequence[str]
    stop_ids: Sequence[int]
    logprob_count: int | None
    include_tokens: bool
    cache_salt: str
    ignore_eos: bool


class ChatOptions(Options, total=False):
    """The further fields of `ChatRequest`. A tool as `tool_choice` forces one call to it."""

    tool_choice: Literal["auto", "none", "required"] | ToolLike
    parallel_calls: bool
    template_options: Mapping[str, Any]
    continue_last_message: bool
    max_reasoning_tokens: int | None


class CompleteOptions(Options, total=False):
    """The further fields of `CompleteRequest`."""

    prompt_logprob_count: int | None
    add_special_tokens: bool


def chat_request(
    messages: Conversation, tools: Sequence[ToolLike], schema: object, options: ChatOptions
) -> ChatRequest:
    fields: dict[str, Any] = dict(options)
    if schema is not None:
        if fields.get("constraint") is not None:
            raise ValueError("Give a schema or a constraint, not both.")
        text = to_json(schema) if isinstance(schema, Mapping) else schema_json(schema)
        fields["constraint"] = Constraint(schema_json=text)
    if "template_options" in fields:
        fields["template_options_json"] = to_json(fields.pop("template_options"))
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    return ChatRequest(
        messages=map(_to_message, messages),
        tools=map(to_tool, tools),
        tool_choice=_take_tool_choice(fields),
        options=_take_generation_options(fields),
        **fields,
    )


def complete_request(prompt: str | Sequence[int], options: CompleteOptions) -> CompleteRequest:
    fields: dict[str, Any] = dict(options)
    fields["prompt" if isinstance(prompt, str) else "prompt_ids"] = prompt
    return CompleteRequest(options=_take_generation_options(fields), **fields)


def _to_message(message: Message | Mapping[str, Any]) -> Message:
    if isinstance(message, Message):
        return message
    return Message(**{**message, "role": f"ROLE_{message['role'].upper()}"})


def _take_tool_choice(fields: dict[str, Any]) -> ToolChoice:
    choice, parallel = fields.pop("tool_choice", "auto"), fields.pop("parallel_calls", None)
    if not isinstance(choice, str):
        return ToolChoice(name=to_tool(choice).name, parallel=parallel)
    if (mode := f"TOOL_MODE_{choice.upper()}") not in ToolMode.DESCRIPTOR.values_by_name:
        raise ValueError(f'tool_choice is "auto", "none", "required" or a tool, not {choice!r}.')
    return ToolChoice(mode=ToolMode.Value(mode), parallel=parallel)


def _take_generation_options(fields: dict[str, Any]) -> GenerationOptions:
    if isinstance(stop := fields.get("stop_strings"), str):
        fields["stop_strings"] = [stop]  # protobuf would make a stop string of each character
    sampling = Sampling(**_take(fields, Sampling.DESCRIPTOR))
    return GenerationOptions(sampling=sampling, **_take(fields, GenerationOptions.DESCRIPTOR))


def _take(fields: dict[str, Any], message: Descriptor) -> dict[str, Any]:
    return {name: fields.pop(name) for name in list(fields) if name in message.fields_by_name}
