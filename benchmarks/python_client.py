"""The CPU that a caller's own process spends, with Tercet's client and with OpenAI's.

    python -m benchmarks.python_client

Both talk to one stack around the scripted engine. The long reply comes a token at a time.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import openai

from tercet.client import Client
from tercet.testing import Script
from tests.processes import SMALL_MODEL
from tests.scripted_stack import start_scripted_stack

LONG_TOKENS = 200
CASES = {
    "one token": (Script([" sea"]), 40),
    f"{LONG_TOKENS} tokens": (
        Script([" sea"], repeat=LONG_TOKENS, tokens_per_second=200, gather_seconds=0),
        3,
    ),
}


def with_tercet(client: Client, prompt: str) -> str:
    return client.stream(prompt).reply().content


def with_openai(client: openai.OpenAI, prompt: str) -> str:
    chunks = client.chat.completions.create(
        model=SMALL_MODEL, messages=[{"role": "user", "content": prompt}], stream=True
    )
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def cpu_milliseconds(ask: Callable[[str], str], script: Script) -> float:
    prompt = script.as_prompt()
    started = time.process_time()
    text = ask(prompt)
    spent = time.process_time() - started
    assert text.split() == ["sea"] * script.repeat
    return 1000 * spent


def main() -> None:
    with (
        start_scripted_stack(SMALL_MODEL) as stack,
        Client(stack.address) as ours,
        openai.OpenAI(base_url=f"{stack.url}/v1", api_key="unused") as theirs,
    ):
        clients = {"tercet": partial(with_tercet, ours), "openai": partial(with_openai, theirs)}
        for case, (script, runs) in CASES.items():
            for name, ask in clients.items():
                median = statistics.median(cpu_milliseconds(ask, script) for _ in range(runs))
                print(f"{case:>12}  {name}  {median:6.2f} ms of CPU a streamed reply")


if __name__ == "__main__":
    main()
