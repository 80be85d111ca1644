"""Where the prompt leaves a reply: in reasoning, in the answer, or within a marker."""

from dataclasses import dataclass

from tercet.parser.description import HOLE, Format, Region
from tercet.parser.markers import ATOM, is_tag


@dataclass(frozen=True)
class Opening:
    """The state in which the model starts to write.

    Attributes:
        in_reasoning: The prompt opened reasoning and left it open.
        after_reasoning: The prompt closed reasoning or began the answer, so none is expected.
        in_answer: The prompt wrote the answer's opener.
        mid_answer: The prompt holds the first words of the answer.
        lead: The start of a call's or the answer's opener, with which the prompt ends.
    """

    in_reasoning: bool = False
    after_reasoning: bool = False
    in_answer: bool = False
    mid_answer: bool = False
    lead: str = ""


def read_opening(format: Format, prompt_tail: str) -> Opening:
    """Find the starting state. A marker in an earlier turn has no say in it."""
    reply = _reply_so_far(format, prompt_tail)
    after_reasoning = False
    if format.reasoning:
        opened = _end_of_last(format.reasoning.open, reply)
        closed = _end_of_last(format.reasoning.close + format.breaks, reply)
        if opened > closed:
            return Opening(in_reasoning=True)
        reply, after_reasoning = reply[closed:], closed > 0
    answer_start = _end_of_last(format.answer.open, reply) if format.answer else 0
    lead = "" if answer_start else _lead(format, reply)
    mid_answer = _has_words(reply[answer_start:].removesuffix(lead))
    return Opening(
        after_reasoning=after_reasoning or mid_answer or answer_start > 0,
        in_answer=answer_start > 0,
        mid_answer=mid_answer,
        lead=lead,
    )


def _reply_so_far(format: Format, prompt_tail: str) -> str:
    """The part of the prompt that belongs to the assistant's turn."""
    if format.turn_start and format.turn_start in prompt_tail:
        return prompt_tail.rpartition(format.turn_start)[2]
    # With no header to go by, only a marker at the very end is surely not the user's.
    regions = [region for region in (format.reasoning, format.answer) if region]
    trimmed = prompt_tail.rstrip()
    for marker in (marker.strip() for region in regions for marker in _markers(region)):
        if trimmed.endswith(marker):
            return marker
    return _lead(format, prompt_tail)


def _has_words(text: str) -> bool:
    """A template's options may add tags to the header, and those are no answer."""
    return any(atom.strip() and not is_tag(atom) for atom in ATOM.findall(text))


def _markers(region: Region) -> tuple[str, ...]:
    return region.open + region.close


def _end_of_last(markers: tuple[str, ...], text: str) -> int:
    """Where the last of these markers ends in the text, or 0."""
    stripped = (marker.strip() for marker in markers)
    return max((text.rfind(m) + len(m) for m in stripped if m in text), default=0)


def _lead(format: Format, text: str) -> str:
    """The end of the text, if it is the part of a call's opener that comes before any hole."""
    if not format.calls:
        return ""
    syntax = format.calls[0]
    opener = HOLE.split(syntax.start)[0].strip()
    return text[text.rfind(opener) :] if opener and text.rstrip().endswith(opener) else ""
