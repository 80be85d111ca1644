"""What one template and vocabulary show about calls and about reasoning."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

from tercet.model.template import ChatTemplate
from tercet.parser.description import HOLE, Format
from tercet.parser.detection import derive_regions, evidence
from tercet.parser.detection.derive_calls import derive_syntax
from tercet.parser.detection.probe import CALL, FRESH_CALLS, THOUGHT, Call, Probe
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
        self._tokens = tokens
        self._evidence = " ".join([self.probe.template.source, self.probe.prompt, self._reply])

    @cached_property
    def calls(self) -> Finding:
        shown = self._shown()
        readers = [format for format in shown if self._reads(format, self._reply, [CALL])]
        if readers:
            why = "The template renders a call in this format."
            return Finding(readers[0], Step.BUILT_IN, why)
        if derived := self._derived():
            why = "It was derived from calls that the template renders, and reads fresh ones back."
            return Finding(derived, Step.DERIVED, why)
        if shown:
            why = "The template renders a call with this format's markers, though not faithfully."
            return Finding(shown[0], Step.BUILT_IN, why)
        for place, text in (("template", self._evidence), ("vocabulary", " ".join(self._tokens))):
            if mentioned := self._mentioned(text):
                return Finding(mentioned, Step.MARKERS, f"Its markers are in the {place}.")
        why = "Nothing shows how the model writes calls, so JSON and Python calls are read."
        return Finding(GENERIC, Step.GENERIC, why)

    @cached_property
    def reasoning(self) -> Format | None:
        """A format with the markers of reasoning and of the answer, if the model has any."""
        shown = derive_regions.rendered_reasoning(self.probe)
        if shown is None:
            known = self._known_reasoning(self._evidence)
        else:
            known = self._known_reasoning(self.probe.reasoning_turn, before=THOUGHT)
        if known:
            return known
        region = shown or derive_regions.mentioned_reasoning(self.probe, ())
        if region is None:
            if known := self._known_reasoning(" ".join(self._tokens)):
                return known
            region = derive_regions.mentioned_reasoning(self.probe, self._tokens)
        answer = derive_regions.rendered_answer(self.probe, region)
        return Format("derived", reasoning=region, answer=answer) if region or answer else None

    @cached_property
    def _reply(self) -> str:
        return self.probe.calls([CALL])

    def _shown(self) -> list[Format]:
        """The known formats that begin a call as the template does, the closest first."""
        reply, prompt = self._reply, self.probe.prompt
        ranked = [
            (
                max((place == 0, evidence.is_exact(syntax, reply)) for place, syntax in syntaxes),
                self._region_evidence(format, self._evidence),
                format,
            )
            for format in self._known
            if (
                syntaxes := [
                    each
                    for each in enumerate(format.calls)
                    if evidence.begins(each[1], reply, prompt)
                ]
            )
        ]
        return [each[2] for each in sorted(ranked, key=lambda each: each[:2], reverse=True)]

    def _mentioned(self, text: str) -> Format | None:
        scores = {
            format: (*evidence.mentions(format.calls[0], text), self._region_evidence(format, text))
            for format in self._known
            if format.calls
        }
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best and scores[best][0] > 0.5 else None

    def _known_reasoning(self, text: str, before: str = "") -> Format | None:
        """The known format whose reasoning opener is in the text, directly `before` if given."""
        candidates = [
            format
            for format in self._known
            if format.reasoning
            and (
                text.partition(before)[0].rstrip().endswith(format.reasoning.open[0].strip())
                if before
                else evidence.mentions_region(
                    format.reasoning.open[0], format.reasoning.close, text
                )
            )
        ]
        evident = self._evidence + text
        return max(candidates, key=lambda each: self._answer_evidence(each, evident), default=None)

    @staticmethod
    def _answer_evidence(format: Format, text: str) -> int:
        if format.answer is None:
            return 0
        return 1 if format.answer.open[0].strip() in text else -1

    def _region_evidence(self, format: Format, text: str) -> int:
        """Positive if the format's reasoning and answer markers are there, else negative."""
        opener = format.reasoning.open[0].strip() if format.reasoning else None
        reasoning = 0 if opener is None else 1 if opener in text else -1
        return reasoning + self._answer_evidence(format, text)

    def _derived(self) -> Format | None:
        """A description derived from sentinel calls, if it reads back calls that it never saw."""
        probe = self.probe
        renders = [probe.calls(calls) for calls in ([CALL], [CALL, CALL], FRESH_CALLS[1:2])]
        syntax = derive_syntax(*map(self._without_empty_reasoning, renders))
        if syntax is None or not HOLE.sub("", evidence.spelling(syntax)).strip():
            return None
        format = Format("derived", (syntax,), id_style=probe.id_style)
        trials = [FRESH_CALLS] if syntax.parallel else [(call,) for call in FRESH_CALLS]
        passes = all(self._reads(format, probe.calls(calls), calls) for calls in trials)
        return format if passes else None

    def _reads(self, format: Format, reply: str, calls: Sequence[Call]) -> bool:
        calls_only = replace(format, reasoning=None)
        text = self._without_empty_reasoning(reply)
        return evidence.reads_back(calls_only, text, calls, self.probe.prompt)

    def _without_empty_reasoning(self, reply: str) -> str:
        """Some templates put an empty block of reasoning or answer before the calls."""
        regions = (self.reasoning.reasoning, self.reasoning.answer) if self.reasoning else ()
        for region in filter(None, regions):
            for marker in region.open[:1] + region.close[:1]:
                reply = reply.removeprefix(marker.strip()).lstrip()
        return reply
