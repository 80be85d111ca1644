"""Reads the markup around calls in one syntax, and finds the way out of a malformed call."""

from tercet.parser.description import Cue, Envelope, JsonArguments, Literal, Tagged
from tercet.parser.reading.call_markup import CallMarkup
from tercet.parser.reading.calls import CallWriter
from tercet.parser.reading.envelope import EnvelopeReader
from tercet.parser.reading.json_values import read_json_arguments
from tercet.parser.reading.literal import LiteralReader
from tercet.parser.reading.pattern import Pattern, pattern, scanner
from tercet.parser.reading.source import MalformedError, Source, Wait, discard
from tercet.parser.reading.tagged import TaggedReader

_PUNCTUATION = (pattern(","), pattern(";"))


class SectionReader:
    """Reads a run of calls in one syntax.

    Args:
        unwraps: A JSON envelope may be nested in another object.
    """

    def __init__(
        self, source: Source, calls: CallWriter, markup: CallMarkup, *, unwraps: bool
    ) -> None:
        self._source = source
        self._calls = calls
        self._unwraps = unwraps
        self.markup = markup

    def read(self) -> Wait[None]:
        """Read from the opener to the closer."""
        source, markup = self._source, self.markup
        if markup.open and not (yield from source.match(*markup.open)):
            raise MalformedError("its opening marker is incomplete")
        may_be_listed = markup.syntax.listed or markup.name_comes_first
        if may_be_listed and not isinstance(markup.syntax.body, Envelope):
            yield from source.skip_space()
            if (yield from source.accept("[")):
                yield from self._list()
                return
        yield from self.read_calls()

    def read_calls(self) -> Wait[None]:
        """Read from the start of a call to the closer."""
        while True:
            yield from self._call()
            if not (yield from self._another_call()):
                break
        self._calls.settle()

    def recover(self, openers: tuple[Pattern, ...]) -> Wait[bool]:
        """Skip the rest of a malformed call. True if another call of this section comes next."""
        source, markup = self._source, self.markup
        siblings = markup.call_open if markup.open and not markup.name_comes_first else ()
        stops = scanner((*markup.last_marker, *siblings, *openers))
        while (yield from source.copy_until(stops, discard)):
            if (yield from source.match(*markup.last_marker)):
                break
            if (yield from source.looks_at(siblings)):
                return True
            if (yield from source.looks_at(openers)):
                break
            source.take()
        return False

    def _list(self) -> Wait[None]:
        source = self._source
        while True:
            yield from self._call()
            following = yield from source.skip_space()
            if following == ",":
                source.take()
                self._calls.settle()
                following = yield from source.skip_space()
            elif following != "]" and (following or source.cut_off):
                raise MalformedError("its list is not closed")
            if following in ("]", ""):
                break
        source.take()
        self._calls.settle_if_runnable()
        end = source.offset
        if not (yield from self._close()):
            source.seek(end)
        self._calls.settle()

    def _call(self) -> Wait[None]:
        source, calls, markup = self._source, self._calls, self.markup
        yield from source.skip_space()
        body, name = markup.syntax.body, ""
        if markup.call_open:
            if not (opener := (yield from source.look(*markup.call_open))):
                raise MalformedError("it does not begin like a call")
            calls.settle()
            source.position, name = opener.end(), opener.groupdict().get("name", "")
        if isinstance(body, Envelope):
            yield from self._envelopes(body)
        else:
            calls.begin(name)
            match body:
                case JsonArguments():
                    yield from self._json_arguments()
                case Tagged():
                    enders = markup.call_close + markup.close or markup.call_open
                    yield from TaggedReader(source, calls, body, enders).read()
                case Literal():
                    yield from LiteralReader(source, calls, body).read()
            calls.complete()
        if markup.call_close:
            yield from self._call_close()
            calls.settle_if_runnable()

    def _envelopes(self, body: Envelope) -> Wait[None]:
        marked = self.markup.syntax.cue is Cue.MARKER
        reader = EnvelopeReader(
            self._source, self._calls, body, marked=marked, unwraps=marked or self._unwraps
        )
        yield from reader.read()
        while self.markup.call_close and (yield from self._source.skip_space()) == "{":
            self._calls.settle()
            yield from reader.read()

    def _json_arguments(self) -> Wait[None]:
        yield from self._source.skip_space()
        if (yield from self._source.looks_at(self.markup.call_close)):
            self._calls.write("{")
        else:
            yield from read_json_arguments(self._source, self._calls)

    def _call_close(self) -> Wait[None]:
        source, markup = self._source, self.markup
        following = yield from source.skip_space()
        if (yield from source.match(*markup.call_close)):
            return
        # Brackets show that the arguments are whole, so the model may go on without the closer.
        if isinstance(markup.syntax.body, Tagged):
            may_omit = False
        elif following:
            may_omit = yield from source.looks_at(markup.call_open + markup.close)
        else:
            may_omit = not source.cut_off
        if not may_omit:
            raise MalformedError("its closing marker is missing")

    def _close(self) -> Wait[bool]:
        if not self.markup.close:
            return False
        yield from self._source.skip_space()
        return (yield from self._source.match(*self.markup.close)) is not None

    def _another_call(self) -> Wait[bool]:
        """Consume the closer, or what stands before the next call of this section."""
        source, markup = self._source, self.markup
        is_section = bool(markup.open or markup.close)
        if markup.call_close and not is_section and not markup.separator:
            return False
        end = source.offset
        if (yield from self._close()):
            return False
        following = yield from source.skip_space()
        on_same_line = "\n" not in source.slice(end, source.offset)
        separated = yield from source.match(*markup.separator, *_PUNCTUATION)
        after_separator = yield from source.skip_space()
        if (yield from source.looks_at(markup.next_call)):
            if not markup.call_close:
                self._calls.settle()
            # Outside a section the next call must prove itself afresh.
            return is_section
        if markup.call_close:
            if markup.open and after_separator == markup.syntax.call_open.lstrip()[:1]:
                return True
        elif markup.close and (following or source.cut_off):
            raise MalformedError("its closing marker is missing")
        elif (
            after_separator in ("}", "]")
            or (separated and after_separator == '"')
            or (markup.is_bare_name and following and on_same_line)
        ):
            raise MalformedError("more follows its arguments")
        source.seek(end)
        return False
