"""What one template and vocabulary show about calls and about reasoning."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

from tercet.model.template import ChatTemplate
from tercet.parser.description import Cue, Format, Region
from tercet.parser.detection import derive_regions, evidence
from tercet.parser.detection.derive_calls import derive_syntax, instructed_syntax, without_arguments
from tercet.parser.detection.probe import CALL, FRESH_CALLS, NAME, Call, Probe
from tercet.parser.generic import GENERIC


class Step(Enum):
    """The steps of the resolution order, first to last."""

    NAMED = "named"
    BUILT_IN = "built-in"
    DERIVED = "derived"
    MARKERS = "markers"
    GENERIC = "generic"


@dataclass(frozen=True)
class Finding:
    """A format for calls, the step that gave it, and the evidence in a sentence."""

    format: Format
    step: Step
    explanation: str


class TemplateFormats:
    """Examines a template once, as far as it is asked to.

    Args:
        known: The descriptions to choose from. With none, only derivation is left.
        tokens: The vocabulary's markers.
    """

    def __init__(
        self, template: ChatTemplate | None, known: Sequence[Format], tokens: Collection[str]
    ) -> None:
        self.probe = Probe(template or ChatTemplate(""))
        self._known = known
        self._tokens = " ".join(tokens)
        self._evidence = " ".join(
            [self.probe.template.source, self.probe.prompt, self.probe.call_turn]
        )

    @cached_property
    def calls(self) -> Finding:
        shown = self._shown()
        if reader := next((each for each in shown if self._reads(each, [CALL])), None):
            return Finding(reader, Step.BUILT_IN, "The template renders a call in this format.")
        derived, mentioned = self._derived(), self._mentioned(self._evidence)
        if derived and mentioned and derived.calls[0].cue is Cue.LINE_START:
            why = "The template asks for its marker, and leaves that out of past turns."
            both = replace(mentioned, calls=mentioned.calls + derived.calls)
            return Finding(both, Step.MARKERS, why)
        if derived:
            why = "It was derived from calls that the template renders, and reads fresh ones back."
            return Finding(derived, Step.DERIVED, why)
        if shown:
            why = "The template renders a call with this format's markers, though not faithfully."
            return Finding(shown[0], Step.BUILT_IN, why)
        if mentioned:
            return Finding(mentioned, Step.MARKERS, "Its markers are in the template.")
        if syntax := instructed_syntax(self.probe.template.source):
            why = "The template shows the model an example of a call."
            return Finding(Format("derived", (syntax,)), Step.MARKERS, why)
        if mentioned := self._mentioned(self._tokens):
            return Finding(mentioned, Step.MARKERS, "Its markers are in the vocabulary.")
        why = "Nothing shows how the model writes calls, so JSON and Python calls are read."
        return Finding(GENERIC, Step.GENERIC, why)

    @cached_property
    def reasoning(self) -> Format | None:
        """A format with the markers of reasoning and of the answer, if the model has any."""
        found: Format | None
        if shown := derive_regions.rendered_reasoning(self.probe):
            markers = shown.open[0] + shown.close[0]
            found = self._known_reasoning(markers, all) or Format("derived", reasoning=shown)
        else:
            found = self._mentioned_reasoning(self._evidence) or self._mentioned_reasoning(
                self._tokens
            )
        region = found.reasoning if found else None
        answer = derive_regions.rendered_answer(self.probe, region)
        if answer is None or (found and _shows(self.probe.around_answer[0], found.answer) > 0):
            return found
        return Format("derived", reasoning=region, answer=answer)

    def _shown(self) -> list[Format]:
        """The known formats that begin a call as the template does, the closest first."""
        # The prompt may hold the first characters of an opener.
        reply = self.probe.prompt[-8:] + self.probe.calls([CALL])
        closeness: dict[Format, tuple[tuple[bool, int, bool], int]] = {}
        for format in self._known:
            # Best is a syntax that has a marker, is the format's first, and has its whitespace.
            ranks = [
                (syntax.cue is not Cue.LINE_START, -place, evidence.is_exact(syntax, reply))
                for place, syntax in enumerate(format.calls)
                if evidence.is_shown(syntax, reply)
            ]
            if ranks:
                closeness[format] = max(ranks), self._region_evidence(format, self._evidence)
        return sorted(closeness, key=closeness.__getitem__, reverse=True)

    def _mentioned(self, text: str) -> Format | None:
        """The known format with the most of its call markers in the text."""
        scores = {
            format: (*evidence.mentions(format.calls[0], text), self._region_evidence(format, text))
            for format in self._known
            if format.calls
        }
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best and scores[best][0] > 0.5 else None

    def _mentioned_reasoning(self, text: str) -> Format | None:
        # A template that strips reasoning from past turns may name only its closer.
        if known := self._known_reasoning(text, any):
            return known
        region = derive_regions.mentioned_reasoning(self.probe, text)
        return Format("derived", reasoning=region) if region else None

    def _known_reasoning(self, text: str, need: Callable[[list[bool]], bool]) -> Format | None:
        """The known format of whose reasoning opener and closer the text has `all` or `any`."""
        candidates = [
            format
            for format in self._known
            if (region := format.reasoning)
            and need([marker.strip() in text for marker in region.open[:1] + region.close[:1]])
        ]
        before_answer = self.probe.around_answer[0]
        return max(candidates, key=lambda each: _shows(before_answer, each.answer), default=None)

    @staticmethod
    def _region_evidence(format: Format, text: str) -> int:
        """Tells apart formats that write calls alike, by their other markers."""
        return min(_shows(text, format.reasoning), 0) + _shows(text, format.answer)

    def _derived(self) -> Format | None:
        """A description derived from sentinel calls, if it reads back calls that it never saw."""
        probe = self.probe
        renders = [probe.calls(calls) for calls in ([CALL], [CALL, CALL], FRESH_CALLS[1:2])]
        syntax = derive_syntax(*map(self._without_empty_regions, renders))
        if syntax is None:
            return None
        empty_call = self._without_empty_regions(probe.calls([(NAME, {})]))
        trials = [FRESH_CALLS] if syntax.parallel else [(call,) for call in FRESH_CALLS]
        for syntaxes in ((syntax,), (syntax, without_arguments(syntax, empty_call))):
            format = Format("derived", syntaxes, id_style=probe.id_style)
            if all(self._reads(format, calls) for calls in [[CALL], *trials]):
                return format
        return None

    def _reads(self, format: Format, calls: Sequence[Call]) -> bool:
        reply = self._without_empty_regions(self.probe.calls(calls))
        return evidence.reads_back(replace(format, reasoning=None), reply, calls, self.probe.prompt)

    def _without_empty_regions(self, reply: str) -> str:
        """Some templates put an empty block of reasoning or answer before the calls."""
        regions = (self.reasoning.reasoning, self.reasoning.answer) if self.reasoning else ()
        for region in filter(None, regions):
            for marker in region.open[:1] + region.close[:1]:
                reply = reply.removeprefix(marker.strip()).lstrip()
        return reply


def _shows(text: str, region: Region | None) -> int:
    """1 if the region's opener is in the text, -1 if it is not, and 0 with no region."""
    if region is None:
        return 0
    return 1 if region.open[0].strip() in text else -1
