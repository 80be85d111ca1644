"""Carries one reply from the engine through the decoder and the parser.

Each round takes all the tokens that are waiting, so a busy gateway sends fewer and larger messages
and does not fall behind.
"""

import asyncio
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from tercet.gateway import metrics
from tercet.gateway.backends import Backends, Incoming
from tercet.gateway.job import Job
from tercet.gateway.ledger import TokenLedger
from tercet.gateway.parsing import Parsing
from tercet.gateway.read_ahead import ReadAhead
from tercet.gateway.reply import Update
from tercet.gateway.stops import StopScanner
from tercet.v1.chat_pb2 import Finish, Usage
from tercet.v1.common_pb2 import FINISH_REASON_STOP, FINISH_REASON_TOOL_CALLS, Event
from tercet.v1.inference_pb2 import GenerateResponse
from tercet.v1.tokenizer_pb2 import DecodeStreamRequest, DecodeStreamResponse

DECODE_CONTEXT_TOKENS = 8


class Pipeline:
    """The open streams of one reply. Call `open`, then `advance` until a finish, then `close`."""

    def __init__(self, backends: Backends, tokenizer: str, job: Job, *, streamed: bool) -> None:
        self._backends = backends
        self._tokenizer = tokenizer
        self._job = job
        self._stops = StopScanner(job.stop_strings) if job.stop_strings else None
        generation = backends.generate(job.generate, job.affinity)
        # When nobody waits for the text, and no stop string can end it, one round is enough.
        self._engine = ReadAhead(generation, job.timings, eager=streamed or bool(self._stops))
        self._streams: list[Incoming[Any]] = [generation]
        self._parsing = Parsing()
        self._ledger = TokenLedger(keep_ids=job.include_tokens)
        self._begun = self._all_read = self._called = False
        self._cached_token_count = 0

    async def open(self) -> None:
        """Let the decoder and the parser set up while the engine reads the prompt."""
        await asyncio.sleep(0)  # The prompt leaves first.
        self._decoder = self._backends.decode_stream()
        self._streams.append(self._decoder)
        if context := self._job.parse_context:
            self._streams.append(parser := self._backends.parse_stream())
            await self._parsing.open(parser, context)

    async def advance(self) -> Update:
        """Wait for tokens, and take them through each hop."""
        await self._parsing.release_if_done()
        batch = await self._engine.take()
        self._cached_token_count += batch.cached_token_count
        started = perf_counter()
        decoded = await self._decode(batch)
        decoded_at = perf_counter()
        self._ledger.add(batch, self._parsing.length, decoded.token_ends)
        events = await self._parsing.feed(decoded, batch.finish_reason)
        self._job.timings.decode += decoded_at - started
        self._job.timings.parse += perf_counter() - decoded_at
        self._all_read = bool(batch.finish_reason)
        return self._settle(events, batch)

    async def close(self) -> None:
        """Release every service at once. Streams that were read to their end close cleanly."""
        try:
            for stream in self._streams if self._all_read else ():
                await stream.finish()
        finally:
            self._engine.close()
            for stream in self._streams:
                stream.cancel()

    async def _decode(self, batch: GenerateResponse) -> DecodeStreamResponse:
        request = DecodeStreamRequest(ids=batch.ids, last=bool(batch.finish_reason))
        if not self._begun:
            self._begun = True
            request.tokenizer = self._tokenizer
            request.context_ids.extend(self._job.generate.prompt_ids[-DECODE_CONTEXT_TOKENS:])
        return await self._decoder.ask(request)

    def _settle(self, events: Sequence[Event], batch: GenerateResponse) -> Update:
        """Apply stop strings, and work out which tokens and what finish go with these events."""
        ledger, stops = self._ledger, self._stops
        reason, token_count = batch.finish_reason, len(ledger)
        ended_by_token = batch.HasField("stop_id")
        if stops:
            events = stops.scan(events, last=bool(reason))
            if stops.match:
                reason, ended_by_token = FINISH_REASON_STOP, False
                token_count = ledger.count_through(stops.scanned_to)
            elif not reason:
                # Text that the parser still holds may turn out to contain a stop string.
                token_count = ledger.count_within(stops.scanned_to)
        for event in events:
            if reasoning := event.reasoning:
                ledger.mark_reasoning(event.end_offset - len(reasoning), event.end_offset)
            elif event.HasField("call_end"):
                self._called = True
            elif event.HasField("call_aborted"):
                metrics.ABORTED_CALLS.inc()
        update = Update(events, ledger.release(token_count), batch.prompt_logprobs)
        if reason:
            called = self._called and reason == FINISH_REASON_STOP
            update.finish = Finish(
                reason=FINISH_REASON_TOOL_CALLS if called else reason,
                usage=Usage(
                    prompt_token_count=len(self._job.generate.prompt_ids),
                    cached_token_count=self._cached_token_count,
                    output_token_count=token_count + ended_by_token,
                    reasoning_token_count=ledger.count_reasoning(),
                ),
                stop_string=stops.match if stops else "",
                unenforced=self._job.unenforced,
            )
        return update
