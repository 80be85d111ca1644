"""Decides whether the text at the reading position is calls, invalid calls, or neither."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tercet.parser.description import Cue
from tercet.parser.events import Context
from tercet.parser.reading.call_markup import CallMarkup
from tercet.parser.reading.calls import CallWriter
from tercet.parser.reading.pattern import Pattern
from tercet.parser.reading.section import SectionReader
from tercet.parser.reading.source import MalformedError, Source, Wait

_SENTENCE_GOES_ON = re.compile(r" \w|[`'\".,;)]")
_WORD_CHARACTERS = 64


class _Failure(NamedTuple):
    """An attempt that must be reported as an invalid call, unless another syntax reads its text."""

    end: int
    reader: SectionReader
    problem: str


class CallFinder:
    """Tries each syntax in turn, going back to the start while nothing has been emitted.

    Args:
        openers: The markers at which a malformed call is over, closed or not.
    """

    def __init__(
        self, source: Source, calls: CallWriter, context: Context, openers: tuple[Pattern, ...]
    ) -> None:
        self._source = source
        self._calls = calls
        self._context = context
        self._openers = openers
        # What a failed attempt has read is ordinary text. Not trying again within it keeps the
        # time linear, and keeps the parts of an ordinary JSON document from passing for calls.
        self._tried_up_to = source.offset

    def read(
        self, candidates: Iterable[CallMarkup], *, mid_line: bool = False, only_valid: bool = False
    ) -> Wait[bool]:
        """Read calls, if they begin here.

        Args:
            mid_line: Prose comes before, so a marker may be a word of the sentence.
            only_valid: Even a marker counts only if a runnable call follows it.
        """
        source, start = self._source, self._source.offset
        retrying = start < self._tried_up_to
        failures: list[_Failure] = []
        first = yield from source.peek()
        for markup in candidates:
            if markup.initials and first not in markup.initials:
                continue
            certain = markup.syntax.cue is Cue.MARKER and not only_valid
            if (retrying and not certain) or not (yield from self._is_cued(markup, first)):
                continue
            unwraps = not self._context.constrained_answer
            reader = SectionReader(source, self._calls, markup, unwraps=unwraps)
            self._calls.attempt(held=only_valid or markup.is_bare_name)
            try:
                yield from reader.read()
            except MalformedError as error:
                if self._calls.committed:
                    yield from self._abort(reader, str(error))
                    return True
                if certain or (self._is_cut_off() and self._calls.names_offered_tool):
                    failures.append(_Failure(source.offset, reader, str(error)))
            else:
                if certain or self._calls.committed:
                    self._calls.commit()
                    return True
            self._tried_up_to = max(self._tried_up_to, source.offset)
            source.seek(start)
        if not failures:
            return False
        return (yield from self._give_up(max(failures, key=lambda each: each.end), mid_line))

    def _is_cued(self, markup: CallMarkup, first: str) -> Wait[bool]:
        if markup.cue:
            return (yield from self._source.looks_at(markup.cue))
        if not markup.is_bare_name:
            return bool(first)
        for name in self._context.tools:
            if name[:1] == first and (yield from self._source.sees(name)):
                return True
        return False

    def _give_up(self, furthest: _Failure, mid_line: bool) -> Wait[bool]:
        """No syntax read the text. Report it as an invalid call, unless it mentions a marker."""
        source, start = self._source, self._source.offset
        end, reader, problem = furthest
        self._calls.attempt(held=False)
        yield from source.match(*reader.markup.cue)
        is_brief = end - source.offset <= _WORD_CHARACTERS
        if mid_line and is_brief and _SENTENCE_GOES_ON.match((yield from source.peek(2))):
            source.seek(start)
            return False
        source.seek(max(end, source.offset))
        self._calls.commit()
        yield from self._abort(reader, problem)
        return True

    def _abort(self, reader: SectionReader, problem: str) -> Wait[None]:
        """Abort the malformed call, and read those after it in its section."""
        while True:
            has_sibling = yield from reader.recover(self._openers)
            self._calls.abort("it was cut off" if self._is_cut_off() else problem)
            if not has_sibling:
                return
            try:
                return (yield from reader.read_calls())
            except MalformedError as error:
                problem = str(error)

    def _is_cut_off(self) -> bool:
        source = self._source
        return source.cut_off and source.position == len(source.text)
