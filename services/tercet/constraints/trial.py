"""Compiles a grammar that may be slow in a child process first, where it can be stopped.

llguidance cannot be interrupted, and its own limits miss work that grows with the square of a
definition's length, or with repetitions inside each other.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from threading import Thread

from tercet.errors import InvalidInputError, check_limit

MAX_COMPILE_MILLISECONDS = 500
"""Of CPU time, so that a busy machine refuses no more than an idle one."""

# Hundreds of tools make many short definitions, which take longer but only in proportion.
_SHORT_DEFINITION = 1_000
_SHORT_CHARACTERS_A_MILLISECOND = 300

_POLL_SECONDS = 0.01


def check_in_child(module: str, lark: str) -> None:
    """Refuse `lark` if it takes too long in `module`, whose main program calls `report_time`."""
    command = [sys.executable, "-P", "-m", module]
    child = subprocess.run(command, input=lark.encode(), capture_output=True, check=False)
    if child.returncode:
        raise InvalidInputError(
            f"The grammar cannot be used: its compiler ended with status {child.returncode}.",
            reason="INVALID_GRAMMAR",
        )
    spent = int(child.stdout)
    check_limit("milliseconds to compile the grammar", spent, _allowed_milliseconds(lark))


def report_time(compile_lark: Callable[[str], object]) -> None:
    """Compile the grammar on stdin until that is done or over the limit, and print the time."""
    lark = sys.stdin.buffer.read().decode()
    work, limit = Thread(target=compile_lark, args=(lark,)), _allowed_milliseconds(lark)
    started, spent = time.process_time(), 0
    work.start()
    while work.is_alive() and spent <= limit:
        work.join(_POLL_SECONDS)
        spent = int((time.process_time() - started) * 1000)
    os.write(sys.stdout.fileno(), b"%d" % spent)
    os._exit(0)


def _allowed_milliseconds(lark: str) -> int:
    short = sum(length for length in map(len, lark.split("\n")) if length <= _SHORT_DEFINITION)
    return max(MAX_COMPILE_MILLISECONDS, short // _SHORT_CHARACTERS_A_MILLISECOND)
