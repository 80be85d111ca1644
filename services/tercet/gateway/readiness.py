"""Keeps track of whether the services are healthy and agree on the model."""

import asyncio
import contextvars
import time

from tercet.errors import OverloadedError, TercetError, UnavailableError
from tercet.gateway.backends import Backends
from tercet.gateway.served_model import ServedModel

# A proxy can swap a service for one with another model, with no outage to give it away.
_DESCRIBE_EVERY_SECONDS = 30
_DESCRIBE_TIMEOUT_SECONDS = 3
# A probe costs the four processes some milliseconds of CPU time, which the engine could use.
_PROBE_EVERY_SECONDS = 3


class Readiness:
    """The served model, for as long as all is well. After any outage it is asked for afresh."""

    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self._model: ServedModel | None = None
        self._described_at = self._probed_at = 0.0
        self._probe: asyncio.Task[ServedModel | TercetError] | None = None

    async def model(self) -> ServedModel:
        return self._model or await self.check()

    async def check(self) -> ServedModel:
        """Ask the services now. Callers share a probe that is under way.

        Raises:
            UnavailableError: A service is not serving.
            SetupError: The services disagree on the model.
        """
        if self._probe is None or self._probe.done():
            # An empty context keeps one caller's deadline and request id out of the shared probe.
            self._probe = asyncio.create_task(self._ask(), context=contextvars.Context())
        outcome = await asyncio.shield(self._probe)
        if isinstance(outcome, TercetError):
            raise outcome
        return outcome

    async def problem(self) -> str | None:
        """For polling. While all is well and connected, the services are seldom asked."""
        is_recent = time.monotonic() < self._probed_at + _PROBE_EVERY_SECONDS
        if self._model and is_recent and self._backends.are_connected():
            return None
        try:
            await self.check()
        except TercetError as error:
            return str(error)
        return None

    async def _ask(self) -> ServedModel | TercetError:
        self._probed_at = time.monotonic()
        try:
            await self._backends.check_health()
            if not self._model or time.monotonic() > self._described_at + _DESCRIBE_EVERY_SECONDS:
                await self._describe()
        except TercetError as error:
            self._model = None
            return error
        return self._model or UnavailableError("The services did not describe their model.")

    async def _describe(self) -> None:
        """A service that is too busy to answer is still the one that answered before."""
        try:
            async with asyncio.timeout(_DESCRIBE_TIMEOUT_SECONDS):
                self._model = await self._backends.describe()
        except (OverloadedError, TimeoutError):
            return
        self._described_at = time.monotonic()
