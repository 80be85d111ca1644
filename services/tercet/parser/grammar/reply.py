"""Lays out a reply: reasoning, then an answer, then calls."""

from collections.abc import Sequence

from tercet.constraints.hints import write_hints
from tercet.constraints.lowering import lower
from tercet.constraints.rules import ANY_TEXT, Rules, either, literal
from tercet.errors import InvalidInputError
from tercet.parser.description import CallSyntax, Format, Region
from tercet.parser.grammar.calls import Calls, Exit, triggers
from tercet.parser.grammar.markup import Markup, leading_text, spell
from tercet.parser.grammar.request import GrammarRequest
from tercet.parser.opening import Opening

_GAP = r"/\n{1,2}/?"


class ReplyWriter:
    """Writes the grammar of one request.

    Args:
        spare_ids: Marker tokens that mean nothing to the format, and so are text like any other.
    """

    def __init__(
        self,
        request: GrammarRequest,
        format: Format,
        opening: Opening,
        markup: Markup,
        spare_ids: Sequence[int],
    ) -> None:
        self._request = request
        self._format = format
        self._opening = opening
        self._markup = markup
        self._spare = f"<[{','.join(map(str, spare_ids))}]>" if spare_ids else ""
        self._rules = Rules()
        self._answer = lower(request.answer) if request.answer else None
        if request.must_call and not format.calls:
            raise InvalidInputError(
                f'A call cannot be required: the format "{format.name}" describes no calls.',
                field="tool_choice",
            )
        parallel = request.parallel and not request.named
        tools = request.callable_tools
        self._calls = [
            Calls(self._rules, markup, syntax, tools, parallel)
            for syntax in (self._syntaxes() if tools else ())
        ]

    @property
    def unenforced(self) -> tuple[str, ...]:
        """A sentence for each keyword of a tool's schema that was left out."""
        tools = self._calls[0].arguments.values() if self._calls else ()
        return tuple(note for arguments in tools for note in arguments.unenforced)

    def lark(self) -> str:
        """The whole grammar."""
        reasoning, opening = self._format.reasoning, self._opening
        if not reasoning or opening.after_reasoning:
            start = self._after_reasoning(opening)
        else:
            thought = f"{self._thought(reasoning)} {self._after_reasoning(Opening(), gap=_GAP)}"
            if opening.in_reasoning:
                start = thought
            else:
                start = f"{self._opener(reasoning)} {thought} | {self._after_reasoning(opening)}"
        return self._hints() + self._rules.lark(start)

    def _syntaxes(self) -> list[CallSyntax]:
        """The format's own way to call and, in free text, each other one with its own start."""
        if self._request.must_call or self._answer or self._format.breaks:
            return list(self._format.calls[:1])
        by_start: dict[object, CallSyntax] = {}
        for syntax in self._format.calls:
            texts = tuple(triggers(self._markup, syntax, ["name"]))
            start = texts or self._markup.parts((syntax.open or syntax.call_open).lstrip())[0]
            by_start.setdefault(start, syntax)
        return list(by_start.values())

    def _opener(self, region: Region) -> str:
        text, rest = leading_text(self._markup.parts(region.open[0]))
        if self._is_free_at_start() and text:
            # Free text would swallow it, but a lazy lexeme wins as soon as it is complete.
            lazy = self._rules.rule(f"{_GAP} {literal(text)}", "lazy")
            return f"{lazy} {spell(rest)}"
        return f"{_GAP if self._is_free_at_start() else ''} {self._markup.write(region.open[0])}"

    def _is_free_at_start(self) -> bool:
        return not (self._request.must_call or self._answer or self._answer_region())

    def _answer_region(self) -> Region | None:
        region = self._format.answer
        return region if region and not region.optional else None

    def _thought(self, region: Region) -> str:
        """Free reasoning and what closes it."""
        closer = (region.close or self._format.breaks)[0]
        budget = self._request.max_reasoning_tokens
        if budget is None:
            return self._free([self._exit(closer, "")], may_end=False)
        closed = self._markup.write(closer)
        if budget == 0:
            return closed
        limit = f"max_tokens={budget}"
        options = [f"{self._rules.rule(ANY_TEXT, limit)} {closed}"]
        # At the limit llguidance takes the first of the lexemes, so the order matters.
        if (early := self._exit(closer, "")).trigger:
            options.append(f"{self._rules.rule(early.trigger, 'lazy', limit)} {early.rest}")
        return either(options)

    def _after_reasoning(self, opening: Opening, gap: str = "") -> str:
        options = []
        if self._calls and (self._request.must_call or not self._is_free(opening)):
            options.append(self._calls[0].whole(opening.lead))
        if not self._request.must_call:
            options.append(self._answered(opening))
        elif opening.in_answer:
            options = [f"{self._markup.write(self._answer_closer())} {options[0]}"]
        gap = "" if self._is_free_at_start() else gap
        return self._rules.rule(f"{gap} {either(options)}")

    def _is_free(self, opening: Opening) -> bool:
        """Whether the first thing written is free text, out of which calls have their own way."""
        return opening.in_answer or not (self._answer or self._answer_region() or opening.lead)

    def _answer_closer(self) -> str:
        region = self._answer_region()
        return (*region.close, *self._format.breaks, "")[0] if region else ""

    def _answered(self, opening: Opening) -> str:
        """An answer, and the calls that may follow a free one."""
        region, closer = self._answer_region(), self._answer_closer()
        opener = region.open[0] if region and not opening.in_answer else ""
        opener = self._markup.write(opener.removeprefix(opening.lead))
        if self._answer:
            self._rules.include(self._answer.rules)
            closed = self._markup.write(closer if region and region.close else "")
            return f"{opener} {self._answer.expression} {closed}"
        if closer:
            calls = f"({_GAP} {self._calls[0].whole()})?" if self._calls else ""
            return f"{opener} {self._free([self._exit(closer, calls)], may_end=True)}"
        exits = [way for calls in self._calls for way in calls.exits()]
        return f"{opener} {self._free(exits, may_end=True, banned=self._banned())}"

    def _banned(self) -> list[str]:
        """Where no call may be made, the texts that the parser would take for one."""
        if self._calls:
            return []
        names = [tool.name for tool in self._request.tools]
        calls = self._format.calls if names else ()
        return [text for syntax in calls for text in triggers(self._markup, syntax, names)]

    def _exit(self, pattern: str, then: str) -> Exit:
        text, rest = leading_text(self._markup.parts(pattern.lstrip()))
        return Exit(f"{ANY_TEXT} {literal(text)}" if text else "", f"{spell(rest)} {then}")

    def _free(self, exits: list[Exit], *, may_end: bool, banned: Sequence[str] = ()) -> str:
        """Any text, up to the first of `exits`."""
        ban = f" & ~({either(banned)} {ANY_TEXT})" if banned else ""
        text = self._rules.terminal(f"/(?s:.+)/{ban}") + "?"
        ends = [way.rest for way in exits if not way.trigger] + (['""'] if may_end else [])
        options = [f"{text} {either(ends)}"] if ends else []
        options += [
            f"{self._rules.rule(way.trigger, 'lazy')} {way.rest}" for way in exits if way.trigger
        ]
        spare = f"({text} {self._spare})*" if self._spare else ""
        return self._rules.rule(f"{spare} {either(options)}")

    def _hints(self) -> str:
        opening: list[str | int] = list(self._answer.hints) if self._answer else []
        if not self._calls:
            return write_hints(opening, {}) if opening else ""
        first = self._calls[0]
        return write_hints([first.opening_hint(), *opening], first.key_hints())
