"""Times the parser in process: CPU time for each 4-character chunk of one growing call.

python -m benchmarks.parser_speed [--max-bytes N] [--format NAME]...
"""

import argparse
import json
import time
from collections.abc import Callable

from tercet.parser.events import CallEnd, Content, Context
from tercet.parser.resolve import Resolver

CHUNK_CHARACTERS = 4
SIZES = (1_000, 100_000, 1_000_000, 10_000_000)
TOOLS = {"save": {"properties": {"text": {"type": "string"}, "rows": {"type": "array"}}}}
CODE = 'if depth < 3:\n    print("level", rows[depth], {"ok": True})\n'
ROW = {"id": 4821, "city": "Tromsø", "open": True, "north": 69.65, "east": 18.96}


def text(size: int) -> str:
    return CODE * (size // len(CODE))


def rows(size: int) -> list[object]:
    return [ROW] * (size // len(json.dumps(ROW)))


def hermes(arguments: object) -> str:
    return f"<tool_call>\n{json.dumps({'name': 'save', 'arguments': arguments})}\n</tool_call>"


def qwen(key: str, value: str) -> str:
    parameter = f"<parameter={key}>\n{value}\n</parameter>"
    return f"<tool_call>\n<function=save>\n{parameter}\n</function>\n</tool_call>"


WORKLOADS: dict[tuple[str, str], Callable[[int], str]] = {
    ("hermes", "string"): lambda size: hermes({"text": text(size)}),
    ("hermes", "nested"): lambda size: hermes({"rows": rows(size)}),
    ("hermes", "prose"): text,
    ("qwen3_coder", "string"): lambda size: qwen("text", text(size)),
    ("qwen3_coder", "nested"): lambda size: qwen("rows", json.dumps(rows(size))),
    ("pythonic", "string"): lambda size: f"[save(text={text(size)!r})]",
    ("pythonic", "nested"): lambda size: f"[save(rows={rows(size)!r})]",
    ("gemma4", "string"): lambda size: (
        f'<|tool_call>call:save{{text:<|"|>{text(size)}<|"|>}}<tool_call|>'
    ),
}


def microseconds_per_chunk(format_name: str, output: str) -> float:
    """The best of a few runs. Each includes making the parser and checking the whole call."""
    detection = Resolver(None).resolve(format_name)
    chunks = [output[at : at + CHUNK_CHARACTERS] for at in range(0, len(output), CHUNK_CHARACTERS)]
    best = float("inf")
    for _ in range(max(1, min(20, 300_000 // len(output)))):
        started = time.process_time()
        parser = detection.new_parser(Context(TOOLS))
        last = []
        for chunk in chunks:
            last = parser.feed(chunk) or last
        last += parser.finish()
        best = min(best, time.process_time() - started)
        assert isinstance(last[-1], CallEnd | Content), "the call was aborted"
    return best / len(chunks) * 1e6


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--max-bytes", type=int, default=SIZES[-1])
    flags.add_argument("--format", action="append")
    options = flags.parse_args()
    sizes = [size for size in SIZES if size <= options.max_bytes]
    print(f"{'µs a chunk':<22}" + "".join(f"{size:>12,}" for size in sizes))
    for (name, shape), write in WORKLOADS.items():
        if name in (options.format or [name]):
            times = [microseconds_per_chunk(name, write(size)) for size in sizes]
            print(f"{name + ' ' + shape:<22}" + "".join(f"{each:>12.2f}" for each in times))


if __name__ == "__main__":
    main()
