"""What grammars cost outside the model, and how many steps they save: python -m benchmarks.grammar

Times are CPU time, so a busy machine changes them little.
"""

import json
import random
import statistics
import sys
import time

from tercet.constraints.compiler import GrammarCompiler
from tercet.parser.grammar import GrammarRequest, Tool, build_grammar
from tercet.parser.resolve import Resolver, load_model

MODELS = ("ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM2-135M-Instruct")
CATALOGUES = (1, 8, 100)
VERBS = ("get", "list", "create", "cancel", "search", "update", "send", "convert", "find", "book")
NOUNS = ("order", "flight", "invoice", "user", "file", "event", "ticket", "room", "report", "task")
FIELDS = {
    "title": ({"type": "string"}, "Quarterly review"),
    "city": ({"type": "string"}, "Porto"),
    "count": ({"type": "integer", "minimum": 1}, 12),
    "price": ({"type": "number"}, 9.5),
    "status": ({"enum": ["open", "closed", "pending"]}, "pending"),
    "include_archived": ({"type": "boolean"}, True),
    "labels": ({"type": "array", "items": {"type": "string"}}, ["red", "urgent"]),
}
PROSE = (
    "Tides are the rise and fall of the sea, caused by the pull of the Moon and the Sun.\n\n"
    'Most coasts see two "high waters" a day (about 12 hours apart), for three reasons:\n'
    "1. The Moon pulls hardest on the near side.\n2. The Earth turns under both bulges.\n"
    "3. Basins resonate, so the range differs: see `tide_table[port]` or <the almanac>.\n"
) * 2


def catalogue(count, rng):
    """Tools of four fields each, and arguments for the first."""
    names = rng.sample([f"{verb}_{noun}" for verb in VERBS for noun in NOUNS], count)
    keys = [rng.sample(list(FIELDS), 4) for _ in names]
    tools = tuple(
        Tool(
            name,
            json.dumps(
                {
                    "type": "object",
                    "description": str(rng.random()),
                    "properties": {key: FIELDS[key][0] for key in own},
                    "required": own[:2],
                }
            ),
        )
        for name, own in zip(names, keys, strict=True)
    )
    return tools, {key: FIELDS[key][1] for key in keys[0]}


def timed(function, *arguments):
    """The result, and the milliseconds that it took."""
    start = time.process_time()
    result = function(*arguments)
    return result, (time.process_time() - start) * 1000


def replay(matcher, ids):
    """The milliseconds that each token takes, and the shares that are forced and guessed."""

    def step(token):
        origin = "forced" if matcher.forced_tokens() else None
        origin = origin or ("guessed" if matcher.likely_token() == token else None)
        matcher.bitmask()
        matcher.advance(token)
        return origin

    origins, times = zip(*(timed(step, token) for token in ids), strict=True)
    return times, origins.count("forced") / len(ids), origins.count("guessed") / len(ids)


def measure(model):
    template, vocabulary = load_model(model, None, None)
    format = Resolver(template, vocabulary.markers).resolve().format
    compiler = GrammarCompiler(vocabulary, vocabulary.size, vocabulary.eos_ids)
    for count in CATALOGUES:
        tools, arguments = catalogue(count, random.Random(count))
        request = GrammarRequest(tools)
        grammar, build = timed(build_grammar, request, format, vocabulary)
        _, build_again = timed(build_grammar, request, format, vocabulary)
        _, compiling = timed(compiler.compile, grammar.constraint)
        matcher, compile_again = timed(compiler.compile, grammar.constraint)
        prose, _, _ = replay(matcher.copy(), vocabulary.encode(PROSE))
        call = json.dumps({"name": tools[0].name, "arguments": arguments})
        ids = vocabulary.encode(call)
        if "<tool_call>" in (markers := vocabulary.markers):
            inside = vocabulary.encode(f"\n{call}\n")
            ids = [markers["<tool_call>"], *inside, markers["</tool_call>"]]
        in_call, forced, guessed = replay(matcher, ids)
        print(
            f"| {format.name} | {count} | {build:.1f} / {build_again:.2f}"
            f" | {compiling:.1f} / {compile_again:.2f}"
            f" | {statistics.mean(prose):.3f} / {max(prose):.1f} | {statistics.mean(in_call):.3f}"
            f" | {forced:.0%} + {guessed:.0%} |"
        )


if __name__ == "__main__":
    print("| Format | Tools | Build, ms: first / again | Compile, ms: first / again", end=" ")
    print("| Prose token, ms: mean / worst | Call token, ms | Call tokens forced + guessed |")
    print("|---" * 7 + "|")
    for model in sys.argv[1:] or MODELS:
        measure(model)
