"""What the default precision adds to a GGUF file's own loss, as mean KL divergences.

python -m benchmarks.gguf_rounding FILE.gguf... [--original MODEL] [--tokens 256]
"""

import argparse

from benchmarks.quality import divergences, log_probabilities
from tercet.inference.cpu.convert import choose_scheme
from tests.processes import DEFAULT_MODEL


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--original", default=DEFAULT_MODEL, help="what they were made from")
    parser.add_argument("--tokens", type=int, default=256, help="of each text")
    args = parser.parse_args()
    original = log_probabilities(args.original, choose_scheme("float32"), args.tokens)
    for file in args.files:
        exact, served = (
            log_probabilities(file, choose_scheme(precision), args.tokens)
            for precision in ("float32", "int8")
        )
        print(
            f"{file}: from the original, {divergences(original, exact).mean():.4f} at float32 and "
            f"{divergences(original, served).mean():.4f} at int8; "
            f"between those two, {divergences(exact, served).mean():.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
