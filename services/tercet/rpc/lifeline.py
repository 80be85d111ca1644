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
_ORPHAN_GRACE_SECONDS = 2


class State(StrEnum):
    """What a loaded service says of itself."""

    SERVING = "tercet:serving"
    WAITING = "tercet:waiting"  # on another service, so a restart would not help
    BROKEN = "tercet:broken"


def report(state: State) -> None:
    """Tell the supervisor, if there is one."""
    if SUPERVISED_VARIABLE in os.environ:
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), f"{state}\n".encode())


def end_with_supervisor() -> None:
    """Stop this process once the supervisor is gone, if there is one."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_ORPHAN_GRACE_SECONDS)
        os._exit(1)

    if SUPERVISED_VARIABLE in os.environ:
        threading.Thread(target=wait, name="lifeline", daemon=True).start()
