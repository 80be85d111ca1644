"""How many tokens a second one gateway, tokenizer and parser process can carry.

Each is measured by its CPU time while the scripted engine streams replies over HTTP, so the
figure is for one core. Each reply is a tool call, since most prose would pass the parser by.
Run it as `python -m benchmarks.service_costs`.
"""

import asyncio
import json

import aiohttp
import psutil

from benchmarks.stack import CALL_END, CALL_START
from tercet.testing import Script
from tests.probes import WEATHER_TOOL
from tests.processes import DEFAULT_MODEL
from tests.scripted_stack import ScriptedStack, start_scripted_stack

SERVICES = ("gateway", "tokenizer", "parser")
STREAMS = 32
SENTENCE = "The quick brown fox jumps over the lazy dog. "
PROMPT = SENTENCE * 100
CALL = [CALL_START, SENTENCE * 18, CALL_END]


def cpu_seconds(stack: ScriptedStack) -> list[float]:
    return [sum(psutil.Process(stack.services[s].process.pid).cpu_times()[:2]) for s in SERVICES]


async def stream_replies(url: str, script: Script, rounds: int) -> int:
    """Keep the streams busy, and return how many tokens came."""
    body = {
        "messages": [{"role": "user", "content": PROMPT + script.as_prompt()}],
        "tools": [WEATHER_TOOL],
        "stream": True,
        "stream_options": {"include_usage": True},
    }

    async def client(session: aiohttp.ClientSession) -> int:
        tokens = 0
        for _ in range(rounds):
            async with session.post(f"{url}/v1/chat/completions", json=body) as response:
                usage_line = (await response.text()).split("data: ")[-2]
            tokens += json.loads(usage_line)["usage"]["completion_tokens"]
        return tokens

    async with aiohttp.ClientSession() as session:
        return sum(await asyncio.gather(*(client(session) for _ in range(STREAMS))))


def main() -> None:
    loads = {
        "replies of 200 tokens at 20 a second": (Script(CALL, tokens_per_second=20), 1),
        "replies of 200 tokens at 100 a second": (Script(CALL, tokens_per_second=100), 3),
        "replies of one token": (Script([]), 20),
    }
    print(f"| Tokens a CPU second, {STREAMS} streams |", " | ".join(SERVICES), "|")
    print("|---" * (1 + len(SERVICES)) + "|")
    with start_scripted_stack(DEFAULT_MODEL) as stack:
        asyncio.run(stream_replies(stack.url, Script([SENTENCE]), 1))
        for name, (script, rounds) in loads.items():
            before = cpu_seconds(stack)
            tokens = asyncio.run(stream_replies(stack.url, script, rounds))
            spent = [end - start for start, end in zip(before, cpu_seconds(stack), strict=True)]
            print(f"| {name} |", " | ".join(f"{tokens / each:,.0f}" for each in spent), "|")


if __name__ == "__main__":
    main()
