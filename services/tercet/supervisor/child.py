"""One service's process, restarted when it dies or stops answering."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import structlog

from tercet.errors import SetupError
from tercet.rpc.lifeline import FAILURE_PREFIX, SUPERVISED_VARIABLE, State

_WATCHDOG_TICKS = 30
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}

log = structlog.get_logger()


@dataclass(frozen=True)
class RestartPolicy:
    """When to restart a service, and when to stop trying."""

    first_delay_seconds: float = 0.25  # doubled after each early end
    max_early_ends: int = 5
    settled_seconds: float = 10  # An end before this much service is early.
    silent_seconds: float = 30


class Child:
    """A supervised service."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        policy: RestartPolicy = RestartPolicy(),
    ) -> None:
        self.name = name
        self.has_served = asyncio.Event()
        self._command = command
        self._environment = {**os.environ, **environment, SUPERVISED_VARIABLE: "1"}
        self._policy = policy
        self._process: asyncio.subprocess.Process | None = None
        self._failure: str | None = None
        self._loaded_at: float | None = None
        self._silent_ticks = 0

    async def keep_running(self) -> None:
        """Run the service until cancelled, which leaves its process for `stop`.

        Raises:
            SetupError: It failed on its first start, or again and again.
        """
        early_ends = 0
        while True:
            ending = await self._run_once()
            if not self.has_served.is_set():
                raise SetupError(
                    self._failure or f"The {self.name} service {ending} as it started."
                )
            served_seconds = time.monotonic() - self._loaded_at if self._loaded_at else 0
            early_ends = 0 if served_seconds >= self._policy.settled_seconds else early_ends + 1
            if early_ends >= self._policy.max_early_ends:
                raise SetupError(
                    f"Giving up: the {self.name} service ended {early_ends} times in a row soon "
                    f"after starting. The last time it {ending}. {self._failure or ''}".rstrip()
                )
            delay = self._policy.first_delay_seconds * 2**early_ends
            log.warning("restarting", child=self.name, cause=self._failure or ending, delay=delay)
            await asyncio.sleep(delay)

    async def stop(self, grace_seconds: float) -> None:
        """Ask the process to drain, and kill it if it has not ended in time."""
        if self._process is None:
            return
        with suppress(ProcessLookupError, TimeoutError):
            self._process.terminate()
            await asyncio.wait_for(self._process.wait(), grace_seconds)
        self.kill()
        await self._process.wait()

    def kill(self) -> None:
        """End the process now."""
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()

    async def _run_once(self) -> str:
        """Run one process to its end, and say how it ended."""
        self._failure = self._loaded_at = None
        self._silent_ticks = 0
        self._process = process = await asyncio.create_subprocess_exec(
            *self._command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=self._environment,
            limit=sys.maxsize,  # A plugin may print a line of any length.
            # Ctrl-C then reaches only the supervisor, which stops the services in order.
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        async with asyncio.TaskGroup() as tasks:
            watchdog = tasks.create_task(self._kill_when_silent())
            async for line in process.stdout:
                self._hear(line.decode(errors="replace").rstrip())
            status = await process.wait()
            watchdog.cancel()
        process.stdin.close()
        if status < 0:
            return f"was killed by {_SIGNAL_NAMES.get(-status, f'signal {-status}')}"
        return f"exited with status {status}"

    def _hear(self, line: str) -> None:
        if line.startswith(FAILURE_PREFIX):
            self._failure = f"{self._failure or ''}\n{line.removeprefix(FAILURE_PREFIX)}".strip()
        elif line in tuple(State):
            self._loaded_at = self._loaded_at or time.monotonic()
            self._silent_ticks = 0
            if line == State.SERVING:
                self.has_served.set()
        else:
            print(line, file=sys.stderr)

    async def _kill_when_silent(self) -> None:
        # Ticks are counted, so that time for which the supervisor itself was paused is not.
        while self._silent_ticks < _WATCHDOG_TICKS:
            await asyncio.sleep(self._policy.silent_seconds / _WATCHDOG_TICKS)
            if self._loaded_at:
                self._silent_ticks += 1
        self._failure = f"The {self.name} service stopped answering."
        self.kill()
