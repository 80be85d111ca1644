"""What the gateway, tokenizer and parser cost, around a scripted engine.

    python -m benchmarks.stack [--streams 200] [--rate 100] [--seconds 5] [--only TEXT]

First-token time is measured on an idle stack, beside the same engine called directly: once with a
short prefill, which hides the opening of the later streams, and once with none. Under load, lag
runs from when the engine is due to send a message until the client has its text. A token has waited
up to --gather seconds in the engine before that, as it does in the real one. Most prose passes the
parser by, so the last two loads are one long tool call, of which it must read every message.
"""

import argparse
import asyncio
import json
import math
import statistics
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial

import aiohttp
import grpc
import psutil
import uvloop

from tercet.testing import Script
from tercet.v1 import chat_pb2, common_pb2, inference_pb2
from tercet.v1.chat_pb2_grpc import ChatServiceStub
from tercet.v1.inference_pb2_grpc import InferenceServiceStub
from tests.probes import WEATHER_TOOL
from tests.processes import DEFAULT_MODEL
from tests.scripted_stack import ScriptedStack, start_scripted_stack

# One token and one space each, so that a client can count tokens in text.
WORDS = [" the", " tide", " comes", " in", " twice", " a", " day", " and", " goes", " out"]
CALL_START = '<tool_call>{"name":"get_weather","arguments":{"city":"'
CALL_END = '"}}</tool_call>'
OPEN_SECONDS = 1.5
SETTLE_SECONDS = 1
PREFILL_SECONDS = 0.01

Ask = Callable[[str], AsyncIterator[str]]


@dataclass
class Clients:
    """Each method streams the text of one reply."""

    session: aiohttp.ClientSession
    chat: ChatServiceStub
    engine: InferenceServiceStub

    def ways(self) -> dict[str, Ask]:
        return {
            "gRPC": self.grpc,
            "HTTP": self.http,
            "gRPC with a tool": partial(self.grpc, tools=True),
            "HTTP with a tool": partial(self.http, tools=True),
        }

    async def http(self, prompt: str, tools: bool = False) -> AsyncIterator[str]:
        body = {"messages": [{"role": "user", "content": prompt}], "stream": True}
        body["tools"] = [WEATHER_TOOL] if tools else []
        async with self.session.post("/v1/chat/completions", json=body) as response:
            async for line in response.content:
                if line.startswith(b"data: {"):
                    delta = json.loads(line[6:])["choices"][0]["delta"]
                    calls = [call["function"]["arguments"] for call in delta.get("tool_calls", ())]
                    if text := delta.get("content") or "".join(calls):
                        yield text

    async def grpc(self, prompt: str, tools: bool = False) -> AsyncIterator[str]:
        request = chat_pb2.ChatRequest(messages=[{"role": common_pb2.ROLE_USER, "content": prompt}])
        if tools:
            function = WEATHER_TOOL["function"]
            request.tools.add(
                name=function["name"], parameters_json=json.dumps(function["parameters"])
            )
        async for response in self.chat.StreamChat(chat_pb2.StreamChatRequest(request=request)):
            texts = [event.content or event.call_arguments.fragment for event in response.events]
            if text := "".join(texts):
                yield text

    async def tokenize(self, text: str) -> list[int]:
        async with self.session.post("/tokenize", json={"content": text}) as response:
            return (await response.json())["tokens"]

    async def direct(self, ids: list[int]) -> AsyncIterator[str]:
        async for response in self.engine.Generate(inference_pb2.GenerateRequest(prompt_ids=ids)):
            yield " " * len(response.ids)


@dataclass
class Load:
    """Replies of many words, between these ids."""

    name: str
    ask: Ask
    before: Sequence[int] = ()
    after: Sequence[int] = ()


async def first_token_seconds(reply: AsyncIterator[str]) -> float:
    started = time.perf_counter()
    await anext(reply)
    seconds = time.perf_counter() - started
    async for _ in reply:
        pass
    return seconds


