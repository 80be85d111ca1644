"""The engine's thread: schedule, run, take in the results, and hand them over."""

import queue
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import structlog

from tercet.errors import TercetError
from tercet.inference.engine import metrics
from tercet.inference.engine.request import Origin, Output
from tercet.inference.engine.runtime import Runtime
from tercet.inference.engine.scheduler import Scheduler
from tercet.inference.engine.sequence import Sequence

Delivery = list[tuple[Sequence, Output | TercetError]]

# A message costs four processes some CPU time each, so a stream's later tokens travel together,
# and the more streams there are, the more of them.
_LEAST_GATHER_SECONDS = 0.05
_GATHER_SECONDS_PER_STREAM = 0.0125
_MOST_GATHER_SECONDS = 0.1
# A program waits for the end of a call or a JSON value, so those leave only at every few turns.
# Forced tokens give them away; reasoning, prose and long strings have none.
_STRUCTURED_TURNS = 4
_STRUCTURED_TOKENS = 16

log = structlog.get_logger()


@dataclass
class Worker:
    """Other threads call `start`, `cancel`, `wake` and `stop`, which take effect between steps."""

    runtime: Runtime
    scheduler: Scheduler
    deliver: Callable[[Delivery], object]
    step_started: float | None = None
    _commands: queue.SimpleQueue[Callable[[], object]] = field(default_factory=queue.SimpleQueue)
    # Whether each live sequence has had its first output.
    _live: dict[Sequence, bool] = field(default_factory=dict)
    _ready: Delivery = field(default_factory=list)
    _gathering_since: float = 0.0
    _turn: int = 0
    _stopped: bool = False

    def start(self, sequence: Sequence) -> None:
        self._commands.put(lambda: self._add(sequence))

    def cancel(self, sequence: Sequence) -> None:
        self._commands.put(lambda: self._remove(sequence))

    def wake(self) -> None:
        """Look again at the sequences that were paused."""
        self._commands.put(lambda: None)

    def stop(self) -> None:
        self._commands.put(lambda: setattr(self, "_stopped", True))

    def run(self) -> None:
        idle = True
        while not self._stopped:
            if idle:
                self._commands.get()()
            while not self._commands.empty():
                self._commands.get()()
            idle = not self._step()
            self._hand_over(idle)

    def _add(self, sequence: Sequence) -> None:
        self._live[sequence] = False
        self.scheduler.add(sequence)
        self._collect(sequence)  # A grammar may force all of it.

    def _remove(self, sequence: Sequence) -> None:
        if self._live.pop(sequence, None) is not None:
            self.scheduler.remove(sequence)

    def _step(self) -> bool:
        batch = self.scheduler.schedule()
        if not batch:
            return False
        self.step_started = time.monotonic()
        try:
            results = self.runtime.step(list(batch.values()))
        except Exception as error:
            self._fail(batch, error)
        else:
            for (sequence, chunk), picks in zip(batch.items(), results, strict=True):
                try:
                    self.scheduler.complete(sequence, chunk, picks)
                except Exception as error:
                    self._fail([sequence], error)
                else:
                    if sequence.done or not self._live[sequence]:
                        self._collect(sequence)
        metrics.STEP_SECONDS.observe(time.monotonic() - self.step_started)
        self.step_started = None
        return True

    def _fail(self, sequences: Iterable[Sequence], error: Exception) -> None:
        if not isinstance(error, TercetError):
            log.exception("step failed")
            error = TercetError(f"The model's step failed: {error!s:.300}")
        for sequence in sequences:
            self._ready.append((sequence, error))
            self._remove(sequence)

    def _collect(self, sequence: Sequence) -> None:
        if output := sequence.take_output():
            self._ready.append((sequence, output))
            self._live[sequence] = True
            if output.finish:
                self._remove(sequence)

    def _hand_over(self, idle: bool) -> None:
        """First and last outputs leave at once, and the rest whenever enough time has passed."""
        seconds = _GATHER_SECONDS_PER_STREAM * len(self.scheduler.running)
        seconds = min(max(seconds, _LEAST_GATHER_SECONDS), _MOST_GATHER_SECONDS)
        if idle or time.monotonic() - self._gathering_since >= seconds:
            self._gathering_since = time.monotonic()
            self._turn += 1
            for sequence in list(self._live):
                structured = Origin.FORCED in sequence.origins[-_STRUCTURED_TOKENS:]
                if idle or not structured or self._turn % _STRUCTURED_TURNS == 0:
                    self._collect(sequence)
        if self._ready:
            self.deliver(self._ready)
            self._ready = []
