"""The scripted InferenceService."""

import asyncio
import json
import math
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from functools import lru_cache

from google.protobuf.json_format import MessageToDict
from typing_extensions import override

from tercet.errors import OverloadedError, TercetError
from tercet.limits import check_prompt_length, check_salt, check_token_ids
from tercet.model.vocabulary import Vocabulary
from tercet.rpc.handlers import Context, headers_of
from tercet.testing.script import Script
from tercet.v1 import common_pb2 as common
from tercet.v1 import inference_pb2 as pb
from tercet.v1.inference_pb2_grpc import InferenceServiceServicer

DESCRIPTOR = pb.DESCRIPTOR.services_by_name["InferenceService"]
CONTEXT_TOKENS = 131_072
UNSCRIPTED_REPLY = "This reply is scripted."


class ScriptedEngine(InferenceServiceServicer):
    """Writes the script in each prompt.

    It honours token limits, the context window and end tokens, but not sampling or constraints.
    The logprob of token N is -N/1000, so a test can tell which token an entry belongs to.
    """

    def __init__(
        self, name: str, vocabulary: Vocabulary, context_tokens: int = CONTEXT_TOKENS
    ) -> None:
        self.open_count = 0
        self._name = name
        self._vocabulary = vocabulary
        self._context_tokens = context_tokens
        markers = sorted(vocabulary.markers, key=len, reverse=True)
        self._marker = re.compile(f"({'|'.join(map(re.escape, markers)) or '(?!)'})")
        self._encode_cached = lru_cache(maxsize=1024)(self._encode)

    @override
    async def GetModel(self, request: pb.GetModelRequest, context: Context) -> pb.GetModelResponse:
        return pb.GetModelResponse(
            name=self._name,
            architecture="scripted",
            context_tokens=self._context_tokens,
            vocabulary_size=self._vocabulary.size,
            eos_ids=self._vocabulary.eos_ids,
            vocabulary_fingerprint=self._vocabulary.fingerprint,
            device="cpu",
        )

    @override
    async def Generate(
        self, request: pb.GenerateRequest, context: Context
    ) -> AsyncIterator[pb.GenerateResponse]:
        script = self._script_of(request)
        pieces = [self._report(request, context)] if script.report else script.pieces
        batches = [self._encode_cached(piece) for piece in pieces] * script.repeat
        self.open_count += 1
        try:
            async with aclosing(self._play(request, script, batches)) as responses:
                first = True
                async for response in responses:
                    _add_details(response, request, first=first)
                    first = False
                    yield response
        finally:
            self.open_count -= 1

    async def _play(
        self, request: pb.GenerateRequest, script: Script, batches: list[list[int]]
    ) -> AsyncGenerator[pb.GenerateResponse, None]:
        room = self._context_tokens - len(request.prompt_ids)
        if request.HasField("max_tokens"):
            room = min(room, request.max_tokens)
        enders = {*request.stop_ids, *(() if request.ignore_eos else self._vocabulary.eos_ids)}
        if script.then == "stop":
            # As in the real engine, the finish travels with the last tokens.
            last = batches.pop() if batches else []
            batches.append([*last, self._vocabulary.eos_ids[0]])
        async with aclosing(_paced(batches, script)) as due:
            async for batch in due:
                ids = batch[:room]
                room -= len(ids)
                if not enders.isdisjoint(ids):
                    end = next(place for place, token in enumerate(ids) if token in enders)
                    yield pb.GenerateResponse(
                        ids=ids[:end], stop_id=ids[end], finish_reason=common.FINISH_REASON_STOP
                    )
                    return
                if not room:
                    yield pb.GenerateResponse(ids=ids, finish_reason=common.FINISH_REASON_LENGTH)
                    return
                yield pb.GenerateResponse(ids=ids)
        match script.then:
            case "stop":  # The end token was ignored, and the script has nothing more.
                yield pb.GenerateResponse(finish_reason=common.FINISH_REASON_LENGTH)
            case "wait":
                await asyncio.Event().wait()
            case "fail":
                raise TercetError("The engine failed, as the script asked.")
            case "overload":
                raise OverloadedError("The queue is full, as the script asked.")

    def _script_of(self, request: pb.GenerateRequest) -> Script:
        ids, token_bytes = request.prompt_ids, self._vocabulary.token_bytes
        max_tokens = request.max_tokens if request.HasField("max_tokens") else None
        check_prompt_length(len(ids), self._context_tokens, max_tokens, field="prompt_ids")
        check_token_ids(ids, len(token_bytes), field="prompt_ids")
        check_salt(request.cache_salt)
        prompt = b"".join([token_bytes[token] for token in ids])
        return Script.find(prompt) or Script([UNSCRIPTED_REPLY])

    def _encode(self, piece: str | int) -> list[int]:
        if isinstance(piece, int):
            return [piece]
        added = self._vocabulary.markers
        parts = filter(None, self._marker.split(piece))
        encoded = (
            [added[part]] if part in added else self._vocabulary.encode(part) for part in parts
        )
        return [token for tokens in encoded for token in tokens]

    def _report(self, request: pb.GenerateRequest, context: Context) -> str:
        fields = MessageToDict(request, preserving_proto_field_name=True)
        del fields["prompt_ids"]
        metadata = headers_of(context)
        metadata.pop("authorization", None)
        report = json.dumps({"request": fields, "metadata": metadata, "open": self.open_count})
        return report.replace("<", r"\u003c")  # or the parser would read the markers of a grammar


async def _paced(batches: Sequence[list[int]], script: Script) -> AsyncGenerator[list[int], None]:
    start = script.start_at or time.time() + script.prefill_seconds
    if start > time.time():
        await asyncio.sleep(start - time.time())
    rate, gather = script.tokens_per_second, script.gather_seconds
    if rate is None:
        for batch in batches:
            yield batch
        return
    tokens = [token for batch in batches for token in batch]
    last_due = start + (len(tokens) - 1) / rate
    sent = 0
    while sent < len(tokens):
        due = max(sent + 1, int((time.time() - start) * rate) + 1)
        yield tokens[sent:due]
        sent = due
        next_due = start + sent / rate
        send_at = math.ceil(next_due / gather) * gather if gather else next_due
        await asyncio.sleep(min(send_at, last_due) - time.time())


def _add_details(
    response: pb.GenerateResponse, request: pb.GenerateRequest, *, first: bool
) -> None:
    response.origins.extend([common.TOKEN_ORIGIN_SAMPLED] * len(response.ids))
    if request.HasField("logprob_count"):
        response.logprobs.extend(_logprobs(response.ids, request.logprob_count))
    if first and request.HasField("prompt_logprob_count"):
        scored = _logprobs(request.prompt_ids[1:], request.prompt_logprob_count)
        response.prompt_logprobs.extend(scored)


def _logprobs(ids: Sequence[int], count: int) -> list[common.PositionLogprobs]:
    def entry(token: int) -> common.Logprob:
        return common.Logprob(token_id=token, logprob=-token / 1000)

    likeliest = [entry(token) for token in range(count)]
    return [common.PositionLogprobs(token=entry(token), alternatives=likeliest) for token in ids]
