"""Finds stop strings in an answer that arrives in pieces."""

from collections.abc import Iterable, Sequence

from tercet.v1.common_pb2 import Event


class StopScanner:
    """Passes events on, and ends the answer before its first stop string.

    The first is the one that is complete first, so the result is the same however the text is
    cut. Only content is scanned, and a match never spans a call or reasoning.

    Attributes:
        match: The stop string that was found, if any.
        scanned_to: The furthest offset reached, which after a match is final. It can lie beyond
            the match, since the whitespace before a call becomes content only after that call.
    """

    def __init__(self, stop_strings: Iterable[str]) -> None:
        self._stop_strings = list(stop_strings)
        self._held = ""
        self._held_end = 0
        self.match = ""
        self.scanned_to = 0

    def scan(self, events: Sequence[Event], *, last: bool) -> list[Event]:
        """Return what is safe to send, holding back text that may begin a stop string."""
        passed: list[Event] = []
        for event in events:
            if not event.HasField("content"):
                passed += [*self._release(len(self._held)), event]
                self.scanned_to = max(self.scanned_to, event.end_offset)
                continue
            self._held += event.content
            self._held_end = event.end_offset
            if found := self._first_match():
                end, start = found
                self.match = self._held[start:end]
                self.scanned_to = max(self.scanned_to, self._held_end - (len(self._held) - end))
                return passed + self._release(start)
            self.scanned_to = max(self.scanned_to, event.end_offset)
            passed += self._release(self._start_of_partial_match())
        return passed + self._release(len(self._held) if last else 0)

    def _first_match(self) -> tuple[int, int] | None:
        """The end and start of the match that ends first, and of those the longest."""
        starts = ((self._held.find(stop), stop) for stop in self._stop_strings)
        return min(
            ((start + len(stop), start) for start, stop in starts if start >= 0), default=None
        )

    def _start_of_partial_match(self) -> int:
        text = self._held
        earliest = len(text)
        for stop in self._stop_strings:
            start = text.find(stop[0], max(0, len(text) - len(stop) + 1), earliest)
            while start >= 0 and not stop.startswith(text[start:]):
                start = text.find(stop[0], start + 1, earliest)
            if start >= 0:
                earliest = start
        return earliest

    def _release(self, length: int) -> list[Event]:
        if not length:
            return []
        text, self._held = self._held[:length], self._held[length:]
        return [Event(content=text, end_offset=self._held_end - len(self._held))]
