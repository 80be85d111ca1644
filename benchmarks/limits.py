"""How fast each limit refuses under a memory cap, and what ten times the usual input costs.

The model is tiny, so that its own time hides nothing. Linux only. Run it as
`python -m benchmarks.limits`; it fails if a refusal takes a second or cost outgrows the input.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from tests.operations.inputs import DIMENSIONS, Dimension, send
from tests.processes import SERVICES, Stack, start_stack
from tests.tiny_models import write_model

HEADROOM_BYTES = 512 * 2**20
MAX_REFUSAL_SECONDS = 1
MAX_COST_RATIO = 20


def cap_memory(stack: Stack) -> None:
    for name in SERVICES:
        process = stack.process_of(name)
        cap = process.memory_info().data + HEADROOM_BYTES
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))


def seconds_for(stack: Stack, dimension: Dimension, size: int, *, refused: bool) -> float:
    request = dimension.build(size)
    started = time.perf_counter()
    refusal = send(stack, dimension, request)
    assert (refusal is not None) == refused, f"{dimension} at {size:,}: {refusal}"
    return time.perf_counter() - started


def main() -> None:
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        model = write_model(Path(folder), "llama", max_position_embeddings=32_768)
        with start_stack(model) as stack:
            cap_memory(stack)
            print("| Input | Refused at | ms | Usual | ms | Ten times that, ms |")
            print("|---" * 6 + "|")
            for each in DIMENSIONS:
                refusal = seconds_for(stack, each, each.too_much, refused=True)
                row = f"| {each} | {each.too_much:,} | {refusal * 1000:.0f} |"
                ratio = 1.0
                if each.usual:
                    # Sizes differ a little, so that no cache has the answer.
                    usual, tenfold = (
                        min(
                            seconds_for(stack, each, size + step, refused=False) for step in (0, -1)
                        )
                        for size in (each.usual, 10 * each.usual)
                    )
                    ratio = tenfold / usual
                    row += f" {each.usual:,} | {usual * 1000:.1f} | {tenfold * 1000:.1f} |"
                print(row)
                if refusal > MAX_REFUSAL_SECONDS or ratio > MAX_COST_RATIO:
                    failed.append(str(each))
    if failed:
        sys.exit(f"Too slow: {', '.join(failed)}")


if __name__ == "__main__":
    main()
