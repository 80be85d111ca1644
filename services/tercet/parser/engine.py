"""The streaming parser: one engine that reads any described format."""

from collections.abc import Sequence
from typing import NamedTuple

from tercet.parser.description import Format
from tercet.parser.events import Content, Context, Event, Reasoning, Span
from tercet.parser.markers import FENCE
from tercet.parser.opening import read_opening
from tercet.parser.reading.attempts import CallFinder
from tercet.parser.reading.call_markup import CallMarkup
from tercet.parser.reading.calls import CallWriter
from tercet.parser.reading.format_markup import compile_format
from tercet.parser.reading.pattern import Pattern, scanner
from tercet.parser.reading.prose import ProseWriter
from tercet.parser.reading.source import VISIBLE, Sink, Source, Wait, discard

_MAX_INDENT = 3  # As in Markdown, where a line that is indented further is code.


class Passage(NamedTuple):
    """Further text is this kind of prose, as written, until it holds one of these characters.

    Whitespace at its end is excepted, since that may turn out to frame markup.
    """

    until: str
    reasoning: bool


class StreamParser:
    """Reads one output in one format. Nothing that a model writes makes it raise."""

    def __init__(self, format: Format, context: Context) -> None:
        opening = read_opening(format, context.prompt_tail)
        self._markers = markers = compile_format(format, bool(context.tools))
        self._source = source = Source(opening.lead, context.control_tokens)
        self._events: list[Event] = []
        self._reasoning = ProseWriter(Reasoning, source, self._events, begun=False)
        self._content = ProseWriter(Content, source, self._events, begun=opening.mid_answer)
        self._calls = CallWriter(source, self._events, context, format.id_style)
        self._finder = CallFinder(
            source, self._calls, context, markers.call_markers + markers.breaks
        )
        self._constrained = context.constrained_answer
        self._in_answer = opening.in_answer
        self._in_fence = self._past_markers = False
        self._fresh_initials = markers.fresh_initials
        if self._fresh_initials and any(each.is_bare_name for each in markers.calls):
            self._fresh_initials += "".join(name[:1] for name in context.tools)
        # While plain prose is awaited: its writer, and the characters that may begin markup.
        self._copying: tuple[ProseWriter, str | None] | None = None
        self._reader = self._read(opening.in_reasoning, fresh=not opening.mid_answer)

    @property
    def verbatim(self) -> bool:
        """Whether nothing is held back, and all further text will be content as it is written."""
        return self._past_markers and not self._content.is_holding

    @property
    def passage(self) -> Passage | None:
        """What further text is sure to be, if the parser is amid prose and holds nothing back."""
        if self._copying is None:
            return None
        writer, until = self._copying
        if until is None or not writer.is_flowing:
            return None
        return Passage("".join(sorted(set(until))), writer is self._reasoning)

    def feed(self, text: str, control_spans: Sequence[Span] | None = None) -> list[Event]:
        """Read more text. `control_spans`, if known, are all the control tokens in this text."""
        self._source.append(text, control_spans)
        next(self._reader, None)
        self._calls.flush()
        events = self._events.copy()
        self._events.clear()
        return events

    def finish(self, *, cut_off: bool = False) -> list[Event]:
        """Settle what is still undecided. `cut_off` says that a limit ended the output."""
        self._source.ended, self._source.cut_off = True, cut_off
        return self.feed("")

    def _read(self, in_reasoning: bool, *, fresh: bool) -> Wait[None]:
        if in_reasoning:
            yield from self._read_reasoning()
        yield from self._read_answer(fresh)
        self._reasoning.close()
        self._content.close()

    def _read_answer(self, fresh: bool) -> Wait[None]:
        """Read content and the markup in it. `fresh` says that no text has followed markup yet."""
        source, write = self._source, self._content.write
        while fresh or self._markers_count:
            stop = VISIBLE if fresh else self._markers.in_content
            until = self._fresh_initials if fresh else self._markers.content_initials
            self._copying = self._content, until
            found = yield from source.copy_until(stop, write)
            self._copying = None
            if not found:
                return
            if source.text[source.position] == "\n":
                fresh = yield from self._read_line_start()
            else:
                fresh = yield from self._read_markup(fresh)
                if not fresh:
                    write(source.take())
            if fresh:
                self._content.interrupt()
        yield from self._read_rest()

    @property
    def _markers_count(self) -> bool:
        """Whether any marker can still interrupt an answer that has begun."""
        return not self._constrained and bool(self._markers.calls or self._closers)

    @property
    def _closers(self) -> tuple[Pattern, ...]:
        return self._markers.answer_close if self._in_answer else self._markers.breaks

    def _read_markup(self, fresh: bool) -> Wait[bool]:
        """Read a marker, reasoning or calls, if one of them begins here."""
        source, markers = self._source, self._markers
        if (yield from source.match(*self._closers)):
            self._in_answer = False
            return True
        if not fresh:
            mid_line = source.offset <= 0 or source.slice(source.offset - 1, source.offset) != "\n"
            return (yield from self._finder.read(markers.inline_calls, mid_line=mid_line))
        if not self._in_answer:
            if (yield from source.match(*markers.reasoning_open)):
                yield from self._read_reasoning()
                return True
            # Some models close reasoning that the prompt has closed already.
            if (yield from source.match(*markers.reasoning_close)):
                return True
        if (yield from source.match(*markers.answer_open)):
            self._in_answer = True
            return True
        return (yield from self._read_line_calls(markers.calls))

    def _read_line_start(self) -> Wait[bool]:
        """Read a newline, and the calls that begin the next line if there are any."""
        source = self._source
        self._content.write(source.take())
        for _ in range(_MAX_INDENT):
            if (yield from source.accept(" ")):
                self._content.write(" ")
        return (yield from self._read_line_calls(self._markers.line_calls))

    def _read_line_calls(self, candidates: tuple[CallMarkup, ...]) -> Wait[bool]:
        """Read calls at the start of a line. A line of a fenced program is not one."""
        if self._in_fence:
            if (yield from self._source.sees(FENCE)):
                self._in_fence = False
                return False
            candidates = tuple(each for each in candidates if not each.is_bare_name)
        found = yield from self._finder.read(candidates)
        if not found and self._markers.line_calls and not self._in_fence:
            self._in_fence = yield from self._source.sees(FENCE)
        return found

    def _read_reasoning(self) -> Wait[None]:
        """Read to the end of reasoning. From a call marker on, it is held until that is known."""
        source, markers, write = self._source, self._markers, self._reasoning.write
        self._reasoning.interrupt()
        # The model may repeat an opener that the prompt has written.
        yield from source.copy_until(VISIBLE, write)
        if (yield from source.match(*markers.reasoning_open)):
            self._reasoning.interrupt()
        held_from: int | None = None
        sink: Sink = write
        while True:
            if held_from is None:
                self._copying = self._reasoning, markers.reasoning_initials
            found = yield from source.copy_until(markers.in_reasoning, sink)
            self._copying = None
            if not found:
                break
            if (yield from source.looks_at(markers.reasoning_close)):
                if held_from is not None:
                    write(source.slice(held_from, source.offset))
                yield from source.match(*markers.reasoning_close)
                self._reasoning.interrupt()
                self._content.interrupt()
                return
            if held_from is None and (yield from source.looks_at(markers.call_markers)):
                held_from, sink = source.offset, discard
            sink(source.take())
        if held_from is not None:
            source.seek(held_from)
            yield from self._rescue_calls()

    def _rescue_calls(self) -> Wait[None]:
        """Read reasoning that never closed. If the model chose to stop, a valid call ends it."""
        source, markers, write = self._source, self._markers, self._reasoning.write
        candidates = () if source.cut_off else markers.marked_calls
        while (yield from source.copy_until(markers.in_reasoning, write)):
            if (yield from self._finder.read(candidates, only_valid=True)):
                self._reasoning.interrupt()
                self._content.interrupt()
                return
            write(source.take())

    def _read_rest(self) -> Wait[None]:
        """Read an answer in which no marker counts, except for a closer at its very end."""
        source, closers = self._source, self._closers if self._in_answer else ()
        self._past_markers = not closers
        stop = scanner(closers)
        while (yield from source.copy_until(stop, self._content.write)):
            start = source.offset
            if (yield from source.match(*closers)) and not (yield from source.skip_space()):
                return
            source.seek(start)
            self._content.write(source.take())
