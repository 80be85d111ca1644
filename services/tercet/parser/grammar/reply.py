"""Lays out a reply: reasoning, then an answer, then calls."""

from collections.abc import Sequence

from tercet.constraints.hints import write_hints
from tercet.constraints.lowering import lower
from tercet.constraints.rules import Rules, either, literal
from tercet.errors import InvalidInputError
from tercet.parser.description import Format, Region
from tercet.parser.grammar.calls import Calls, Layout
from tercet.parser.grammar.markup import Markup, leading_text, spell
from tercet.parser.grammar.prose import Prose
from tercet.parser.grammar.request import GrammarRequest
from tercet.parser.grammar.ways_in import WaysIn
from tercet.parser.opening import Opening

_GAP = r"/\n{1,2}/?"


class ReplyWriter:
    """Writes the grammar of one request.

    Args:
        spare_ids: Marker tokens that mean nothing to the format.
    """

    def __init__(
        self, request: GrammarRequest, format: Format, markup: Markup, spare_ids: Sequence[int]
    ) -> None:
        if request.must_call and not format.calls:
            raise InvalidInputError(
                f'A call cannot be required: the format "{format.name}" describes no calls.',
                field="tool_choice",
            )
        self._request = request
        self._format = format
        self._markup = markup
        self._rules = Rules()
        self._prose = Prose(self._rules, markup, spare_ids)
        self._answer = lower(request.answer) if request.answer else None
        self._region = format.answer if format.answer and not format.answer.optional else None
        self._starts_free = not (request.must_call or request.answer or self._region)
        self._calls: Calls | None = None
        if format.calls and (tools := request.callable_tools):
            self._calls = Calls(self._rules, markup, tools, request.parallel and not request.named)
            self._layout = Layout.of(format.calls[0])

    @property
    def unenforced(self) -> tuple[str, ...]:
        """A sentence for each keyword of a tool's schema that `lark` left out."""
        return tuple(self._calls.unenforced) if self._calls else ()

    def lark(self, opening: Opening) -> str:
        """The whole grammar, for a prompt that leaves the reply at `opening`."""
        reasoning = self._format.reasoning
        starts = [] if opening.in_reasoning else [self._after_reasoning(opening)]
        if reasoning and not opening.after_reasoning:
            opener = "" if opening.in_reasoning else self._opener(reasoning)
            gap = "" if self._starts_free else _GAP
            rest = self._after_reasoning(Opening())
            starts.append(f"{opener} {self._thought(reasoning)} {gap} {rest}")
        return self._hints() + self._rules.lark(either(starts))

    def _opener(self, reasoning: Region) -> str:
        parts = self._markup.parts(reasoning.open[0])
        text, rest = leading_text(parts)
        if not self._starts_free:
            return spell(parts)
        if not text:
            return f"{_GAP} {spell(parts)}"
        # Free text would swallow it, but a lazy lexeme wins as soon as it is complete.
        return f"{self._rules.rule(f'{_GAP} {literal(text)}', 'lazy')} {spell(rest)}"

    def _thought(self, reasoning: Region) -> str:
        """Free reasoning and what closes it."""
        breaks = self._format.breaks
        closers = reasoning.close or breaks[:1] or ("",)
        budget = self._request.max_reasoning_tokens
        return self._prose.region(closers, "", may_end=False, banned=breaks, max_tokens=budget)

    def _after_reasoning(self, opening: Opening) -> str:
        options = [] if self._request.must_call else [self._answered(opening)]
        # Out of free text, calls have ways of their own.
        begins_free = self._starts_free or (opening.in_answer and not self._request.must_call)
        if self._calls and (opening.lead or not begins_free):
            closer = self._markup.write(self._answer_closer() if opening.in_answer else "")
            options.append(f"{closer} {self._calls.whole(self._layout, opening.lead)}")
        return self._rules.rule(either(options))

    def _answer_closer(self) -> str:
        return (*self._region.close, *self._format.breaks, "")[0] if self._region else ""

    def _answered(self, opening: Opening) -> str:
        """An answer, and the calls that may follow a free one."""
        region, closer = self._region, self._answer_closer()
        opener = region.open[0] if region and not opening.in_answer else ""
        opener = self._markup.write(opener.removeprefix(opening.lead))
        if self._answer:
            self._rules.include(self._answer.rules)
            closed = self._markup.write(closer if region and region.close else "")
            return f"{opener} {self._answer.expression} {closed}"
        if closer:
            calls = f"({_GAP} {self._calls.whole(self._layout)})?" if self._calls else ""
            openers = [each.start for each in self._format.calls]
            banned = [*self._format.breaks, *(openers if self._request.tools else ())]
            return f"{opener} {self._prose.region([closer], calls, may_end=True, banned=banned)}"
        names = [tool.name for tool in self._request.tools]
        ways = WaysIn(self._rules, self._markup, self._format.calls, names, self._calls)
        return f"{opener} {self._prose.until(ways.exits, ways.banned, may_end=True)}"

    def _hints(self) -> str:
        opening: list[str | int] = list(self._answer.hints) if self._answer else []
        if not self._calls:
            return write_hints(opening, {}) if opening else ""
        first = self._markup.parts(self._layout.opener + self._layout.before_name)[:1]
        opening[:0] = [part for part in first if isinstance(part, str | int)]
        return write_hints(opening, self._calls.key_hints(self._layout))
