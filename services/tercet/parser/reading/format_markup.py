"""The compiled patterns of a whole format."""

from functools import lru_cache

from tercet.parser.description import Cue, Format, Region
from tercet.parser.markers import FENCE
from tercet.parser.reading.call_markup import compile_markup
from tercet.parser.reading.pattern import initials, pattern, patterns, scanner

_NO_REGION = Region(())
_NEWLINE = pattern("", "\n")
_LINE_OPENERS = patterns(["[", "{", FENCE])


class FormatMarkup:
    """A format's compiled patterns, grouped by where they count.

    Attributes:
        in_content: Finds the next place in an answer at which markup might begin.
        content_initials: The characters with which it can begin, or None if any can.
        in_reasoning, reasoning_initials: The same in reasoning.
        fresh_initials: The same before any text, but for those of tools' names.
    """

    def __init__(self, format: Format, reads_calls: bool) -> None:
        reasoning, answer = format.reasoning or _NO_REGION, format.answer or _NO_REGION
        self.breaks = patterns(format.breaks)
        self.reasoning_open = patterns(reasoning.open)
        self.reasoning_close = patterns(reasoning.close) + self.breaks
        self.answer_open = patterns(answer.open)
        self.answer_close = patterns(answer.close) + self.breaks

        # A section is tried before a lone call that begins the same way, since it reads both.
        syntaxes = sorted(format.calls if reads_calls else (), key=lambda each: not each.open)
        self.calls = tuple(map(compile_markup, syntaxes))
        self.line_calls = tuple(each for each in self.calls if each.syntax.cue is Cue.LINE_START)
        self.inline_calls = tuple(each for each in self.calls if each not in self.line_calls)
        self.marked_calls = tuple(each for each in self.calls if each.syntax.cue is Cue.MARKER)
        self.call_markers = tuple(cue for each in self.marked_calls for cue in each.cue)

        newline = [_NEWLINE] if self.line_calls else []
        inline_cues = [cue for each in self.inline_calls for cue in each.cue]
        in_content = [*self.answer_close, *inline_cues, *newline]
        self.in_content, self.content_initials = scanner(in_content), initials(in_content)
        in_reasoning = self.reasoning_close + self.call_markers
        self.in_reasoning, self.reasoning_initials = scanner(in_reasoning), initials(in_reasoning)

        openers = [*self.reasoning_open, *self.reasoning_close, *self.answer_open]
        line_cues = [cue for each in self.line_calls for cue in (*each.cue, *_LINE_OPENERS)]
        self.fresh_initials = initials([*in_content, *openers, *line_cues])


compile_format = lru_cache(maxsize=256)(FormatMarkup)
