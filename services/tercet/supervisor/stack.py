"""The services' life together: all start at once, and the gateway stops first."""

import asyncio
import signal
from collections.abc import Callable, Sequence

import structlog

from tercet.supervisor.child import Child

_EXIT_SECONDS = 5  # beyond its drain, for a process to end

log = structlog.get_logger()


async def supervise(
    gateway: Child, backends: Sequence[Child], drain_seconds: float, on_ready: Callable[[], object]
) -> None:
    """Run the services until SIGTERM or Ctrl-C. A second signal cuts the drain short.

    Raises:
        SetupError: A service could not start, or kept dying.
    """
    children = [*backends, gateway]
    stop = asyncio.Event()

    def on_signal() -> None:
        if stop.is_set():
            for child in children:
                child.kill()
        stop.set()

    async def announce() -> None:
        for child in children:
            await child.has_served.wait()
        on_ready()

    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(on_signal))

    announcement = asyncio.create_task(announce())
    tasks = [asyncio.create_task(child.keep_running()) for child in children]
    stopped = asyncio.create_task(stop.wait())
    done, _ = await asyncio.wait([*tasks, stopped], return_when=asyncio.FIRST_COMPLETED)
    for task in (*tasks, stopped, announcement):
        task.cancel()
    outcomes = await asyncio.gather(*done, return_exceptions=True)

    # The gateway's open streams need the other three until they end.
    await gateway.stop(drain_seconds + _EXIT_SECONDS)
    await asyncio.gather(*(child.stop(drain_seconds + _EXIT_SECONDS) for child in backends))
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    log.info("stopped")
