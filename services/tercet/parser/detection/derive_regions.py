"""Derives the markers around reasoning and around the answer, and the assistant's header."""

import re
from collections.abc import Iterable

from tercet.parser.description import Region
from tercet.parser.detection.markup import common_suffix, from_last_tag, tags, without_prefix
from tercet.parser.detection.probe import ANSWER, CALL, THOUGHT, Probe

_CLOSING_TAG = re.compile(r"(<\|?|\[)/([\w:.-]+)(\|?>|\])")
_THOUGHT_WORD = re.compile("think|thought|reason", re.IGNORECASE)
# How templates drop the reasoning from a past turn: they keep what follows its closer.
_KEEPS_WHAT_FOLLOWS = re.compile(r"""split\(['"]([^'"]+)['"](?:, *1)?\) *(?:\[-1\]|\| *last)""")


def rendered_reasoning(probe: Probe) -> Region | None:
    """The markers around the reasoning that the template shows in a past turn."""
    before, found, after = probe.reasoning_turn.partition(THOUGHT)
    if not found:
        return None
    plain = probe.around_answer[0]
    # The opener is what this turn has over the prompt, or the prompt over this turn, or this turn
    # over a plain one. If all three have it, it is their last tag.
    opener = (
        without_prefix(before, probe.prompt).lstrip()
        or ("" if tags(more := without_prefix(probe.prompt, before)) else more.lstrip())
        or without_prefix(before, plain).lstrip()
        or from_last_tag(before)
    )
    if ANSWER in after:
        closer = after.partition(ANSWER)[0].strip()
        closer = closer.removesuffix(without_prefix(plain, probe.prompt).strip()) or closer
        if len(tags(closer)) > 1 and _answer_closer(probe):
            closer = closer.removesuffix(from_last_tag(plain).strip())
    else:
        calls = probe.calls([CALL])
        closer = after.partition(calls)[0] if calls in after else "".join(tags(after)[:1])
    return Region((opener,), (closer.strip(),)) if opener and closer.strip() else None


def mentioned_reasoning(probe: Probe, text: str) -> Region | None:
    """A pair of tags for reasoning in the text, for a template that shows none in past turns."""
    cut_at = _KEEPS_WHAT_FOLLOWS.findall(probe.template.source)
    thinking, plain = (prompt.rstrip() for prompt in probe.switched_prompts)
    before_answer, after_answer = probe.around_answer
    for closer in _CLOSING_TAG.finditer(text):
        opener = "".join(closer.groups())
        is_prompted = thinking.endswith(opener) or plain.endswith(closer[0])
        is_header = closer[0] in after_answer + probe.history
        if (is_prompted and not is_header) or closer[0] in cut_at or _THOUGHT_WORD.search(opener):
            return Region((opener,), (closer[0],))
    # Tags that do not pair by their spelling: the prompt shows the opener, or an empty block.
    block = tags(without_prefix(plain, thinking))
    opened = tags(without_prefix(thinking, plain) or without_prefix(thinking, before_answer))
    for pair in (opened[:1] + block[-1:], opened[:1] + cut_at[:1], block):
        if len(set(pair)) == len(pair) == 2 and tags(pair[1]):
            return Region((pair[0],), (pair[1],))
    return None


def rendered_answer(probe: Probe, reasoning: Region | None) -> Region | None:
    """The markers around a plain answer that the prompt leaves for the model to write."""
    opener = without_prefix(probe.around_answer[0], probe.prompt)
    for marker in reasoning.open + reasoning.close if reasoning else ():
        opener = opener.rpartition(marker.strip())[2]
    if not probe.prompt.strip() or not tags(opener) or opener.strip() in probe.prompt:
        return None
    closer = _answer_closer(probe)
    return Region((opener.lstrip(),), (closer,) if closer else ())


def _answer_closer(probe: Probe) -> str:
    """What follows an answer before the end that it shares with a turn of calls."""
    after = probe.around_answer[1].rstrip()
    end = common_suffix(after, probe.call_turn.rstrip())
    closer = after.removesuffix(end)
    return closer if end and closer.strip() else ""


def turn_start(probe: Probe, openers: Iterable[str]) -> str:
    """The assistant's header, up to any of the markers that a prompt may end with."""
    header = without_prefix(probe.prompt, probe.history).strip() or probe.prompt
    for opener in filter(None, map(str.strip, openers)):
        header = header.partition(opener)[0]
    return header.strip()
