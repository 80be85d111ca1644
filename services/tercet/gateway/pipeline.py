"""Carries one reply from the engine through the decoder and the parser.

A task of its own reads the engine, which therefore never waits for the later hops. Each round
takes all the tokens that are waiting, so a busy gateway sends fewer and larger messages and does
not fall behind.
"""

import asyncio
from collections.abc import Sequence
from time import perf_counter

from tercet.gateway import metrics
from tercet.gateway.backends import Backends, Exchange, Incoming
from tercet.gateway.job import Job
from tercet.gateway.ledger import TokenLedger
from tercet.gateway.reply import Update
from tercet.gateway.stops import StopScanner
from tercet.v1.chat_pb2 import Finish, Usage
from tercet.v1.common_pb2 import FINISH_REASON_STOP, FINISH_REASON_TOOL_CALLS, Event
from tercet.v1.inference_pb2 import GenerateResponse
from tercet.v1.parser_pb2 import ParseStreamRequest, ParseStreamResponse
from tercet.v1.tokenizer_pb2 import DecodeStreamRequest, DecodeStreamResponse

# How far the gateway reads ahead of a client. Beyond it, gRPC's flow control holds the engine back.
READ_AHEAD_TOKENS = 1024
DECODE_CONTEXT_TOKENS = 8


class _ReadAhead:
    """Reads the engine in the background, and merges what arrives until it is taken."""

    def __init__(self, stream: Incoming[GenerateResponse], job: Job, *, eager: bool) -> None:
        self._stream = stream
        self._timings = job.timings
        self._eager = eager
        self._waiting: GenerateResponse | None = None
        self._ready = asyncio.Event()
        self._taken = asyncio.Event()
        self._failure: Exception | None = None
        self._task = asyncio.create_task(self._read())

    async def take(self) -> GenerateResponse:
        """Return all that is waiting. A failure is raised after the tokens that preceded it."""
        if not self._failure:
            await self._ready.wait()
            self._ready.clear()
        batch, self._waiting = self._waiting, None
        if batch is None:
            assert self._failure
            raise self._failure
        self._taken.set()
        return batch

    def close(self) -> None:
        self._task.cancel()

    async def _read(self) -> None:
        timings, started = self._timings, perf_counter()
        try:
            while True:
                response = await self._stream.receive()
                timings.generate = perf_counter() - started
                timings.first_token = timings.first_token or timings.generate
                if self._waiting is None:
                    self._waiting = response
                else:
                    self._waiting.MergeFrom(response)
                full = len(self._waiting.ids) >= READ_AHEAD_TOKENS
                if self._eager or full or response.finish_reason:
                    self._ready.set()
                if response.finish_reason:
                    return
                if full:
                    self._taken.clear()
                    await self._taken.wait()
        except Exception as error:
            self._failure = error
            self._ready.set()


class Pipeline:
    """The open streams of one reply. Call `open`, then `advance` until a finish, then `close`."""

    def __init__(self, backends: Backends, tokenizer: str, job: Job, *, streamed: bool) -> None:
        self._job = job
        self._tokenizer = tokenizer
        self._stops = StopScanner(job.stop_strings) if job.stop_strings else None
        # When nobody waits for the text, and no stop string can end it, one round is enough.
        eager = streamed or self._stops is not None
        generation = backends.generate(job.generate, job.affinity)
        self._engine = _ReadAhead(generation, job, eager=eager)
        self._decoder = backends.decode_stream()
        self._parser: Exchange[ParseStreamRequest, ParseStreamResponse] | None = (
            backends.parse_stream() if job.parse_context else None
        )
        self._streams = [stream for stream in (generation, self._decoder, self._parser) if stream]
        self._verbatim = False
        self._all_read = False
        self._ledger = TokenLedger(keep_ids=job.include_tokens)
        self._text_length = 0
        self._cached_token_count = 0
        self._called = False

    async def open(self) -> None:
        """Let the decoder and the parser set up while the engine reads the prompt."""
        context_ids = self._job.generate.prompt_ids[-DECODE_CONTEXT_TOKENS:]
        await self._decoder.send(
            DecodeStreamRequest(tokenizer=self._tokenizer, context_ids=context_ids)
        )
        if self._parser:
            await self._parser.ask(ParseStreamRequest(context=self._job.parse_context))
        await self._decoder.receive()

    async def advance(self) -> Update:
        """Wait for tokens, and take them through each hop."""
        if self._parser and self._verbatim:  # The rest is plain text, so that hop can go.
            await self._parser.hang_up()
            self._parser = None
        batch = await self._engine.take()
        self._cached_token_count += batch.cached_token_count
        started = perf_counter()
        decoded = await self._decode(batch)
        decoded_at = perf_counter()
        events = await self._parse(decoded, batch)
        self._job.timings.decode += decoded_at - started
        self._job.timings.parse += perf_counter() - decoded_at
        self._all_read = bool(batch.finish_reason)
        return self._settle(events, batch)

    async def close(self) -> None:
        """Release every service at once. Streams that were read to their end close cleanly."""
        try:
            for stream in self._streams if self._all_read else ():
                await stream.drain()
        finally:
            self._engine.close()
            for stream in self._streams:
                stream.cancel()

    async def _decode(self, batch: GenerateResponse) -> DecodeStreamResponse:
        last = bool(batch.finish_reason)
        decoded = await self._decoder.ask(DecodeStreamRequest(ids=batch.ids), last=last)
        self._ledger.add(batch, self._text_length, decoded.token_ends)
        if last:
            decoded.text += (await self._decoder.receive()).text
        self._text_length += len(decoded.text)
        return decoded

    async def _parse(
        self, decoded: DecodeStreamResponse, batch: GenerateResponse
    ) -> Sequence[Event]:
        text = decoded.text
        if not self._parser:
            return [Event(content=text, end_offset=self._text_length)] if text else []
        if not (text or batch.finish_reason):
            return []
        request = ParseStreamRequest(finish_reason=batch.finish_reason)
        request.output.text = text
        request.output.control_spans.extend(decoded.control_spans)
        request.output.controls_marked = True
        parsed = await self._parser.ask(request)
        self._verbatim = parsed.verbatim
        return parsed.events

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
