"""Damages replies at random, and checks that the parser's promises still hold.

python -m tests.parser.fuzz SECONDS [FIRST_SEED]
"""

import random
import re
import sys
import time
from dataclasses import replace

from tercet.parser.families import BUILT_IN
from tercet.parser.generic import GENERIC
from tests.parser.reading import NO_MODEL, TOOLS, read
from tests.parser.writing import PIECES, random_calls, random_text, write_reply

FORMATS = [format for format in (*BUILT_IN, GENERIC) if format.calls]
NOISE = [*PIECES, "\r", "\0", "\\u", "\\ud83d", "\\N{", "1e999", "NaN", '"name"', "now", "\u2028"]
HEADER = "<|assistant|>"
CANARY = "Ω"


def damage(text, rng):
    pieces = re.findall(r"<[^<>]*>|\w+|.", text, re.DOTALL) or [""]
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randrange(len(pieces)), rng.randrange(len(pieces))
        pieces[at] = rng.choice(
            [
                "",
                rng.choice(NOISE),
                pieces[at] + rng.choice(NOISE),
                pieces[other],
                "".join(pieces[other : other + rng.randint(1, 30)]),
                pieces[at][: rng.randint(0, 4)],
            ]
        )
    return "".join(pieces)


def check(seed):
    """One damaged reply: nothing raises, chunking changes nothing, and no text is lost."""
    rng = random.Random(seed)
    format = GENERIC if rng.random() < 0.15 else rng.choice(FORMATS)
    format = replace(NO_MODEL.resolve(format.name).format, turn_start=HEADER)
    text = "".join(
        write_reply(
            format,
            rng.choice(format.calls),
            random_text(rng) if rng.random() < 0.3 else "",
            random_text(rng) if rng.random() < 0.4 else "",
            random_calls(rng, rng.randint(0, 3)),
        )
        for _ in range(rng.randint(1, 2))
    )
    text = damage(text, rng)
    cut_off = rng.random() < 0.3
    text = text[: rng.randint(0, len(text))] if cut_off else text + rng.choice(["", f" {CANARY}"])
    regions = [each.open[0] for each in (format.reasoning, format.answer) if each]
    tails = ["", "", "So", *regions, format.calls[0].open, ">>>", text[: rng.randint(0, 40)]]
    options = {
        "cut_off": cut_off,
        "prompt_tail": rng.choice(["", HEADER]) + rng.choice(tails),
        "constrained_answer": rng.random() < 0.1,
        "tools": TOOLS if rng.random() < 0.9 else {},
    }
    try:
        result = read(format, text, **options)
        assert all(name in options["tools"] for name, _ in result.calls)
        assert CANARY not in text or CANARY in repr(result)
    except Exception as error:
        error.add_note(f"seed {seed}: {format.name} {text!r} {options | {'tools': ...}}")
        raise


if __name__ == "__main__":
    deadline = time.monotonic() + float(sys.argv[1])
    seed = first = int(sys.argv[2]) if sys.argv[2:] else 0
    while time.monotonic() < deadline:
        check(seed)
        seed += 1
    print(f"{seed - first} outputs, no fault")
