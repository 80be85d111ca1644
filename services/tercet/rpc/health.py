"""A server's health, as gRPC, HTTP probes and the supervisor see it."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable

import structlog
from grpc_health.v1 import health, health_pb2

from tercet.rpc import lifeline

HealthCheck = Callable[[], Awaitable[str | None]]
"""Says in a sentence what is wrong, or None when nothing is."""

_INTERVAL_SECONDS = 0.5
_BROKEN_SECONDS = 5  # for probes and logs to see the fault before the process ends
_STALE_SECONDS = 15

log = structlog.get_logger()


class Health:
    """Runs a server's checks and publishes the result."""

    def __init__(self, service_name: str, problem: str) -> None:
        self.servicer = health.aio.HealthServicer()
        self.problem: str | None = problem
        self._names = ("", service_name)
        self._checks: list[tuple[HealthCheck, bool]] = []
        self._checked_at = time.monotonic()

    def add_check(self, check: HealthCheck, *, restart: bool) -> None:
        """With `restart`, the process ends if the check keeps failing."""
        self._checks.append((check, restart))

    def problem_from_another_thread(self) -> str | None:
        """The problem, which may be that the event loop no longer runs the checks."""
        stale = time.monotonic() - self._checked_at > _STALE_SECONDS
        return self.problem or ("The event loop is stuck." if stale else None)

    async def publish(self, problem: str | None) -> None:
        """Say SERVING, or NOT_SERVING if there is a problem."""
        self.problem = problem
        statuses = health_pb2.HealthCheckResponse
        for name in self._names:
            await self.servicer.set(name, statuses.NOT_SERVING if problem else statuses.SERVING)

    async def check(self) -> bool:
        """Run the checks once. False means a fault that a restart would mend."""
        problem, broken = None, False
        for check, restart in self._checks:
            if problem := await check():
                broken = restart
                break
        if problem != self.problem and problem:
            log.warning("not serving", problem=problem)
        elif problem != self.problem:
            log.info("serving")
        await self.publish(problem)
        self._checked_at = time.monotonic()
        lifeline.report(lifeline.State.NOT_SERVING if problem else lifeline.State.SERVING)
        return not broken

    async def monitor(self) -> None:
        """Keep checking. A broken process ends, so that whatever runs it starts a new one."""
        failed_checks = 0
        while failed_checks * _INTERVAL_SECONDS < _BROKEN_SECONDS:
            await asyncio.sleep(_INTERVAL_SECONDS)
            failed_checks = 0 if await self.check() else failed_checks + 1
        log.error("exiting", problem=self.problem)
        lifeline.report_failure(self.problem or "")
        os._exit(1)  # An orderly exit would wait for the thread that hangs.
