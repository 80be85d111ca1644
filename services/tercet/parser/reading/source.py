"""The output so far, with a reading position and ways to wait for more."""

import io
import re
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from tercet.errors import check_limit
from tercet.parser.events import Span
from tercet.parser.reading.pattern import Pattern

MAX_OUTPUT_CHARACTERS = 64_000_000

T = TypeVar("T")
Wait = Generator[None, None, T]
"""A reader: it yields to wait for more text, and returns its result."""
Sink = Callable[[str], object]

VISIBLE = re.compile(r"\S")


def discard(_: str) -> None:
    """The sink for text that is not wanted, or that will be sliced out later."""


class MalformedError(Exception):
    """The text at the reading position cannot continue a call. The message says why."""


class Source:
    """Text that arrives in chunks.

    Readers work on `text[position:]`. What lies before it is dropped from `text` with each chunk,
    so that a chunk costs the same however long the output is; `slice` and `seek` still reach it.

    Args:
        lead: The end of the prompt, to be read again. It has negative offsets.
        control_tokens: The texts that count as markers only where a control span covers them.
    """

    def __init__(self, lead: str, control_tokens: frozenset[str]) -> None:
        self.text = lead
        self.position = 0
        self.base = self._origin = -len(lead)
        self.ended = False
        self.cut_off = False
        self._length = 0
        self._history = io.StringIO(newline="")
        self._history.write(lead)
        self._control_tokens = control_tokens
        self._spans: list[Span] | None = None

    @property
    def offset(self) -> int:
        """The reading position, counted from the start of the output."""
        return self.base + self.position

    def append(self, chunk: str, control_spans: Sequence[Span] | None) -> None:
        start, self._length = self._length, self._length + len(chunk)
        if self._length > MAX_OUTPUT_CHARACTERS:
            check_limit("characters of output", self._length, MAX_OUTPUT_CHARACTERS, field="output")
        if control_spans is not None:
            if self._spans is None:
                self._spans = [(self._origin, start)]
            if control_spans:
                self._spans += sorted((start + low, start + high) for low, high in control_spans)
        self._history.write(chunk)
        self.text = self.text[self.position :] + chunk
        self.base += self.position
        self.position = 0

    def slice(self, start: int, end: int) -> str:
        """The text between two offsets."""
        if start >= self.base:
            return self.text[start - self.base : end - self.base]
        self._history.seek(start - self._origin)
        text = self._history.read(end - start)
        self._history.seek(0, io.SEEK_END)
        return text

    def seek(self, offset: int) -> None:
        """Move the reading position to text that has arrived."""
        if offset < self.base:
            self.text, self.base = self.slice(offset, self._length), offset
        self.position = offset - self.base

    def take(self, count: int = 1) -> str:
        """Consume characters that have arrived."""
        taken = self.text[self.position : self.position + count]
        self.position += len(taken)
        return taken

    def peek(self, count: int = 1) -> Wait[str]:
        """The next characters; fewer only at the end of the output."""
        while len(self.text) - self.position < count and not self.ended:
            yield
        return self.text[self.position : self.position + count]

    def skip_space(self) -> Wait[str]:
        """Consume whitespace, and give the character after it; empty at the end."""
        while True:
            if (next_one := self.text[self.position : self.position + 1]).strip():
                return next_one
            if found := VISIBLE.search(self.text, self.position):
                self.position = found.start()
                return found[0]
            self.position = len(self.text)
            if self.ended:
                return ""
            yield

    def copy_until(self, stop: re.Pattern[str], sink: Sink) -> Wait[bool]:
        """Pass text on as it arrives, up to a match. False if the output ends without one."""
        while True:
            text, start = self.text, self.position
            found = stop.search(text, start)
            self.position = end = found.start() if found else len(text)
            if end > start:
                sink(text[start:end])
            if found or self.ended:
                return found is not None
            yield

    def read_until(self, stop: re.Pattern[str]) -> Wait[str]:
        """Consume and give the text up to a match, or to the end."""
        pieces: list[str] = []
        yield from self.copy_until(stop, pieces.append)
        return "".join(pieces)

    def sees(self, literal: str) -> Wait[bool]:
        """Whether exactly this text comes next."""
        found = yield from self.accept(literal)
        if found:
            self.position -= len(literal)
        return found

    def copy_through(self, literal: str, sink: Sink) -> Wait[None]:
        """Pass text on up to exactly this text, and consume that."""
        while (yield from self.copy_until(first_of(literal[0]), sink)):
            if (yield from self.accept(literal)):
                return
            sink(self.take())
        raise MalformedError("a string is not closed")

    def accept(self, literal: str) -> Wait[bool]:
        """Consume exactly this text, if it comes next. It waits no longer than it must."""
        while (ahead := self.text[self.position : self.position + len(literal)]) != literal:
            if self.ended or not literal.startswith(ahead):
                return False
            yield
        self.position += len(literal)
        return True

    def look(self, pattern: Pattern) -> Wait[re.Match[str] | None]:
        """Match a pattern at the reading position, without consuming it."""
        while found := pattern.unfinished.match(self.text, self.position):
            if found["done"] is not None:
                break
            if self.ended:
                found = pattern.whole.match(self.text, self.position)
                break
            yield
        return None if found is None or self.is_quotation(pattern, found, self.base) else found

    def match(self, *candidates: Pattern) -> Wait[re.Match[str] | None]:
        """Consume the first of the patterns that matches at the reading position."""
        for candidate in candidates:
            if found := (yield from self.look(candidate)):
                self.position = found.end()
                return found
        return None

    def looks_at(self, candidates: Iterable[Pattern]) -> Wait[bool]:
        """Whether any of the patterns matches at the reading position."""
        for candidate in candidates:
            if (yield from self.look(candidate)):
                return True
        return False

    def is_quotation(self, pattern: Pattern, found: re.Match[str], base: int) -> bool:
        """Whether a match, in text from the offset `base`, spells a control token as plain text."""
        if self._spans is None:
            return False
        for token in _tokens_within(pattern.spelling, self._control_tokens):
            if (place := found[0].find(token)) >= 0:
                offset = base + found.start() + place
                before = bisect_right(self._spans, offset, key=lambda span: span[0])
                if offset >= self._spans[before - 1][1]:
                    return True
        return False


@lru_cache(maxsize=256)
def first_of(characters: str) -> re.Pattern[str]:
    """Finds the first of any of these characters."""
    return re.compile(f"[{re.escape(characters)}]")


@lru_cache(maxsize=1024)
def _tokens_within(spelling: str, tokens: frozenset[str]) -> tuple[str, ...]:
    return tuple(token for token in tokens if token.strip() and token in spelling)
