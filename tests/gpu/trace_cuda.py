"""Makes real CUDA sessions over stand-in libraries, and prints as JSON what each step called.

It needs a process of its own, since the libraries are found through LD_LIBRARY_PATH.
Its arguments are a folder to work in, and then MODEL:PRECISION for each case.
"""

import json
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path

from tercet.inference.engine.runtime import Chunk, Draw
from tercet.inference.engine.sampling import Sampling
from tercet.inference.gpu.cuda import Cuda
from tercet.inference.gpu.picker import Picker
from tercet.inference.gpu.picker_check import sample_draw
from tests.gpu.support import gpu_runtime
from tests.inference.support import GREEDY
from tests.tiny_models import write_model


def traced_steps(runtime, trace):
    def step(*spans, draw=Draw(0, GREEDY)):  # noqa: B008
        chunks = [
            Chunk(
                [1] * length,
                start,
                blocks(start + length),
                [replace(draw, position=start + length)],
            )
            for start, length in spans
        ]
        trace.write_text("")
        runtime.step(chunks)
        return trace.read_text().splitlines()

    def blocks(tokens):
        return list(range(-(-tokens // runtime.info.block_tokens)))

    settings = Sampling(top_k=5, top_p=0.9, repetition_penalty=2)
    demanding = sample_draw(settings, runtime.info.logits_width, masked=True)
    return {
        "prefill": step((0, 200)),
        "capture": step((600, 1), (7, 1), (9, 1)),
        "replay": step((601, 1), (8, 1), (10, 1), (0, 1)),
        "draft": step((5, 4), (9, 1)),
        "demanding": step((602, 1), (9, 1), (11, 1), draw=demanding),
    }


def main(folder, *cases):
    provider = Cuda(0)
    picker, results = Picker(provider), {}
    trace = Path(os.environ["FAKE_CUDA_TRACE"])
    for case in cases:
        name, precision = case.split(":")
        # Loading would write megabytes of trace.
        del os.environ["FAKE_CUDA_TRACE"]
        model = Path(folder, name)
        runtime = gpu_runtime(
            provider, picker, model if model.exists() else write_model(model, name), precision
        )
        os.environ["FAKE_CUDA_TRACE"] = str(trace)
        results[case] = {"info": asdict(runtime.info), **traced_steps(runtime, trace)}
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
