"""The engine's thread under cancellation, overload and faults."""

import asyncio
import threading
from contextlib import aclosing, asynccontextmanager

import numpy as np
import pytest

from tercet.constraints.kinds import Regex
from tercet.errors import OverloadedError, TercetError, UnavailableError
from tercet.inference.engine import engine as engine_module
from tercet.inference.engine import worker
from tercet.inference.engine.engine import Engine
from tercet.inference.engine.request import Request
from tercet.inference.engine.sampling import Sampling
from tests.inference import toy_runtime
from tests.inference.toy_runtime import ToyRuntime, one_token_at_a_time

GREEDY = Sampling(temperature=0)


class GatedRuntime(ToyRuntime):
    """Each step waits to be let through."""

    def __init__(self, **changes):
        super().__init__(**changes)
        self.entered, self.gate = threading.Semaphore(0), threading.Semaphore(0)

    def step(self, chunks):
        self.entered.release()
        self.gate.acquire()
        return super().step(chunks)


@asynccontextmanager
async def running(runtime, **options):
    engine = await Engine.start(lambda: runtime, drafts=False, **options)
    try:
        yield engine
    finally:
        if isinstance(runtime, GatedRuntime):
            runtime.gate.release(10_000)
        await engine.stop()


async def ids_of(engine, request):
    return [token async for output in engine.generate(request) for token in output.ids]


@pytest.mark.parametrize("prompt_length", [1, 500], ids=["decode", "prefill"])
async def test_cancelling_takes_effect_within_a_step(prompt_length):
    runtime = GatedRuntime()
    async with running(runtime) as engine:
        cancelled = asyncio.create_task(ids_of(engine, Request([1] * prompt_length, 999, GREEDY)))
        await asyncio.to_thread(runtime.entered.acquire)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        runtime.gate.release(2)
        await ids_of(engine, Request([2, 3], 1, GREEDY))
        assert runtime.steps[1:] == [[2]]
        assert engine._worker.scheduler.pool.available == runtime.info.block_count


async def test_a_full_queue_refuses_at_once():
    async with running(GatedRuntime(max_sequences=1), max_queued=1) as engine:
        held = [asyncio.create_task(ids_of(engine, Request([1], 1))) for _ in range(2)]
        await asyncio.sleep(0)
        with pytest.raises(OverloadedError, match="the limit is 2"):
            await ids_of(engine, Request([1], 1))
        held.pop().cancel()
        await asyncio.sleep(0)
        engine.check_room()
        held.pop().cancel()


async def test_a_reader_that_stops_holds_no_blocks_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(worker, "_MOST_GATHER_SECONDS", 0)
    runtime, request = ToyRuntime(), Request([1], 1500, GREEDY)
    async with running(runtime) as engine, aclosing(engine.generate(request)) as slow:
        first = await anext(slow)
        scheduler = engine._worker.scheduler
        await ids_of(engine, Request([2], 400, GREEDY))
        assert (len(scheduler.running), len(scheduler.waiting)) == (0, 1)
        assert scheduler.pool.available == runtime.info.block_count
        rest = [token async for output in slow for token in output.ids]
    assert first.ids + rest == one_token_at_a_time(request)[0]


@pytest.mark.parametrize(("pattern", "fewer"), [("[0-9]{80}", False), ("([0-9]; ){80}", True)])
async def test_only_output_with_forced_tokens_travels_in_fewer_messages(
    monkeypatch, compiler, vocabulary, pattern, fewer
):
    monkeypatch.setattr(worker, "_MOST_GATHER_SECONDS", 0)
    runtime = ToyRuntime()
    request = Request([1], 400, GREEDY, vocabulary.eos_ids, compiler.compile(Regex(pattern)))
    expected, *_ = one_token_at_a_time(request)
    async with running(runtime) as engine:
        outputs = [output async for output in engine.generate(request)]
    assert [token for output in outputs for token in output.ids] == expected
    assert (len(outputs) < len(runtime.steps) / 2) == fewer


async def test_logits_that_are_not_finite_end_only_their_own_request(monkeypatch):
    sound = toy_runtime.toy_logits
    monkeypatch.setattr(toy_runtime, "toy_logits", lambda c: sound(c) * (np.nan if c[0] else 1))
    async with running(ToyRuntime()) as engine:
        good, bad = (ids_of(engine, Request([token], 20, GREEDY)) for token in (0, 1))
        good, bad = await asyncio.gather(good, bad, return_exceptions=True)
    assert (len(good), bad.reason) == (20, "LOGITS_NOT_FINITE")


async def test_a_failed_step_is_an_error_and_the_engine_goes_on(monkeypatch):
    runtime = ToyRuntime()
    async with running(runtime) as engine:
        with monkeypatch.context() as patch:
            patch.setattr(runtime, "step", lambda chunks: 1 / 0)
            with pytest.raises(TercetError, match="step failed"):
                await ids_of(engine, Request([1], 5))
        assert len(await ids_of(engine, Request([1], 5))) == 5


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
async def test_a_dead_thread_fails_its_streams_and_its_health():
    async with running(ToyRuntime()) as engine:
        engine._worker.scheduler._shares = lambda: 1 / 0 if engine._worker.scheduler.running else {}
        with pytest.raises(UnavailableError):
            await ids_of(engine, Request([1], 5))
        assert "died" in engine.problem


async def test_a_hung_step_fails_its_streams_and_its_health(monkeypatch):
    runtime = GatedRuntime()
    async with running(runtime) as engine:
        stuck = asyncio.create_task(ids_of(engine, Request([1], 5)))
        await asyncio.to_thread(runtime.entered.acquire)
        assert engine.problem is None
        monkeypatch.setattr(engine_module, "MAX_STEP_SECONDS", 0)
        assert "A step of the model" in engine.problem
        with pytest.raises(UnavailableError):
            await stuck
