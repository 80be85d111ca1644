"""Joins the scheduler's KV blocks into the unbroken cache that an exported graph takes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tercet.inference.architectures.description import Floats
from tercet.inference.engine.runtime import Chunk
from tercet.inference.ready_made.graph import Array, ExportedGraph

BLOCK_TOKENS = 16
# How far a cache that is written in place can grow before it is gathered again.
_SPARE_TOKENS = 256


class BlockStore:
    """Every token's keys and values, by slot. It takes memory only as blocks are first written."""

    def __init__(self, graph: ExportedGraph, block_count: int) -> None:
        self.tokens = np.zeros(block_count * BLOCK_TOKENS, np.int64)
        self.pools = [
            np.zeros((len(self.tokens), each.heads, each.head_size), each.dtype)
            for each in graph.cache
        ]


def _slots(chunk: Chunk) -> NDArray[np.int64]:
    """The slot of each of a sequence's positions, through the end of the chunk."""
    firsts = np.array(chunk.blocks, np.int64)[:, None] * BLOCK_TOKENS
    return (firsts + np.arange(BLOCK_TOKENS)).ravel()[: chunk.end]


class Batch:
    """Sequences that advance together, each by the same number of tokens.

    It outlives its step, so that sequences which go on together are gathered only once. A graph
    that writes its cache in place has short rows padded on the right, and any other on the left.
    """

    def __init__(
        self, graph: ExportedGraph, store: BlockStore, chunks: Sequence[Chunk], in_place: bool
    ) -> None:
        self._graph, self._store, self._in_place = graph, store, in_place
        longest = max(chunk.start for chunk in chunks)
        width = longest + len(chunks[0].tokens) + _SPARE_TOKENS if in_place else longest
        self._paddings = [0 if in_place else longest - chunk.start for chunk in chunks]
        self._past: Sequence[Array] = [
            np.zeros((len(chunks), each.heads, width, each.head_size), each.dtype)
            for each in graph.cache
        ]
        self._texts = []
        for row, (chunk, padding) in enumerate(zip(chunks, self._paddings, strict=True)):
            slots = _slots(chunk)[: chunk.start]
            self._texts.append(store.tokens[slots])
            for past, pool in zip(self._past, store.pools, strict=True):
                past[row, :, padding : padding + chunk.start] = pool[slots].swapaxes(0, 1)

    @property
    def held_tokens(self) -> int:
        return len(self._texts) * self._width

    @property
    def _width(self) -> int:
        return int(self._past[0].shape[2])

    def can_continue(self, chunks: Sequence[Chunk]) -> bool:
        """Whether each row holds the text that comes before its chunk, and has room for it."""
        if len(chunks) != len(self._texts):
            return False
        for chunk, text in zip(chunks, self._texts, strict=True):
            fits = chunk.end <= self._width if self._in_place else chunk.start == len(text)
            before = self._store.tokens[_slots(chunk)[: chunk.start]]
            if not (fits and np.array_equal(before, text[: chunk.start])):
                return False
        return True

    def run(self, chunks: Sequence[Chunk]) -> list[Floats]:
        """Store the chunks' keys and values, and return a row of logits for each of their draws."""
        tokens = np.array([chunk.tokens for chunk in chunks])
        positions = np.array([[chunk.start] for chunk in chunks]) + np.arange(tokens.shape[1])
        paddings = np.array(self._paddings)[:, None]
        columns = positions + paddings
        every_column = np.arange(columns.max() + 1)
        mask = (paddings <= every_column) & (every_column <= columns[:, -1:])
        # Counted back from the end, since a graph may return only the last rows.
        wanted = [[draw.position - 1 - chunk.end for draw in chunk.draws] for chunk in chunks]
        kept_rows = -min(min(rows, default=-1) for rows in wanted)
        logits, self._past = self._graph.run(
            tokens, positions, mask, self._past, kept_rows=kept_rows, in_place=self._in_place
        )

        slots = [_slots(chunk) for chunk in chunks]
        new_slots = np.array([each[-tokens.shape[1] :] for each in slots])
        self._store.tokens[new_slots] = tokens
        self._texts = [self._store.tokens[each] for each in slots]
        rows = np.arange(len(chunks))[:, None]
        for past, pool in zip(self._past, self._store.pools, strict=True):
            pool[new_slots] = past[rows, :, columns]
        return [logits[row, each].astype(np.float32) for row, each in enumerate(wanted)]
