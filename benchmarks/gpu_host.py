"""The host's time for a step on a GPU, with the device's work left out. It needs no GPU.

    python -m benchmarks.gpu_host [--streams 64]

It times the engine's real loop: scheduling, drafting, layout, the picker's feeds and delivery.
Where CUDA's libraries are found, ONNX Runtime's own calls are in it too, less the reads that wait
for the device. Otherwise sessions do nothing. Figures are the thread's CPU time.
"""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from tercet.inference.architectures.load import load_checkpoint
from tercet.inference.engine.picking import GROUP_TOKENS
from tercet.inference.engine.request import Request
from tercet.inference.engine.sampling import Sampling
from tercet.inference.engine.scheduler import Scheduler
from tercet.inference.engine.sequence import Sequence
from tercet.inference.engine.worker import Worker
from tercet.inference.gpu import convert
from tercet.inference.gpu.cuda import Cuda
from tercet.inference.gpu.nvidia import has_nvidia_gpu
from tercet.inference.gpu.picker import Picker
from tercet.inference.gpu.runtime import GpuRuntime
from tercet.inference.graph.writer import temporary_graph
from tercet.model.locate import locate_model
from tests.tiny_models import write_model

VOCABULARY, PROMPT_TOKENS, WARM_STEPS, TIMED_STEPS = 100_352, 520, 50, 400
SAMPLINGS = {
    "greedy": Sampling(temperature=0),
    "temperature 1": Sampling(),
    "top-k 40, top-p 0.9": Sampling(top_k=40, top_p=0.9),
}


class Idle:
    """A session, its binding or a value. It knows only how many rows it has."""

    name = "result"

    def __init__(self, rows=0):
        self._rows, self._outputs = rows, {}

    def shape(self):
        return self._rows, VOCABULARY // GROUP_TOKENS, GROUP_TOKENS

    def io_binding(self):
        return Idle()

    def bind_ortvalue_input(self, name, value):
        self._rows = value.shape()[0]

    def bind_cpu_input(self, name, array):
        if name in ("rows", "logits_indices"):
            self._rows = len(array)

    def bind_output(self, name, *_):
        self._outputs[name] = self

    def get_outputs(self):
        return list(self._outputs.values()) or [self]

    def __getattr__(self, name):
        return lambda *_: []


class NoDevice(Cuda):
    """CUDA's sizes and limits, with nothing behind them."""

    def __init__(self, device_id):
        self.device_id, self.half, self._from_ampere = device_id, np.dtype(np.float16), True

    def session(self, graph, *, capture=False):
        return Idle()

    def zeros(self, shape, dtype):
        return Idle(shape[0])

    def stage(self, binding, feeds):
        return lambda step: None

    def read(self, value):
        return np.zeros((value.shape()[0], 3), np.float32)


class Clock:
    """The thread's time outside a provider's `read`, whose results it makes random."""

    def __init__(self, provider):
        self._read, provider.read = provider.read, self._random_results
        self._random = np.random.default_rng(0)
        self._reading = 0.0
        self.read_times = []

    def milliseconds(self):
        return 1000 * (time.thread_time() - self._reading)

    def _random_results(self, value):
        self.read_times.append(self.milliseconds())
        started = time.thread_time()
        results = np.ones_like(self._read(value))
        results[:, 0] = self._random.integers(VOCABULARY, size=len(results))
        self._reading += time.thread_time() - started
        return results


def load_model(provider, streams):
    """A replay costs the host the same however many layers it has, so only the head is large."""
    with TemporaryDirectory() as folder:
        write_model(Path(folder), "llama", vocab_size=VOCABULARY)
        checkpoint = load_checkpoint(locate_model(folder, weights=True))
        model = checkpoint.architecture
        plan = convert.make_plan(provider, model, "float16")
        with temporary_graph(partial(convert.write_model, checkpoint, plan, VOCABULARY)) as graph:
            runtime = GpuRuntime(provider, Picker(provider), graph, model, plan, VOCABULARY, 256)
    runtime.make_store(streams * model.context_tokens)
    return runtime


def time_steps(runtime, clock, sampling, streams):
    """Each step's milliseconds, and those between the model's launch and the first read."""
    worker = Worker(runtime, Scheduler(runtime.info), deliver=lambda _: None)
    for prompt in np.random.default_rng(0).integers(VOCABULARY, size=(streams, PROMPT_TOKENS)):
        worker._add(Sequence(Request(prompt.tolist(), 1000, sampling)))
    pick, totals, overlaps = runtime._picker.pick, [], []

    def timed_pick(*arguments):
        launched, clock.read_times = clock.milliseconds(), []
        answers = pick(*arguments)
        overlaps.append(clock.read_times[0] - launched)
        return answers

    with patch.object(runtime._picker, "pick", timed_pick):
        for _ in range(WARM_STEPS + TIMED_STEPS):
            started = clock.milliseconds()
            worker._hand_over(idle=not worker._step())
            totals.append(clock.milliseconds() - started)
    assert len(worker.scheduler.running) == streams, "a stream failed"
    return totals[-TIMED_STEPS:], overlaps[-TIMED_STEPS:]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--streams", type=int, default=64)
    streams = parser.parse_args().streams
    provider = (Cuda if has_nvidia_gpu() else NoDevice)(0)
    clock = Clock(provider)
    runtime = load_model(provider, streams)
    calls = "left out" if isinstance(provider, NoDevice) else "included"
    print(f"{streams} streams, ONNX Runtime's calls {calls}\n")
    print("| Sampling | Mean ms a step | Of that, while the model runs |\n|---|---|---|")
    for name, sampling in SAMPLINGS.items():
        total, overlap = map(statistics.mean, time_steps(runtime, clock, sampling, streams))
        print(f"| {name} | {total:.2f} | {overlap:.2f} |")


if __name__ == "__main__":
    main()
