"""Tool-calling accuracy with everything on, beside float32 with no grammar and no drafts.

    python -m benchmarks.bfcl FOLDER

FOLDER holds questions from the Berkeley Function Calling Leaderboard (Gorilla project, Apache-2.0)
as CATEGORY.jsonl, with their answers in possible_answer/. Scoring is simpler than the
leaderboard's: strings are compared by their letters and digits, and types are not checked.
"""

import argparse
import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations
from pathlib import Path

import grpc

from tercet.client import Client, to_tool
from tercet.v1 import inference_pb2, parser_pb2, tokenizer_pb2
from tercet.v1.inference_pb2_grpc import InferenceServiceStub
from tercet.v1.parser_pb2_grpc import ParserServiceStub
from tercet.v1.tokenizer_pb2_grpc import TokenizerServiceStub
from tests.processes import DEFAULT_MODEL, start_stack

CATEGORIES = ("simple_python", "multiple", "parallel", "irrelevance")
MAX_TOKENS = 300
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


def read_questions(folder, category):
    """Each is (messages, tools, wanted calls). An irrelevant question wants none."""

    def rename_type(node):
        kind = node.get("type")
        return node | {"type": _JSON_TYPES.get(kind, kind)} if isinstance(kind, str) else node

    answers = {}
    if category != "irrelevance":
        with (folder / "possible_answer" / f"{category}.jsonl").open() as lines:
            answers = {row["id"]: row["ground_truth"] for row in map(json.loads, lines)}
    with (folder / f"{category}.jsonl").open() as lines:
        rows = [json.loads(line, object_hook=rename_type) for line in lines]
    return [
        (row["question"][0], list(map(to_tool, row["function"])), answers.get(row["id"], []))
        for row in rows
    ]


def call_with_grammar(stack, messages, tools):
    with Client(stack.address) as client:
        return client.chat(messages, tools=tools, temperature=0, max_tokens=MAX_TOKENS)


def call_freely(stack, messages, tools):
    """Render, generate, decode and parse by hand, which leaves out BuildGrammar."""
    tokenizer, inference, parser = (
        stub(grpc.insecure_channel(stack.address_of(name)))
        for name, stub in (
            ("tokenizer", TokenizerServiceStub),
            ("inference", InferenceServiceStub),
            ("parser", ParserServiceStub),
        )
    )
    turns = [turn | {"role": f"ROLE_{turn['role'].upper()}"} for turn in messages]
    prompt = tokenizer.RenderChat(tokenizer_pb2.RenderChatRequest(messages=turns, tools=tools))
    request = inference_pb2.GenerateRequest(
        prompt_ids=prompt.ids, max_tokens=MAX_TOKENS, sampling={"temperature": 0}
    )
    ids = [token for response in inference.Generate(request) for token in response.ids]
    (text,) = tokenizer.Decode(tokenizer_pb2.DecodeRequest(inputs=[{"ids": ids}])).texts
    context = {"tools": tools, "prompt_tail": prompt.prompt_tail}
    return parser.Parse(parser_pb2.ParseRequest(context=context, output={"text": text}))


def agrees(given, wanted):
    """In a wanted object each key lists its accepted values, and "" lets it be left out."""
    match given, wanted:
        case dict(), dict():
            accepted = (
                any(agrees(given.get(key, ""), value) for value in wanted.get(key, ()))
                for key in given | wanted
            )
            return all(accepted)
        case list(), list():
            return len(given) == len(wanted) and all(map(agrees, given, wanted))
        case str(), str():
            return re.sub(r"[\W_]", "", given.lower()) == re.sub(r"[\W_]", "", wanted.lower())
    return given == wanted


def is_right(call, stack, question):
    messages, tools, wanted = question
    reply = call(stack, messages, tools)
    if not wanted and reply.invalid_calls:
        return False  # A call to a tool that was not offered is still a call.
    made = [{each.name: json.loads(each.arguments_json)} for each in reply.message.tool_calls]
    wanted = [{name: [arguments] for name, arguments in each.items()} for each in wanted]
    return len(made) == len(wanted) and any(agrees(list(o), wanted) for o in permutations(made))


WAYS = {
    "everything on": (call_with_grammar, []),
    "float32, unconstrained": (call_freely, ["--precision", "float32", "--no-drafts"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    for name, (call, flags) in WAYS.items():
        with start_stack(args.model, *flags) as stack, ThreadPoolExecutor(16) as pool:
            for category in CATEGORIES:
                questions = read_questions(args.folder, category)
                right = sum(pool.map(partial(is_right, call, stack), questions))
                print(f"{name}, {category}: {right} of {len(questions)}", flush=True)


if __name__ == "__main__":
    main()
