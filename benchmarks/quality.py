"""What each precision loses: its KL divergence from float32, on prose, code and JSON.

    python -m benchmarks.quality [MODEL] [--tokens 512]

The texts come from Python's standard library. Each is read in one step.
"""

import argparse
import inspect
import json
import pydoc_data.topics
import textwrap

import numpy as np

from tercet.inference.architectures.load import load_checkpoint
from tercet.inference.cpu.convert import convert_for_cpu
from tercet.inference.cpu.runtime import CpuRuntime
from tercet.inference.graph.linear import Blockwise, LinearScheme
from tercet.inference.graph.rotated import RotatedInt8
from tercet.model.locate import locate_model
from tercet.model.vocabulary import load_vocabulary
from tests.inference.support import all_logits
from tests.processes import DEFAULT_MODEL

TEXTS = {
    "prose": pydoc_data.topics.topics["objects"] + pydoc_data.topics.topics["naming"],
    "code": inspect.getsource(textwrap.TextWrapper._wrap_chunks) + inspect.getsource(json.decoder),
    "JSON": json.dumps(
        [
            {
                "name": name,
                "description": inspect.getdoc(value),
                "line": value.__code__.co_firstlineno,
            }
            for name, value in inspect.getmembers(inspect, inspect.isfunction)
        ]
    ),
}


def log_probabilities(model, scheme, tokens):
    """For each text, the model's distribution after each of its first `tokens` tokens."""
    source = locate_model(model, weights=True)
    checkpoint, vocabulary = load_checkpoint(source), load_vocabulary(source)
    graph = convert_for_cpu(source, checkpoint, scheme)
    runtime = CpuRuntime(graph, checkpoint.architecture, str(scheme), vocabulary.size, tokens + 8)
    rows = [all_logits(runtime, vocabulary.encode(text)[:tokens]) for text in TEXTS.values()]
    logits = np.stack(rows)
    logits -= logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def divergences(exact, other):
    """The mean for each text."""
    return (np.exp(exact) * (exact - other)).sum(-1).mean(-1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL)
    parser.add_argument("--tokens", type=int, default=512, help="of each text")
    args = parser.parse_args()
    exact = log_probabilities(args.model, LinearScheme(), args.tokens)
    for scheme in (RotatedInt8(), Blockwise(8), Blockwise(4)):
        means = divergences(exact, log_probabilities(args.model, scheme, args.tokens))
        each = ", ".join(f"{name} {mean:.4f}" for name, mean in zip(TEXTS, means, strict=True))
        print(f"{scheme}: {means.mean():.4f} ({each})", flush=True)


if __name__ == "__main__":
    main()
