"""Keeps marker text that a caller typed from becoming a control token.

The prompt is encoded in one piece, since encoding its parts apart would change the ids at the
seams. So a caller's strings get a guard inside anything that is, or that the template could make
into, a marker. The encoder removes the guard once it has matched the template's own markers.
"""

import re
from collections.abc import Collection
from itertools import groupby
from operator import itemgetter
from typing import Any

from tercet.model.template import ChatTemplate
from tercet.model.tokenizers.encoder import GUARD, guarded

# Vocabularies number their spare markers by the thousand, and the common start is enough.
_NUMBERING = re.compile(r"(?<=...)\d.*", re.DOTALL)
_LONGEST_STEM = 64
_NOTHING = "(?!)"
# A search holds the GIL, and a long text can take seconds, so it is searched a window at a time.
WINDOW_CHARACTERS = 16_384


class MarkerGuard:
    """Guards strings for one vocabulary's markers and one template."""

    def __init__(self, markers: Collection[str], template: ChatTemplate) -> None:
        self._single_characters = {marker for marker in markers if len(marker) == 1}
        stems = sorted({_NUMBERING.sub("", marker)[:_LONGEST_STEM] for marker in markers})

        # Half a marker is enough where the template may supply the rest: at the end of a string,
        # or before something that the template deletes.
        deleted = list(map(re.escape, sorted(template.first_arguments("replace"))))
        openings = []
        for first, group in groupby(stems, itemgetter(0)):
            # Looking past trailing spaces from each one of them would take quadratic time.
            cut = "|".join([r"\Z" if first.isspace() else r"\s*+\Z", *deleted])
            rest = _any_of([stem[1:] for stem in group], cut)
            openings.append(f"{re.escape(first)}(?=(?i:{rest}))")
        self._opening = re.compile("|".join(openings) or _NOTHING)
        self._lookahead_characters = _LONGEST_STEM + max(map(len, deleted), default=0)

        # Some templates write a name between brackets of their own, as in `<{{ key }}>`.
        insides = {marker[start:-end] for marker in markers for start in (1, 2) for end in (1, 2)}
        self._insides = {each for each in insides if each and each not in template.words}
        self._ends = frozenset(marker[start:] for marker in markers for start in (1, 2))
        self._closers = "".join({marker[-1] for marker in markers})

    def text(self, text: str) -> str:
        """Guard free text. Text with nothing like a marker in it comes back unchanged."""
        if len(text) <= WINDOW_CHARACTERS:
            return self._opening.sub(self._guard_opening, text)
        return "".join(self._window(text, at) for at in range(0, len(text), WINDOW_CHARACTERS))

    def name(self, name: str) -> str:
        """Guard a name or a key, which a template may put right after an opening bracket."""
        guarded_name = self.text(name)
        bare = name.strip()
        closed = (bare[: at + 1] for at, each in enumerate(bare[:256]) if each in self._closers)
        if bare in self._insides or not self._ends.isdisjoint(closed):
            # After the first character, it leaves the order of sorted keys nearly as it was.
            at = guarded_name.index(bare[0]) + 1 if bare[0] in guarded_name else 0
            return guarded_name[:at] + GUARD + guarded_name[at:]
        return guarded_name

    def data(self, value: Any) -> Any:
        """Guard every string and key in JSON data."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.name(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.data, value))
        return value

    def _window(self, text: str, start: int) -> str:
        """Guard one window of a long text, as a search of the whole would."""

        def guard(match: re.Match[str]) -> str:
            # The search took the end of its slice for the end of the text.
            real = match.start() < len(own) and self._opening.match(text, start + match.start())
            return self._guard_opening(match) if real else match[0]

        end = start + WINDOW_CHARACTERS
        own, beyond = text[start:end], text[end : end + self._lookahead_characters]
        return self._opening.sub(guard, own + beyond).removesuffix(beyond)

    def _guard_opening(self, match: re.Match[str]) -> str:
        return guarded(match[0]) if match[0] in self._single_characters else match[0] + GUARD


def _any_of(endings: list[str], cut: str) -> str:
    """A pattern for one of these sorted strings, or for the start of one and then `cut`."""
    if "" in endings:
        return ""
    branches = [
        re.escape(first) + _any_of([ending[1:] for ending in group], cut)
        for first, group in groupby(endings, itemgetter(0))
    ]
    return f"(?:{'|'.join([*branches, cut])})"
