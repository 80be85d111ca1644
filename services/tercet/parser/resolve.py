"""Chooses the format for a model, from the operator's names or else from its template."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from tercet.errors import InvalidInputError
from tercet.model.files import read_template_file
from tercet.model.locate import locate_model
from tercet.model.template import ChatTemplate
from tercet.model.vocabulary import Vocabulary, load_vocabulary
from tercet.parser.chain import Chain
from tercet.parser.description import HOLE, Format, IdStyle
from tercet.parser.detection.derive_regions import turn_start
from tercet.parser.detection.template_formats import Step, TemplateFormats
from tercet.parser.engine import StreamParser
from tercet.parser.events import Context, Parser
from tercet.parser.families.reasoning import THINK
from tercet.parser.generic import GENERIC
from tercet.parser.registry import Entry, ParserClass, Registry, registry

DETECTING_NAMES = ("auto", "hf", "beam")
"""Names that ask for detection. In vLLM the last two also take the format from the checkpoint."""


@dataclass(frozen=True)
class Detection:
    """The format in use, and how it was found.

    Attributes:
        tool_format: The name of the format for calls.
        reasoning_format: The name of the format for reasoning; empty if there is none.
        step: The step of the resolution order that gave the format for calls.
        explanation: The evidence, in a sentence.
        format: The two as one description. It lacks whatever a plugin class reads.
        tool_class: The plugin class that reads calls, if one does.
        reasoning_class: The plugin class that reads reasoning, if one does.
    """

    tool_format: str
    reasoning_format: str
    step: Step
    explanation: str
    format: Format
    tool_class: ParserClass | None = None
    reasoning_class: ParserClass | None = None

    def new_parser(self, context: Context) -> Parser:
        """A parser for one output. It shares no state with any other."""
        if self.tool_class is self.reasoning_class:
            return (self.tool_class or self._described)(context)
        first, second = self.reasoning_class or self._described, self.tool_class or self._described
        return Chain(first(context), second(context))

    def _described(self, context: Context, /) -> Parser:
        return StreamParser(self.format, context)


def load_model(
    model: str | None, revision: str | None, chat_template: Path | None
) -> tuple[ChatTemplate | None, Vocabulary | None]:
    """All that the parser needs of a model, which is never its weights."""
    if model is None:
        return read_template(chat_template) if chat_template else None, None
    source = locate_model(model, weights=False, revision=revision)
    vocabulary = load_vocabulary(source, chat_template)
    return ChatTemplate.of(vocabulary), vocabulary


def read_template(path: Path) -> ChatTemplate:
    """A template that comes with no model."""
    return ChatTemplate(read_template_file(path))


class Resolver:
    """Resolves formats for one template, which it examines once.

    Args:
        tokens: The vocabulary's markers.
        tool_format: The operator's choice for calls, in place of detection.
        reasoning_format: The same for reasoning.
    """

    def __init__(
        self,
        template: ChatTemplate | None,
        tokens: Collection[str] = (),
        *,
        tool_format: str | None = None,
        reasoning_format: str | None = None,
        formats: Registry = registry,
    ) -> None:
        self._formats = formats
        self._knows_model = template is not None or bool(tokens)
        self._serves_model = template is not None and bool(tokens)
        self._found = TemplateFormats(template, formats.descriptions(), tokens)
        self._tools = self._find(tool_format)
        self._reasoning = self._find(reasoning_format, for_reasoning=True)
        if self._tools and not self._tools.reads_calls:
            raise InvalidInputError(f"The format {tool_format} describes no calls.")
        if self._reasoning and not self._reasoning.reads_reasoning:
            raise InvalidInputError(f"The format {reasoning_format} describes no reasoning.")
        self._resolved: dict[Entry | None, Detection] = {}

    def resolve(self, name: str | None = None) -> Detection:
        """The model's format or, for one request, a named one in its place.

        Raises:
            NotFoundError: No format has that name.
        """
        entry = self._find(name)
        if entry not in self._resolved:
            if entry is None or entry.reads_calls:
                self._resolved[entry] = self._compose(entry or self._tools, self._reasoning)
            else:
                self._resolved[entry] = self._compose(self._tools, entry)
        return self._resolved[entry]

    def _find(self, name: str | None, *, for_reasoning: bool = False) -> Entry | None:
        if not name or name.lower() in DETECTING_NAMES:
            return None
        return self._formats.find(name, for_reasoning=for_reasoning)

    def _compose(self, tools: Entry | None, reasoning: Entry | None) -> Detection:
        found = self._found.calls
        step, explanation = found.step, found.explanation
        if tools is None:
            tools = Entry(found.format.name, found.format)
        else:
            step, explanation = Step.NAMED, "It was chosen by name."
            # One name can cover two generations of a family, and the template says which this is.
            if set(_description(tools).calls) == set(found.format.calls):
                tools = Entry(tools.name, replace(_description(tools), calls=found.format.calls))
        reasoning = reasoning or self._reasoning_beside(tools)
        return Detection(
            tools.name,
            reasoning.name if reasoning and reasoning.reads_reasoning else "",
            step,
            explanation,
            self._merge(_description(tools), _description(reasoning)),
            _plugin_class(tools),
            _plugin_class(reasoning),
        )

    def _reasoning_beside(self, tools: Entry) -> Entry | None:
        """One format serves for both if it can, unless the template has other markers."""
        own, found = _description(tools), self._found.reasoning
        if tools.reads_reasoning and (
            found is None or own.breaks or own.reasoning is None or _agrees(own, found)
        ):
            return tools
        found = found or (None if self._knows_model else THINK)
        return Entry(found.name, found) if found else None

    def _merge(self, tools: Format, reasoning: Format) -> Format:
        answer = reasoning.answer or tools.answer
        openers = [region.open[0] for region in (reasoning.reasoning, answer) if region]
        openers += reasoning.reasoning.close[:1] if reasoning.reasoning else ()
        openers += [HOLE.split(each.start)[0] for each in tools.calls[:1]]
        probe = self._found.probe
        # Where a model's template leaves the tools out, the gateway asks for a bare JSON line.
        reads_bare = self._serves_model and tools.calls and not probe.shows_tools
        return replace(
            tools,
            calls=tuple(dict.fromkeys(tools.calls + (GENERIC.calls[:1] if reads_bare else ()))),
            reasoning=reasoning.reasoning,
            answer=answer,
            breaks=tuple(dict.fromkeys(tools.breaks + reasoning.breaks)),
            id_style=tools.id_style if probe.id_style is IdStyle.FREE else probe.id_style,
            turn_start=turn_start(probe, openers),
        )


def _agrees(own: Format, found: Format) -> bool:
    return own.reasoning == found.reasoning and found.answer in (None, own.answer)


def _description(entry: Entry | None) -> Format:
    if entry and isinstance(entry.definition, Format):
        return entry.definition
    return Format(entry.name if entry else "")


def _plugin_class(entry: Entry | None) -> ParserClass | None:
    return None if entry is None or isinstance(entry.definition, Format) else entry.definition
