"""Writes what chat completions and completions have in common: choices, chunks and usage."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from secrets import token_hex
from typing import Protocol

from aiohttp import web

from tercet.gateway.batch import run_choices
from tercet.gateway.core import Gateway
from tercet.gateway.http.options import ChoicesBody
from tercet.gateway.http.respond import Json, event, json_response, stream_events
from tercet.gateway.job import Job
from tercet.gateway.reply import Update, join
from tercet.v1 import common_pb2 as pb
from tercet.v1.chat_pb2 import Finish, Usage
from tercet.wire import short_name

# JSON has no minus infinity; OpenAI writes this for a token that is out of the question.
_LOWEST_LOGPROB = -9999.0


class ChoiceWriter(Protocol):
    """Writes one choice in an endpoint's own shape."""

    def whole(self, reply: Update) -> Json: ...

    def opening(self) -> list[Json]:
        """The chunks that announce the choice."""

    def deltas(self, update: Update) -> list[Json]:
        """The choice's next chunks; at least one if the update has tokens or a finish."""


class Choices:
    """The `n` replies to each prompt of a request, numbered prompt by prompt."""

    def __init__(self, gateway: Gateway, body: ChoicesBody, prompts: Sequence[Job]) -> None:
        self._body = body
        self._prompts = prompts
        self._updates = run_choices(gateway, prompts, body.n, streamed=body.stream)
        self._count = len(prompts) * body.n
        self._usages: dict[int, Usage] = {}
        self._begun: set[int] = set()

    async def respond(
        self, request: web.Request, head: Json, writers: Sequence[ChoiceWriter]
    ) -> web.StreamResponse:
        if self._body.stream:
            return await stream_events(request, self._frames(head, writers))
        replies: list[list[Update]] = [[] for _ in writers]
        async with aclosing(self._updates) as updates:
            async for index, update in updates:
                replies[index].append(update)
        choices = []
        for index, reply in enumerate(map(join, replies)):
            choices.append(writers[index].whole(reply))
            self._annotate(choices[-1:], index, reply)
        return json_response({**head, "choices": choices, "usage": self._usage()})

    async def _frames(
        self, head: Json, writers: Sequence[ChoiceWriter]
    ) -> AsyncGenerator[bytes, None]:
        include_usage = self._body.stream_options.include_usage
        head = {**head, "usage": None} if include_usage else head
        # The official client needs the choices to appear in order, whichever is ready first.
        frames = [
            event({**head, "choices": [{**delta, "index": index, "finish_reason": None}]})
            for index, writer in enumerate(writers)
            for delta in writer.opening()
        ]
        async with aclosing(self._updates) as updates:
            async for index, update in updates:
                deltas = writers[index].deltas(update)
                self._annotate(deltas, index, update)
                frames += [event({**head, "choices": [delta]}) for delta in deltas]
                if len(self._usages) == self._count:
                    if include_usage:
                        frames.append(event({**head, "choices": [], "usage": self._usage()}))
                    frames.append(b"data: [DONE]\n\n")
                if frames:
                    yield b"".join(frames)
                    frames.clear()

    def _annotate(self, parts: list[Json], index: int, update: Update) -> None:
        for part in parts:
            part["index"] = index
            part["finish_reason"] = None
        if self._body.return_token_ids and parts:
            parts[-1]["token_ids"] = list(update.tokens.ids) if update.tokens else []
            if index not in self._begun:
                self._begun.add(index)
                parts[0]["prompt_token_ids"] = list(
                    self._prompts[index // self._body.n].generate.prompt_ids
                )
        if update.finish:
            self._usages[index] = update.finish.usage
            parts[-1] |= _finish_fields(update.finish)

    def _usage(self) -> Json:
        """Each prompt counts once, however many choices it has."""
        outputs = self._usages.values()
        prompts = [self._usages[index] for index in range(0, self._count, self._body.n)]
        prompt_tokens = sum(usage.prompt_token_count for usage in prompts)
        output_tokens = sum(usage.output_token_count for usage in outputs)
        return {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": prompt_tokens + output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": sum(usage.cached_token_count for usage in prompts)
            },
            "completion_tokens_details": {
                "reasoning_tokens": sum(usage.reasoning_token_count for usage in outputs)
            },
        }


def envelope(kind: str, id_prefix: str, model: str) -> Json:
    """The fields that a response, or each of its chunks, begins with."""
    return {
        "id": f"{id_prefix}-{token_hex(12)}",
        "object": kind,
        "created": int(time.time()),
        "model": model,
    }


def finite_logprob(entry: pb.Logprob) -> float:
    return max(entry.logprob, _LOWEST_LOGPROB)


def _finish_fields(finish: Finish) -> Json:
    fields: Json = {"finish_reason": short_name(pb.FinishReason.DESCRIPTOR, finish.reason)}
    if finish.stop_string:
        fields["stop_reason"] = finish.stop_string
    if finish.unenforced:
        fields["unenforced"] = list(finish.unenforced)
    return fields
