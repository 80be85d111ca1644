"""How long a model takes to convert, the memory that takes, and how soon it is then ready.

python -m benchmarks.models [MODEL] [--precision int8] [--no-serve]
"""

import argparse
import os
import resource
import sys
import tempfile
import time

from tercet.model.locate import locate_model
from tests.processes import DEFAULT_MODEL, run_tercet, start_stack


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--serve", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    arguments = (options.model, "--precision", options.precision)
    size = sum(f.stat().st_size for f in locate_model(options.model, weights=True).weight_files)

    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["TERCET_CACHE_DIR"] = empty_cache
        started = time.perf_counter()
        if (pull := run_tercet("pull", *arguments)).returncode:
            sys.exit(pull.stderr)
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
        print(f"tercet pull: {seconds:.1f} s to convert and load")
        print(f"peak memory: {peak / 1e9:.2f} GB, {peak / size:.2f} times the checkpoint")

        for _ in range(3 * options.serve):
            started = time.perf_counter()
            with start_stack(*arguments):
                print(f"tercet serve: ready in {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
