"""Tokens a second on a GPU at 1, 8 and 64 streams, beside what its memory's bandwidth allows.

    python -m benchmarks.gpu [MODEL...] [--device cuda] [--precision int4]

A MODEL is anything that Tercet serves, or one of the shapes in tests/tiny_models.py, which gets
seeded random weights and needs no network. Drafts are off, so that a step gives one token a stream.
"""

import argparse
import asyncio
import multiprocessing
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tercet.errors import SetupError
from tercet.inference import memory
from tercet.inference.architectures.load import load_checkpoint
from tercet.inference.devices import open_provider
from tercet.inference.gpu.nvidia import has_nvidia_gpu
from tercet.inference.gpu.provider import run_options
from tercet.inference.graph.writer import temporary_graph
from tercet.inference.served import Generation, ServedModel
from tercet.inference.settings import RuntimeSettings
from tercet.model.locate import locate_model
from tests.tiny_models import CONFIGS, write_model

# Many times any GPU's cache, and no more than WebGPU promises for a buffer.
BUFFER_BYTES, BUFFER_COUNT = 2**27, 4


def bytes_a_second(device, device_id):
    """The rate of a kernel that does nothing but read and write."""
    provider = open_provider(device, device_id)

    def write(graph):
        graph.output("y", np.float32, graph.op("Neg", graph.input("x", np.float32, [None])))

    with temporary_graph(write) as graph:
        session = provider.session(graph)
    float32, bindings = np.dtype(np.float32), [session.io_binding() for _ in range(BUFFER_COUNT)]
    for binding in bindings:
        binding.bind_ortvalue_input("x", provider.zeros([BUFFER_BYTES // 4], float32))
        binding.bind_ortvalue_output("y", provider.zeros([BUFFER_BYTES // 4], float32))
    marker, rates, runs = provider.zeros([1], float32), [], bindings * 2
    for _ in range(3):
        started = time.perf_counter()
        for binding in runs:
            session.run_with_iobinding(binding, run_options())
        provider.read(marker)
        rates.append(2 * BUFFER_BYTES * len(runs) / (time.perf_counter() - started))
    return max(rates)


async def seconds_for(model, streams, prompt_tokens, new_tokens):
    async def stream():
        prompt = random.choices(range(model.vocabulary_size), k=prompt_tokens)
        generation = Generation(prompt, new_tokens, {"temperature": 0}, ignore_eos=True)
        async for _ in await model.generate(generation):
            pass

    started = time.perf_counter()
    await asyncio.gather(*(stream() for _ in range(streams)))
    return time.perf_counter() - started


async def print_rates(name, source, settings, bandwidth, args):
    model = await ServedModel.load(source, settings, drafts=False)
    info, shape = model.engine.info, load_checkpoint(source).architecture
    context_bytes = memory.kv_bytes_per_token(shape, 2) * (args.prompt + args.tokens / 2)
    for streams in args.streams:
        await seconds_for(model, streams, args.prompt, args.tokens)  # This makes the captures.
        prefill = await seconds_for(model, streams, args.prompt, 1)
        whole = await seconds_for(model, streams, args.prompt, args.tokens + 1)
        rate = streams * args.tokens / (whole - prefill)
        step_bytes = memory.weight_bytes(shape, info.precision) + streams * context_bytes
        limit = streams * bandwidth / step_bytes
        print(
            f"| {name} | {info.precision} | {streams} | {streams * args.prompt / prefill:,.0f} "
            f"| {rate:,.0f} | {limit:,.0f} | {rate / limit:.0%} |",
            flush=True,
        )
    await model.engine.stop()


def measure(name, bandwidth, args):
    settings = RuntimeSettings(args.device, args.device_id, args.precision)
    with TemporaryDirectory() as folder:
        spec = str(write_model(Path(folder, name), name)) if name in CONFIGS else name
        asyncio.run(print_rates(name, locate_model(spec, weights=True), settings, bandwidth, args))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=["granite-4.0-350m", "smollm2-1.7b"])
    default_device = "cuda" if has_nvidia_gpu() else "webgpu"
    parser.add_argument("--device", choices=["cuda", "webgpu"], default=default_device)
    parser.add_argument("--device-id", type=int, default=0)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--streams", nargs="+", type=int, default=[1, 8, 64])
    parser.add_argument("--prompt", type=int, default=128, help="tokens in each prompt")
    parser.add_argument("--tokens", type=int, default=128, help="tokens that each stream decodes")
    args = parser.parse_args()
    # A model takes all the free memory, so each has a process of its own.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        bandwidth = pool.submit(bytes_a_second, args.device, args.device_id).result()
        print(f"{args.device}, {bandwidth / 1e9:,.0f} GB/s measured\n")
        print(
            "| Model | Precision | Streams | Prefill tokens/s | Decode tokens/s | Limit | Share |"
        )
        print("|---" * 7 + "|", flush=True)
        for name in args.models:
            pool.submit(measure, name, bandwidth, args).result()


if __name__ == "__main__":
    try:
        main()
    except SetupError as error:
        sys.exit(str(error))
