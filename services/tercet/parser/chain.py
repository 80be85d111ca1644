"""Composes a parser for reasoning with one for calls, when either of them is a plugin class."""

from collections.abc import Sequence

from tercet.parser.events import Content, Event, Parser, Span


class Chain:
    """Gives the second parser what the first takes for content."""

    def __init__(self, first: Parser, second: Parser) -> None:
        self._first = first
        self._second = second
        self._passed_length = 0
        self._shift = 0

    def feed(self, text: str, control_spans: Sequence[Span] | None = None) -> list[Event]:
        return self._pass_on(self._first.feed(text, control_spans))

    def finish(self, *, cut_off: bool = False) -> list[Event]:
        events = self._pass_on(self._first.finish(cut_off=cut_off))
        return events + self._shifted(self._second.finish(cut_off=cut_off))

    def _pass_on(self, events: list[Event]) -> list[Event]:
        passed: list[Event] = []
        for event in events:
            if isinstance(event, Content):
                self._passed_length += len(event.text)
                self._shift = event.end_offset - self._passed_length
                passed += self._shifted(self._second.feed(event.text))
            else:
                passed.append(event)
        return passed

    def _shifted(self, events: list[Event]) -> list[Event]:
        """The second parser counts only what it was given, and offsets count the whole output."""
        for event in events:
            event.end_offset += self._shift
        return events
