"""Reads the engine in a task of its own, so that the engine never waits for the later hops."""

import asyncio
from time import perf_counter

from tercet.gateway.backends import Incoming
from tercet.gateway.job import Timings
from tercet.v1.inference_pb2 import GenerateResponse

# How far the gateway reads ahead of a client. Beyond it, gRPC's flow control holds the engine back.
READ_AHEAD_TOKENS = 1024


class ReadAhead:
    """Merges what arrives until it is taken. Unless `eager`, it waits for the end or the limit."""

    def __init__(
        self, stream: Incoming[GenerateResponse], timings: Timings, *, eager: bool
    ) -> None:
        self._stream = stream
        self._timings = timings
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
