"""The tokenizer beside tiktoken and transformers, on text that neither side has seen before.

    python -m benchmarks.tokenizer_speed [PART...] [--prose FILE] [--transformers-python PYTHON]

transformers cannot share this environment, so it runs under the Python that you name.
"""

import argparse
import json
import os
import pydoc_data.topics
import statistics
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import grpc

from tercet.model.tokenizers.find import find_tokenizer
from tercet.model.vocabulary import load_vocabulary
from tercet.tokenizer.core import Tokenizer
from tercet.tokenizer.decoder import DecodeStream
from tercet.tokenizer.service import render_chat
from tercet.v1 import tokenizer_pb2, tokenizer_pb2_grpc
from tests.processes import start_service
from tests.tokenizer.cases import GRANITE, long_conversation
from tests.tokenizer.support import conversation_of, reference_encoding, request_of, write_gguf

TRANSFORMERS_TIMER = """
import json, statistics, sys, time, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
seconds = []
for case in json.load(sys.stdin):
    start = time.perf_counter()
    tokenizer.apply_chat_template(case["messages"], case["tools"], add_generation_prompt=True)
    seconds.append(time.perf_counter() - start)
print(statistics.median(seconds))
"""


def median_seconds(work, inputs):
    seconds = []
    for each in inputs:
        start = time.perf_counter()
        work(each)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def encode(arguments):
    """MB/s on cl100k_base. Slices repeat only once the text has run out."""
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    manual = "".join(pydoc_data.topics.topics.values())
    texts = {
        "prose": arguments.prose.read_text() if arguments.prose else manual,
        "code": "".join(file.read_text(errors="replace") for file in library),
    }
    theirs, ours = reference_encoding("cl100k_base"), load_vocabulary(find_tokenizer("cl100k_base"))
    with start_service("tokenizer", "cl100k_base") as service:
        stub = stub_of(service)
        contenders = {
            "tiktoken": theirs.encode_ordinary,
            "in process": ours.encode,
            "gRPC": lambda text: stub.Encode(tokenizer_pb2.EncodeRequest(texts=[text])),
        }
        for kind, text in texts.items():
            start = 100_000
            for warm_up in contenders.values():
                warm_up(text[:start])
            for size, count in ((200, 200), (10_000, 30), (100_000, 25), (1_000_000, 3)):
                endless = text * (2 + size * count // len(text))
                slices = [endless[start + size * n : start + size * (n + 1)] for n in range(count)]
                start = (start + size * count) % len(text)
                size_mb = statistics.mean(len(each.encode()) for each in slices) / 1e6
                rates = {
                    n: size_mb / median_seconds(work, slices) for n, work in contenders.items()
                }
                cells = (f"{n} {r:.1f} ({r / rates['tiktoken']:.1f}x)" for n, r in rates.items())
                print(f"{kind} {size:>9,} characters, MB/s:", ", ".join(cells))


def chat(arguments):
    """Milliseconds from messages to ids. Every conversation, with its tools, is new."""
    tokenizer = Tokenizer(GRANITE)
    with start_service("tokenizer", GRANITE) as service:
        stub = stub_of(service)
        for turns, tools in ((50, 20), (2, 0)):
            cases = [long_conversation(seed, turns, tools) for seed in range(41)]
            requests = [request_of(conversation_of(case)) for case in cases]
            seconds = {
                "in process": median_seconds(lambda each: render_chat(tokenizer, each), requests),
                "with known tools": median_seconds(
                    lambda each: render_chat(tokenizer, each), requests[:1] * 41
                ),
                "gRPC": median_seconds(stub.RenderChat, requests),
            }
            if arguments.transformers_python:
                command = [arguments.transformers_python, "-c", TRANSFORMERS_TIMER, GRANITE]
                printed = subprocess.check_output(command, input=json.dumps(cases).encode())
                seconds["transformers"] = float(printed)
            cells = (f"{name} {each * 1e3:.3f}" for name, each in seconds.items())
            print(f"{turns} turns and {tools} tools, ms:", ", ".join(cells))

    ids = tokenizer.vocabulary.encode("".join(pydoc_data.topics.topics.values()))
    for batch in (1, 64):
        batches = [ids[at : at + batch] for at in range(0, len(ids), batch)]
        seconds = median_seconds(DecodeStream(tokenizer.decoder).feed, batches)
        print(f"streaming decode, {batch} ids at a time: {seconds / batch * 1e9:.0f} ns a token")


def load(arguments):
    """Seconds from a GGUF file with 150,000 tokens to the first ids."""
    model = find_tokenizer("o200k_base").convert()["model"]
    tokens = list(model["vocab"])[:150_000]
    known = set(tokens)
    merges = [" ".join(pair) for pair in model["merges"] if known >= {*pair, "".join(pair)}]
    fields = {"model": "gpt2", "pre": "gpt-4o", "tokens": tokens, "merges": merges}
    del model, known
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, TERCET_CACHE_DIR=folder):
        path = str(write_gguf(Path(folder, "vocabulary.gguf"), fields))
        for cache in ("empty", "filled"):
            seconds = median_seconds(lambda path: Tokenizer(path).vocabulary.encode("a"), [path])
            print(f"GGUF with {len(tokens):,} tokens, cache {cache}: {seconds:.2f} s")


def worst(arguments):
    """Seconds for 1 MB of one character."""
    for name in ("cl100k_base", "o200k_base", GRANITE):
        vocabulary = load_vocabulary(find_tokenizer(name))
        vocabulary.encode("")
        seconds = {each: median_seconds(vocabulary.encode, [each * 10**6]) for each in " a\n1"}
        print(name, ", ".join(f"{each!r} {value:.2f} s" for each, value in seconds.items()))


def stub_of(service):
    options = [("grpc.max_receive_message_length", -1)]
    return tokenizer_pb2_grpc.TokenizerServiceStub(grpc.insecure_channel(service.address, options))


def main():
    parts = {part.__name__: part for part in (encode, chat, load, worst)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--prose", type=Path, help="a long text; Python's manual by default")
    parser.add_argument("--transformers-python", help="a Python that has transformers")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
