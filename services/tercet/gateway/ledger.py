"""Keeps account of a reply's tokens and where their text lies."""

from bisect import bisect_left
from collections.abc import Iterable

from tercet.v1.chat_pb2 import OutputTokens
from tercet.v1.inference_pb2 import GenerateResponse


class TokenLedger:
    """Maps offsets in the output's text to its tokens.

    The engine runs ahead of the text that the gateway has seen. Counts come from offsets, never
    from what has arrived, so they do not depend on timing.
    """

    def __init__(self, *, keep_ids: bool) -> None:
        self._keep_ids = keep_ids
        self._ends: list[int] = []
        self._unreleased = OutputTokens()
        self._released_count = 0
        self._reasoning_spans: list[tuple[int, int]] = []

    def __len__(self) -> int:
        return len(self._ends)

    def add(self, batch: GenerateResponse, text_start: int, token_ends: Iterable[int]) -> None:
        """Record tokens whose text begins at `text_start`, with ends relative to that."""
        self._ends += [text_start + end for end in token_ends]
        if self._keep_ids:
            self._unreleased.ids.extend(batch.ids)
            self._unreleased.origins.extend(batch.origins)
        if batch.logprobs:
            self._unreleased.logprobs.extend(batch.logprobs)

    def mark_reasoning(self, start: int, end: int) -> None:
        if self._reasoning_spans and self._reasoning_spans[-1][1] == start:
            start = self._reasoning_spans.pop()[0]
        self._reasoning_spans.append((start, end))

    def count_within(self, offset: int) -> int:
        """How many tokens lie wholly before `offset`; part of a later character does not."""
        count = bisect_left(self._ends, offset)
        return count + 1 if offset and self._ends[count : count + 1] == [offset] else count

    def count_through(self, offset: int) -> int:
        """How many tokens it took to write the text up to `offset`."""
        return min(bisect_left(self._ends, offset) + 1, len(self._ends))

    def count_reasoning(self) -> int:
        return sum(
            self.count_through(end) - self.count_within(start)
            for start, end in self._reasoning_spans
        )

    def release(self, count: int) -> OutputTokens | None:
        """Hand over those of the first `count` tokens that were not handed over before."""
        fresh = count - self._released_count
        kept = self._unreleased
        if fresh <= 0 or not (kept.ids or kept.logprobs):
            return None
        self._released_count = count
        released = OutputTokens(
            ids=kept.ids[:fresh], origins=kept.origins[:fresh], logprobs=kept.logprobs[:fresh]
        )
        del kept.ids[:fresh], kept.origins[:fresh], kept.logprobs[:fresh]
        return released
