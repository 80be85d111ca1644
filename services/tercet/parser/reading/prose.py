"""Emits reasoning or content, without the whitespace that only frames markup."""

from tercet.parser.events import Content, Event, Reasoning
from tercet.parser.reading.source import Source

_JOINED_CHARACTERS = 4096


class ProseWriter:
    """Holds whitespace back until text follows it.

    Whitespace is dropped where it lies between markup and either end of the prose. Between two
    stretches of text it is kept, so that the text around a call does not run together.
    """

    def __init__(
        self, kind: type[Reasoning | Content], source: Source, events: list[Event], *, begun: bool
    ) -> None:
        self._kind = kind
        self._source = source
        self._events = events
        self._begun = begun
        self._after_markup = False
        self._held_from: int | None = None
        self._held_to = 0
        self._held_earlier: list[tuple[int, int]] = []

    @property
    def is_holding(self) -> bool:
        return self._held_from is not None

    @property
    def is_flowing(self) -> bool:
        """Whether the next text comes out exactly as written, but for whitespace at its end."""
        return not (self.is_holding or self._after_markup)

    def write(self, text: str) -> None:
        """Add the text that ends at the reading position."""
        end = self._source.base + self._source.position
        if end < len(text):  # The prompt's lead is not output.
            text = text[len(text) - max(end, 0) :]
        start = end - len(text)
        if visible := text.rstrip():
            start += len(visible)
            if self._held_from is not None or self._after_markup:
                visible = self._release(visible)
            self._begun = True
            self._emit(visible, start)
        if start < end:
            self._held_to = end
            if self._held_from is None:
                self._held_from = start

    def interrupt(self) -> None:
        """Note that markup came next."""
        if self._begun and self._held_from is not None:
            self._held_earlier.append((self._held_from, self._held_to))
        self._held_from = None
        self._after_markup = True

    def close(self) -> None:
        """Note the end of the output."""
        if self._held_from is not None and not self._after_markup:
            self._events.append(self._kind(self._release(""), self._held_to))

    def _emit(self, text: str, end: int) -> None:
        """Short pieces that adjoin make one event."""
        last = self._events[-1] if self._events else None
        if (
            isinstance(last, self._kind)
            and last.end_offset == end - len(text)
            and len(last.text) < _JOINED_CHARACTERS
        ):
            last.text, last.end_offset = last.text + text, end
        else:
            self._events.append(self._kind(text, end))

    def _release(self, text: str) -> str:
        """The text with the held whitespace before it."""
        for start, end in self._held_earlier:
            self._events.append(self._kind(self._source.slice(start, end), end))
        self._held_earlier.clear()
        if self._held_from is not None:
            text = self._source.slice(self._held_from, self._held_to) + text
        if self._after_markup and not self._begun:
            # Blank lines go; the first line's indentation stays.
            text = text[text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1 :]
        self._held_from, self._after_markup = None, False
        return text
