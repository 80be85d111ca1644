"""How a service and `tercet serve` know that the other is alive.

The service's standard input is a pipe that only the supervisor holds, so it ends however the
supervisor does. On its standard output the service reports its state, again and again.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from enum import StrEnum

SUPERVISED_VARIABLE = "TERCET_SUPERVISED"
FAILURE_PREFIX = "tercet:failed "
_ORPHAN_GRACE_SECONDS = 2


class State(StrEnum):
    """What a loaded service says of itself."""

    SERVING = "tercet:serving"
    NOT_SERVING = "tercet:not-serving"


def is_supervised() -> bool:
    """Whether `tercet serve` started this process."""
    return SUPERVISED_VARIABLE in os.environ


def report(state: State) -> None:
    """Tell the supervisor, if there is one."""
    _send(state)


def report_failure(message: str) -> None:
    """Hand the supervisor an error to print, since several services may fail for one cause."""
    for line in message.splitlines():
        _send(FAILURE_PREFIX + line)


def end_with_supervisor() -> None:
    """Stop this process once the supervisor is gone, if there is one."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_ORPHAN_GRACE_SECONDS)
        os._exit(1)

    if is_supervised():
        threading.Thread(target=wait, name="lifeline", daemon=True).start()


def _send(line: str) -> None:
    if is_supervised():
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), f"{line}\n".encode(errors="replace"))
