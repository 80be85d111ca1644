"""Cancellations, deadlines, slow readers, bad input and killed services, all at once."""

import asyncio
import time
from contextlib import ExitStack

import aiohttp
import grpc
import httpx
import psutil
import pytest

from tests.operations.soak import Soak, model_case, scripted_case
from tests.probes import read_metrics
from tests.processes import SERVICES, start_process, start_stack, wait_until
from tests.scripted_stack import start_scripted_stack

LONG = pytest.mark.soak
IDLE_METRICS = (
    "tercet_open_calls",
    "tercet_engine_running_requests",
    "tercet_engine_waiting_requests",
    "tercet_engine_kv_used_tokens",
)
# A health probe may be under way as the levels are read, and allocators keep some freed memory.
SLACK = {"tasks": 0, "descriptors": 1, "megabytes": 40}


@pytest.mark.parametrize("requests", [600, pytest.param(20_000, marks=LONG)])
async def test_a_scripted_engine(tiny_model, requests):
    with start_scripted_stack(tiny_model) as stack, ExitStack() as restarted:

        def kill(name):
            old = stack.services[name]
            old.process.kill()
            old.process.wait()
            stack.services[name] = restarted.enter_context(
                start_process(old.process.args, old.port)
            )

        def process_of(name):
            return psutil.Process(stack.services[name].process.pid)

        await soak(stack, scripted_case, requests, 24, SERVICES, kill, process_of)
        lines = [line for each in stack.services.values() for line in each.output().splitlines()]
        assert [line for line in lines if "Traceback" in line] == []


@pytest.mark.parametrize(
    ("requests", "victims"), [(40, []), pytest.param(500, SERVICES, marks=LONG)]
)
async def test_the_real_model(requests, victims):
    # The prefix cache rightly grows until the store is full, so the store is a small one.
    with start_stack("--kv-cache-mb", 32) as stack:

        def kill(name):
            victim = stack.process_of(name)
            victim.kill()
            victim.wait()

        await soak(stack, model_case, requests, 8, victims, kill, stack.process_of)
        assert "Traceback" not in stack.output()


async def soak(stack, make_case, requests, clients, victims, kill, process_of):
    """Kill each victim under load. Then warm up, read the levels, run on and read them again."""

    def is_healthy():
        try:
            return httpx.get(f"{stack.url}/health").is_success
        except httpx.TransportError:
            return False

    async def load(count, victim=None):
        # Fresh connections, so that the last phase's are closed before the levels are read.
        async with (
            grpc.aio.insecure_channel(
                stack.address, [("grpc.use_local_subchannel_pool", 1)]
            ) as channel,
            aiohttp.ClientSession() as session,
        ):
            running = asyncio.create_task(
                mix.run(channel, session, count, clients, outage=bool(victim))
            )
            if victim:
                done = mix.outcomes.total()
                while mix.outcomes.total() < done + count // 3 and not running.done():  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                await asyncio.to_thread(kill, victim)
            await running
        wait_until(is_healthy, 300)

    mix = Soak(stack.url, make_case)
    for victim in victims:
        await load(requests // 10, victim)
    await load(requests // 5)
    before = idle_levels(stack, process_of)
    await load(requests - mix.outcomes.total())
    after = idle_levels(stack, process_of)

    print(
        dict(mix.outcomes), *(f"{key}: {before[key]} -> {after[key]}" for key in before), sep="\n"
    )
    assert mix.outcomes.total() == requests
    assert mix.outcomes["right"] > requests / 3
    assert mix.outcomes["UNAVAILABLE"] >= len(victims)
    assert not [key for key in before if after[key] > before[key] + SLACK[key[1]]]


def idle_levels(stack, process_of):
    def idle():
        return not any(
            v for (_, name), v in read_metrics(stack.url).items() if name in IDLE_METRICS
        )

    wait_until(idle)
    levels = {}
    for _ in range(5):
        metrics = read_metrics(stack.url)
        for name in SERVICES:
            process = process_of(name)
            now = {
                "tasks": metrics[name, "tercet_tasks"],
                "descriptors": process.num_fds(),
                "megabytes": process.memory_info().rss // 2**20,
            }
            for what, level in now.items():
                levels[name, what] = min(level, levels.get((name, what), level))
        time.sleep(0.1)
    return levels
