"""Runs each language's tour against one real stack, and prints a line a language.

Every tour takes the same steps and prints `step: result`. The results are checked here, once.

    python -m clients.run_tours [LANGUAGE...]
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

import grpc

from tercet.client import key_metadata
from tercet.v1.tokenizer_pb2 import EncodeRequest
from tercet.v1.tokenizer_pb2_grpc import TokenizerServiceStub
from tests.processes import DEFAULT_MODEL, Stack, start_stack

GREETING = "Hello, 世界!"
COMMAND_SECONDS = 900  # A first build fetches and compiles its dependencies.


class Tour(NamedTuple):
    """Commands to run in the language's folder. The last one prints the results."""

    commands: list[list[str]]
    # tonic cancels by dropping the stream, and calls its own timeout a cancellation.
    cancel: str = "cancell?ed"
    deadline: str = "deadline_?exceeded"


TOURS = {
    "python": Tour([[sys.executable, "example/tour.py"]]),
    "go": Tour([["go", "run", "./example"]]),
    "typescript": Tour([["npm", "install", "--no-audit", "--no-fund"], ["npm", "run", "tour"]]),
    "java": Tour([["mvn", "--quiet", "--batch-mode", "test-compile", "exec:java"]]),
    "rust": Tour(
        [["cargo", "run", "--quiet", "--example", "tour"]],
        cancel="",
        deadline="deadlineexceeded|cancelled",
    ),
}


def main(languages: list[str]) -> int:
    if unknown := set(languages) - set(TOURS):
        sys.exit(f"There is no tour for {', '.join(unknown)}. Choose from {', '.join(TOURS)}.")
    key = secrets.token_hex()
    acceptable = ("passed",) if os.environ.get("CI") else ("passed", "skipped")
    outcomes = []
    with start_stack(DEFAULT_MODEL, env={"TERCET_API_KEY": key}) as stack:
        for language in languages or TOURS:
            outcomes.append(take_tour(language, stack, key))
            print(f"{language}: {outcomes[-1]}", flush=True)
    return 0 if all(outcome in acceptable for outcome in outcomes) else 1


def take_tour(language: str, stack: Stack, key: str) -> str:
    tour = TOURS[language]
    if not all(shutil.which(command[0]) for command in tour.commands):
        return "skipped"
    environment = {**os.environ, "TERCET_API_KEY": key, "LC_ALL": "C.UTF-8"}
    for service in ("gateway", "tokenizer", "parser"):
        environment[f"TERCET_{service.upper()}_ADDRESS"] = stack.address_of(service)

    earlier_logs = len(stack.logs())
    try:
        for command in tour.commands:
            output = subprocess.check_output(
                command,
                cwd=Path(__file__).parent / language,
                env=environment,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                timeout=COMMAND_SECONDS,
            )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        print(error, error.output, sep="\n", file=sys.stderr)
        return "failed"

    wrong = wrong_steps(output, tour, greeting_ids(stack, key))
    if not was_cancelled_in_time(stack.logs()[earlier_logs:]):
        wrong.append("cancel, as the servers saw it")
    if wrong:
        print(output, f"Wrong steps: {'; '.join(wrong)}", sep="\n", file=sys.stderr)
    return "failed" if wrong else "passed"


def wrong_steps(output: str, tour: Tour, ids: list[int]) -> list[str]:
    _, *parts = re.split(r"^(?:\x1b\[0m)*([a-z]+): ", output, flags=re.MULTILINE)
    printed = dict(zip(parts[::2], parts[1::2], strict=True))
    expected = {
        "stream": r".*Paris.*",
        "call": r'get_weather \{\s*"city": ?"Oslo"\s*\}',
        "answer": r".*17.*",
        "json": r'\{\s*"age": ?36,\s*"name": ?"Ada"\s*\}',
        "ids": re.escape(json.dumps(ids)).replace(r",\ ", "[, ]+"),
        "text": GREETING,
        "parsed": r'get_weather \{"city": "Lima"\}',
        "error": r"invalid_?argument INVALID_INPUT \S*max_tokens",
        "cancel": tour.cancel,
        "deadline": f"({tour.deadline})(\\s.*)?",
    }
    flags = re.IGNORECASE | re.DOTALL
    return [
        step
        for step, pattern in expected.items()
        if not re.fullmatch(pattern, printed.get(step, "").strip(), flags)
    ]


def greeting_ids(stack: Stack, key: str) -> list[int]:
    with grpc.insecure_channel(stack.address_of("tokenizer")) as channel:
        encode = TokenizerServiceStub(channel).Encode
        return list(
            encode(EncodeRequest(texts=[GREETING]), metadata=key_metadata(key)).results[0].ids
        )


def was_cancelled_in_time(logs: list[dict[str, str]]) -> bool:
    """Whether the last stream ended at the engine before the next step's deadline passed.

    A program's exit ends its calls too, so a later cancellation would prove nothing.
    """
    calls = [log for log in logs if log["event"] == "call"]
    streams = [call["request_id"] for call in calls if call["method"] == "ChatService/StreamChat"]
    for call in dropwhile(lambda call: call["request_id"] not in streams[-1:], calls):
        if call["method"] in ("InferenceService/Generate", "ChatService/Chat"):
            return (call["request_id"], call["code"]) == (streams[-1], "CANCELLED")
    return False


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
