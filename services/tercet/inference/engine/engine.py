"""The engine as the event loop sees it: requests in, streams of outputs back."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Future
from typing import Self

from tercet.errors import OverloadedError, TercetError, UnavailableError
from tercet.inference.engine import metrics
from tercet.inference.engine.request import Output, Request
from tercet.inference.engine.runtime import Runtime, RuntimeInfo
from tercet.inference.engine.scheduler import Scheduler
from tercet.inference.engine.sequence import Sequence
from tercet.inference.engine.worker import Delivery, Worker
from tercet.inference.settings import MAX_QUEUED_REQUESTS

MAX_UNREAD_OUTPUTS = 64
MAX_STEP_SECONDS = 300


class Engine:
    """Owns the thread that owns the model. Make one with `await Engine.start(...)`."""

    info: RuntimeInfo
    _worker: Worker
    _thread: threading.Thread

    def __init__(self, max_queued: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._max_queued = max_queued
        self._streams: dict[Sequence, asyncio.Queue[Output | TercetError]] = {}
        self._failure: str | None = None

    @classmethod
    async def start(
        cls,
        load: Callable[[], Runtime],
        *,
        drafts: bool = True,
        max_queued: int = MAX_QUEUED_REQUESTS,
    ) -> Self:
        """Call `load` on a new thread, which then runs the steps until `stop`."""
        engine, loaded = cls(max_queued), Future[None]()
        thread = threading.Thread(target=engine._run, args=(load, drafts, loaded), daemon=True)
        thread.start()
        await asyncio.wrap_future(loaded)
        engine._thread = thread
        return engine

    async def stop(self) -> None:
        self._worker.stop()
        await asyncio.to_thread(self._thread.join, 5)

    @property
    def problem(self) -> str | None:
        """Why the engine cannot serve, if it cannot."""
        started = self._worker.step_started
        if not self._failure and started and time.monotonic() - started > MAX_STEP_SECONDS:
            self._give_up(f"A step of the model has taken over {MAX_STEP_SECONDS} seconds.")
        return self._failure

    def check_room(self, on_their_way: int = 0) -> None:
        """Refuse a request before any work is spent on it, counting others being prepared."""
        if self._failure:
            raise UnavailableError(self._failure)
        count, limit = len(self._streams) + on_their_way, self.info.max_sequences + self._max_queued
        if count >= limit:
            raise OverloadedError(
                f"The queue is full: {count} requests are running or waiting, "
                f"and the limit is {limit}.",
                reason="QUEUE_FULL",
                limit=limit,
            )

    async def generate(self, request: Request) -> AsyncGenerator[Output]:
        """Stream a request's outputs. Closing the stream frees its blocks before the next step."""
        self.check_room()
        sequence = Sequence(request)
        stream = self._streams[sequence] = asyncio.Queue()
        self._worker.start(sequence)
        metrics.PROMPT_TOKENS.inc(len(request.prompt))
        try:
            while True:
                output = await stream.get()
                if isinstance(output, TercetError):
                    raise output
                if sequence.paused and stream.empty():
                    sequence.paused = False
                    self._worker.wake()
                yield output
                if output.finish:
                    return
        finally:
            del self._streams[sequence]
            self._worker.cancel(sequence)
            metrics.CACHED_TOKENS.inc(sequence.cached_tokens)
            for origin, count in Counter(sequence.origins).items():
                metrics.OUTPUT_TOKENS.labels(origin.name.lower()).inc(count)

    def _run(self, load: Callable[[], Runtime], drafts: bool, loaded: Future[None]) -> None:
        try:
            runtime = load()
        except BaseException as error:
            loaded.set_exception(error)
            return
        self.info = runtime.info
        scheduler = Scheduler(runtime.info, drafts=drafts)
        _export_gauges(scheduler)
        self._worker = Worker(runtime, scheduler, self._deliver)
        loaded.set_result(None)
        try:
            self._worker.run()
        except BaseException as error:
            reason = f"The engine's thread died: {error!r:.300}"
            self._loop.call_soon_threadsafe(self._give_up, reason)
            raise

    def _deliver(self, delivery: Delivery) -> None:
        self._loop.call_soon_threadsafe(self._receive, delivery)

    def _receive(self, delivery: Delivery) -> None:
        for sequence, output in delivery:
            if stream := self._streams.get(sequence):
                stream.put_nowait(output)
                sequence.paused |= stream.qsize() >= MAX_UNREAD_OUTPUTS

    def _give_up(self, reason: str) -> None:
        self._failure = reason
        for stream in self._streams.values():
            stream.put_nowait(UnavailableError(reason))


def _export_gauges(scheduler: Scheduler) -> None:
    pool = scheduler.pool
    metrics.RUNNING.set_function(lambda: len(scheduler.running))
    metrics.WAITING.set_function(lambda: len(scheduler.waiting))
    metrics.KV_USED.set_function(lambda: (pool.block_count - pool.available) * pool.block_tokens)
    metrics.KV_CAPACITY.set(pool.block_count * pool.block_tokens)
