"""POST /playground/chat: a streamed chat that also says what each service did."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import asdict
from time import perf_counter

from aiohttp import web
from pydantic import model_validator

from tercet.gateway.core import Gateway
from tercet.gateway.http.chat import ChatBody
from tercet.gateway.http.respond import Json, event, stream_events
from tercet.gateway.job import Job, Timings
from tercet.json_text import load_json
from tercet.v1 import common_pb2 as pb
from tercet.v1.chat_pb2 import Finish
from tercet.wire import assemble, short_name


class TracedChatBody(ChatBody):
    """A chat request whose `tools` and `schema` are the text of the page's two editors."""

    @model_validator(mode="before")
    @classmethod
    def _read_editors(cls, data: Json) -> Json:
        data = dict(data)
        if (tools := _take_json(data, "tools")) is not None:
            data["tools"] = tools if isinstance(tools, list) else [tools]
        if (schema := _take_json(data, "schema")) is not None:
            data["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
        return data


def _take_json(data: Json, editor: str) -> object:
    text = data.pop(editor, None)
    if not isinstance(text, str):
        return text
    return load_json(text.encode(), field=editor) if text.strip() else None


async def traced_chat(
    request: web.Request, gateway: Gateway, body: TracedChatBody
) -> web.StreamResponse:
    """Send the prompt, then tokens and events as they come, then the finish and the timings."""
    chat = body.to_request(await gateway.model(body.model))
    chat.options.include_tokens = True
    return await stream_events(request, _frames(gateway, await gateway.prepare_chat(chat)))


async def _frames(gateway: Gateway, job: Job) -> AsyncGenerator[bytes, None]:
    prompt = await _tokens(gateway, job.generate.prompt_ids)
    yield event({"prompt": prompt, "grammar": job.generate.constraint.lark})

    events: list[pb.Event] = []
    async with aclosing(gateway.run(job, streamed=True)) as updates:
        async for update in updates:
            events += update.events
            frame: Json = {"events": list(map(_event, update.events))}
            if update.tokens:
                frame["tokens"] = await _tokens(gateway, update.tokens.ids)
                for token, origin in zip(frame["tokens"], update.tokens.origins, strict=True):
                    token["origin"] = short_name(pb.TokenOrigin.DESCRIPTOR, origin)
            if update.finish:
                frame["message"] = _history_entry(assemble(events)[0])
                frame["finish"] = _finish(update.finish)
                frame["seconds"] = _seconds(job.timings)
            yield event(frame)


async def _tokens(gateway: Gateway, ids: Sequence[int]) -> list[Json]:
    return [
        {"id": token_id, "text": piece.decode(errors="backslashreplace")}
        for token_id, piece in zip(ids, await gateway.pieces(ids), strict=True)
    ]


def _event(source: pb.Event) -> Json:
    kind = source.WhichOneof("kind") or ""
    match value := getattr(source, kind):
        case pb.CallStart():
            return {"kind": kind, "index": value.index, "text": value.name}
        case pb.CallArguments() | pb.CallEnd():
            return {"kind": kind, "index": value.index, "text": value.fragment}
        case pb.CallAborted():
            index = value.index if value.HasField("index") else None
            return {"kind": kind, "index": index, "text": value.raw_text, "reason": value.reason}
        case _:
            return {"kind": kind, "text": value}


def _history_entry(message: pb.Message) -> Json:
    return {
        "role": "assistant",
        "content": message.content,
        "reasoning": message.reasoning,
        "tool_calls": [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments_json}}
            for call in message.tool_calls
        ],
    }


def _finish(finish: Finish) -> Json:
    return {
        "reason": short_name(pb.FinishReason.DESCRIPTOR, finish.reason),
        "cached_tokens": finish.usage.cached_token_count,
        "output_tokens": finish.usage.output_token_count,
        "unenforced": list(finish.unenforced),
    }


def _seconds(timings: Timings) -> Json:
    seconds = asdict(timings)
    seconds["total"] = perf_counter() - seconds.pop("received_at")
    return seconds
