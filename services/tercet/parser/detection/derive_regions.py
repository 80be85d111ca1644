"""Derives the markers around reasoning and around the answer, and the assistant's header."""

import re
from collections.abc import Iterable

from tercet.parser.description import Region
from tercet.parser.detection.markup import common_suffix, from_last_tag, without_prefix
from tercet.parser.detection.probe import ANSWER, CALL, THOUGHT, Probe

_CLOSING_TAG = re.compile(r"(<\|?|\[)/([\w:.-]+)(\|?>|\])")
_REASONING_WORD = re.compile("think|thought|reason", re.IGNORECASE)


def rendered_reasoning(probe: Probe) -> Region | None:
    """The markers around the reasoning that the template shows in a past turn."""
    before, found, after = probe.reasoning_turn.partition(THOUGHT)
    if not found:
        return None
    plain = probe.around_answer[0]
    opener = without_prefix(before, probe.prompt).lstrip()
    if not opener:
        # The prompt opens reasoning too. So may a plain turn, with an empty block.
        opener = without_prefix(before, plain).lstrip() or from_last_tag(before)
    if ANSWER in after:
        closer = after.partition(ANSWER)[0].rstrip()
        answer_opener = without_prefix(plain, before, probe.prompt).strip()
        closer = closer.removesuffix(answer_opener).strip() or closer
        closer = closer.removesuffix(answer_opener.removeprefix(closer)) or closer
    else:
        calls = probe.calls([CALL])
        closer = after.partition(calls)[0] if calls in after else ""
    return Region((opener,), (closer.strip(),)) if opener.strip() and closer.strip() else None


def mentioned_reasoning(probe: Probe, tokens: Iterable[str]) -> Region | None:
    """A pair of tags for reasoning, in a template that drops it from past turns."""
    text = " ".join([probe.template.source, *tokens])
    cut_at = " ".join(probe.template.first_arguments("split"))
    for closer in _CLOSING_TAG.finditer(text):
        opener = "".join(closer.groups())
        is_prompted = opener in without_prefix(probe.thinking_prompt, probe.around_answer[0])
        if is_prompted or closer[0] in cut_at or _REASONING_WORD.search(opener):
            return Region((opener,), (closer[0],))
    return None


def rendered_answer(probe: Probe, reasoning: Region | None) -> Region | None:
    """The markers around a plain answer that the prompt leaves for the model to write."""
    before, after = probe.around_answer
    opener = without_prefix(before, probe.prompt)
    for marker in reasoning.open + reasoning.close if reasoning else ():
        opener = opener.rpartition(marker.strip())[2]
    if not probe.prompt.strip() or not from_last_tag(opener) or probe.prompt == probe.history:
        return None
    turn_end = probe.call_turn.rstrip()
    closer = after.rstrip().removesuffix(common_suffix(after.rstrip(), turn_end))
    has_closer = closer.strip() and closer != after.rstrip()
    return Region((opener.lstrip(),), (closer,) if has_closer else ())


def turn_start(probe: Probe, openers: Iterable[str]) -> str:
    """The assistant's header, up to any of the markers that a prompt may end with."""
    header = without_prefix(probe.prompt, probe.history).strip() or probe.prompt
    for opener in filter(None, map(str.strip, openers)):
        header = header.partition(opener)[0]
    return header.strip()
