"""The engine in one process: prefill, decode, sampling, drafts, and what the split costs.

    python -m benchmarks.engine [MODEL] [--gguf FILE]

With --gguf, llama-cpp-python (which you install) runs that file in turn with each measurement.
Figures are medians over rounds, and each ratio compares the two measurements of one round.
"""

import argparse
import asyncio
import random
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import grpc
import numpy as np
import psutil

from benchmarks.serving.workloads import PROSE, essay_request
from tercet.inference import memory
from tercet.inference.architectures.load import load_checkpoint
from tercet.inference.served import Generation, ServedModel
from tercet.inference.sessions import usable_cores
from tercet.inference.settings import RuntimeSettings
from tercet.model.locate import locate_model
from tercet.model.template import ChatTemplate
from tercet.v1.chat_pb2 import StreamChatRequest
from tercet.v1.chat_pb2_grpc import ChatServiceStub
from tests.processes import DEFAULT_MODEL, start_stack

DECODED_TOKENS = 64
DEPTHS = (128, 512, 4096)
# Essays are quick, and the differences between them are smaller than the noise of one.
ESSAYS_A_ROUND = 3
GREEDY, NUCLEUS = {"temperature": 0}, {"temperature": 0.8, "top_p": 0.95}


async def timed(streams):
    """Seconds to the first output, and in all."""
    started, firsts = time.perf_counter(), []

    async def read(stream):
        async for _ in await stream:
            firsts.append(time.perf_counter() - started)

    await asyncio.gather(*map(read, streams))
    return firsts[0], time.perf_counter() - started


def generate(model, prompt, max_tokens, sampling=GREEDY):
    """A new salt keeps each request from finding an earlier one's prefix or output."""
    salt = str(random.random())
    return model.generate(
        Generation(prompt, max_tokens, sampling, ignore_eos=True, cache_salt=salt)
    )


def llama_cpp_rates(llama, prompt):
    """Its tokens a second in prefill, and then in decode."""
    llama.reset()
    started = time.perf_counter()
    llama.eval(prompt)
    prefilled = time.perf_counter()
    for token in prompt[:DECODED_TOKENS]:
        llama.eval([token])
    return len(prompt) / (prefilled - started), DECODED_TOKENS / (time.perf_counter() - prefilled)


def read_bytes_per_second():
    """Every core scanning an array of its own, far larger than the caches."""
    arrays = [np.ones(2**27, np.float32) for _ in range(usable_cores())]
    with ThreadPoolExecutor(len(arrays)) as pool:
        seconds = []
        for _ in range(5):
            started = time.perf_counter()
            list(pool.map(np.max, arrays))
            seconds.append(time.perf_counter() - started)
    return sum(array.nbytes for array in arrays) / min(seconds)


async def measure_steps(model, llama, figures):
    """`model` does not draft, so that each token is a step."""
    prose = model.vocabulary.encode(" ".join(PROSE[:6000]))
    for depth in DEPTHS:
        first, total = await timed([generate(model, prose[:depth], DECODED_TOKENS + 1)])
        rates = {"Tercet": (depth / first, DECODED_TOKENS / (total - first))}
        if llama:
            rates["llama.cpp"] = llama_cpp_rates(llama, prose[:depth])
        for name, (prefill, decode) in rates.items():
            figures[f"prefill of {depth}, {name}, tokens/s"].append(prefill)
            figures[f"decode after {depth}, {name}, tokens/s"].append(decode)


async def measure_essays(plain, drafting, gateway, figures):
    template = ChatTemplate.of(plain.vocabulary)

    def in_process(model, text, sampling=GREEDY):
        prompt = template.render([{"role": "user", "content": text}], add_generation_prompt=True)
        ids = model.vocabulary.encoder.encode(prompt, parse_markers=True).ids
        return generate(model, ids, DECODED_TOKENS, sampling)

    async def through_stack(text):
        options = {"max_tokens": DECODED_TOKENS, "sampling": GREEDY, "ignore_eos": True}
        request = {"messages": [{"role": "ROLE_USER", "content": text}], "options": options}
        options["cache_salt"] = str(random.random())
        return gateway.StreamChat(StreamChatRequest(request=request))

    ways = {
        "no drafts": lambda text: in_process(plain, text),
        "no drafts, top-p": lambda text: in_process(plain, text, NUCLEUS),
        "drafts": lambda text: in_process(drafting, text),
        "drafts, through the stack": through_stack,
    }
    for streams in (1, 8):
        texts = [essay_request(random) for _ in range(streams)]
        for name in random.sample(list(ways), len(ways)):
            first, total = await timed(map(ways[name], texts))
            figures[f"essays at {streams}, {name}, tokens/s"].append(
                streams * DECODED_TOKENS / total
            )
            if streams == 1:
                figures[f"first token, {name}, ms"].append(1000 * first)


async def measure(args, stack):
    source = locate_model(args.model, weights=True)
    plain = await ServedModel.load(source, RuntimeSettings(), drafts=False)
    drafting = await ServedModel.load(source, RuntimeSettings())
    llama, figures = None, defaultdict(list)
    if args.gguf:
        from llama_cpp import Llama

        threads = {"n_threads": usable_cores(), "n_threads_batch": usable_cores()}
        llama = Llama(args.gguf, n_ctx=4608, flash_attn=True, verbose=False, **threads)
    architecture = load_checkpoint(source).architecture
    step_bytes = memory.weight_count(architecture) + 160 * memory.kv_bytes_per_token(
        architecture, 2
    )
    async with grpc.aio.insecure_channel(stack.address) as channel:
        gateway = ChatServiceStub(channel)
        for _ in range(args.rounds):
            figures["decode after 128, bandwidth limit"].append(
                read_bytes_per_second() / step_bytes
            )
            await measure_steps(plain, llama, figures)
            for _ in range(ESSAYS_A_ROUND):
                await measure_essays(plain, drafting, gateway, figures)
    for name, values in sorted(figures.items()):
        print(f"{name}: {statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})")
    for ours, other in compared_figures():
        if other in figures:
            ratios = np.divide(figures[ours], figures[other])
            spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
            print(f"[{ours}] over [{other}]: {np.median(ratios):.2f} ({spread})")


def compared_figures():
    yield "decode after 128, Tercet, tokens/s", "decode after 128, bandwidth limit"
    for work, depth in product(("prefill of", "decode after"), DEPTHS):
        yield f"{work} {depth}, Tercet, tokens/s", f"{work} {depth}, llama.cpp, tokens/s"
    pairs = [
        ("no drafts, top-p", "no drafts"),
        ("drafts", "no drafts"),
        ("drafts, through the stack", "drafts"),
    ]
    for streams, pair in product((1, 8), pairs):
        yield [f"essays at {streams}, {way}, tokens/s" for way in pair]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL)
    parser.add_argument("--gguf", help="the same model, for llama-cpp-python")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with start_stack(args.model) as stack:
        services = psutil.Process(stack.process.pid).children()
        resident = sum(each.memory_info().rss for each in services)
        print(f"idle memory of the four services: {resident / 1e9:.2f} GB resident")
        asyncio.run(measure(args, stack))


if __name__ == "__main__":
    main()