async def measure_first_token(clients: Clients, rounds: int, prefill_seconds: float) -> None:
    pace = {"tokens_per_second": 200, "gather_seconds": 0, "prefill_seconds": prefill_seconds}
    prompt = Script(WORDS[:2], **pace).as_prompt()
    ids = await clients.tokenize(prompt)
    ways = {"engine": lambda _: clients.direct(ids), **clients.ways()}
    samples: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            samples[name].append(await first_token_seconds(way(prompt)))
            await asyncio.sleep(0.003)
    medians = {name: statistics.median(seconds) * 1000 for name, seconds in samples.items()}
    engine = medians.pop("engine")
    added = ", ".join(f"{name} {median - engine:+.1f}" for name, median in medians.items())
    print(f"first token in ms, median of {rounds}: engine alone {engine:.1f}; {added}")


async def follow(load: Load, script: Script, lags: list[tuple[float, float]]) -> int:
    """Read one paced reply, noting for each message when it was due to be sent, and its lag."""
    assert script.start_at and script.tokens_per_second
    count = 0
    async for text in load.ask(script.as_prompt()):
        due = script.start_at + (len(load.before) + count) / script.tokens_per_second
        due = math.ceil(due / script.gather_seconds) * script.gather_seconds
        lags.append((due, time.time() - due))
        count += text.count(" ")
    return count


async def measure_load(load: Load, stack: ScriptedStack, args: argparse.Namespace) -> None:
    """The figures are for the time when every stream has begun and none has ended."""
    processes = {key: psutil.Process(each.process.pid) for key, each in stack.services.items()}
    processes["client"] = psutil.Process()

    def cpu_seconds() -> dict[str, float]:
        return {key: sum(process.cpu_times()[:2]) for key, process in processes.items()}

    repeat = math.ceil((args.seconds + 1.3 * SETTLE_SECONDS) * args.rate / len(WORDS))
    pace = {"tokens_per_second": args.rate, "gather_seconds": args.gather}
    start = time.time() + OPEN_SECONDS
    lags: list[tuple[float, float]] = []
    replies = []
    for number in range(args.streams):
        start_at = start + number / args.streams * SETTLE_SECONDS / 2
        script = Script([*load.before, *WORDS * repeat, *load.after], start_at=start_at, **pace)
        replies.append(asyncio.create_task(follow(load, script, lags)))
    await asyncio.sleep(start + SETTLE_SECONDS - time.time())
    began, before = time.time(), cpu_seconds()
    await asyncio.sleep(args.seconds)
    ended, after = time.time(), cpu_seconds()

    assert set(await asyncio.gather(*replies)) == {repeat * len(WORDS)}, "tokens were lost"
    steady = [lag * 1000 for due, lag in lags if began <= due < ended]
    cuts = statistics.quantiles(steady, n=100)
    shares = (f"{key} {(after[key] - before[key]) / (ended - began):.0%}" for key in processes)
    print(
        f"{load.name}, {args.streams} streams, {args.streams * args.rate:,} tokens/s in "
        f"{len(steady) / (ended - began):,.0f} messages/s: lag p50 {cuts[49]:.0f} ms, "
        f"p99 {cuts[98]:.0f} ms; share of a core: {', '.join(shares)}"
    )


async def measure(stack: ScriptedStack, args: argparse.Namespace) -> None:
    async with (
        aiohttp.ClientSession(stack.url, connector=aiohttp.TCPConnector(limit=0)) as session,
        grpc.aio.insecure_channel(stack.address) as gateway,
        grpc.aio.insecure_channel(stack.addresses["inference"]) as engine,
    ):
        clients = Clients(session, ChatServiceStub(gateway), InferenceServiceStub(engine))
        for prefill_seconds in (PREFILL_SECONDS, 0) if args.rounds else ():
            await measure_first_token(clients, args.rounds, prefill_seconds)
        ways = clients.ways()
        call = await clients.tokenize(CALL_START), await clients.tokenize(CALL_END)
        loads = [Load(name, ask) for name, ask in ways.items()]
        loads += [
            Load(f"{way} in a call", ways[f"{way} with a tool"], *call) for way in ("gRPC", "HTTP")
        ]
        for load in loads:
            if args.streams and args.only in load.name:
                await measure_load(load, stack, args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--rate", type=int, default=100, help="tokens a second in each stream")
    parser.add_argument("--gather", type=float, default=0.08, help="the engine's gathering time")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=60, help="first-token samples of each kind")
    parser.add_argument("--only", default="", help="run the loads whose names hold this text")
    args = parser.parse_args()
    with start_scripted_stack(args.model) as stack:
        uvloop.run(measure(stack, args))


if __name__ == "__main__":
    main()
