"""Divides a step into runs of the graph, and makes each run's inputs."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from tercet.inference.architectures.description import Architecture
from tercet.inference.cpu.feeds import LaneFeeder
from tercet.inference.cpu.lanes import chunks_of, plan_passes
from tercet.inference.engine.runtime import Chunk
from tercet.inference.gpu.provider import Feeds, Paging
from tercet.inference.graph.gathered import GatheredAttention
from tercet.inference.graph.paged import LEAST_CONTEXT_TOKENS

BATCH_SIZES = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256)
# Padding this many tokens costs a kernel less than another run would.
_FREE_PADDING_TOKENS = 256


class Run(NamedTuple):
    """Its logits have a row for each draw of `chunks`, in order, and then perhaps spare ones.

    Attributes:
        replayable: It has been padded to shapes that other steps will have too.
    """

    chunks: Sequence[Chunk]
    feeds: Feeds
    replayable: bool = False


def limit_size(
    chunks: Sequence[Chunk], most_rows: int, most_tokens: int, chunk_tokens: int
) -> Iterator[list[Chunk]]:
    """Cut a step into parts whose memory is bounded, to be run in order."""
    part: list[Chunk] = []
    rows = tokens = 0
    for whole in chunks:
        chunk = whole
        while len(chunk.draws) > most_rows or len(chunk.tokens) > chunk_tokens:
            first, chunk = _cut(chunk, most_rows, chunk_tokens)
            yield [first]
        rows, tokens = rows + len(chunk.draws), tokens + len(chunk.tokens)
        if part and (rows > most_rows or tokens > most_tokens or len(part) == most_rows):
            yield part
            part, rows, tokens = [], len(chunk.draws), len(chunk.tokens)
        part.append(chunk)
    yield part


def _cut(chunk: Chunk, most_rows: int, most_tokens: int) -> tuple[Chunk, Chunk]:
    draws, end = chunk.draws, chunk.start + most_tokens
    if len(draws) > most_rows:
        end = min(end, draws[most_rows - 1].position)
    length, rows = end - chunk.start, sum(draw.position <= end for draw in draws)
    first = Chunk(chunk.tokens[:length], chunk.start, chunk.blocks, draws[:rows])
    return first, Chunk(chunk.tokens[length:], end, chunk.blocks, draws[rows:])


class PagedLayout:
    """For PagedAttention. Padding is made of sequences that live in one spare block."""

    def __init__(self, model: Architecture, paging: Paging, most_rows: int) -> None:
        self._paging = paging
        self._context_tokens = max(model.context_tokens, LEAST_CONTEXT_TOKENS)
        self._captured_tokens = min(paging.captured_tokens, most_rows)

    def runs(self, chunks: Sequence[Chunk], spare_block: int) -> Iterator[Run]:
        groups = self._alike(chunks) if self._paging.padded_tokens else [chunks]
        return (self._run(group, spare_block) for group in groups)

    def _alike(self, chunks: Sequence[Chunk]) -> Iterator[list[Chunk]]:
        """Groups that a kernel can afford to pad to their longest chunk and context."""
        group: list[Chunk] = []
        tokens = keys = 0
        for chunk in sorted(chunks, key=lambda chunk: (len(chunk.tokens), chunk.end)):
            tokens, keys = tokens + len(chunk.tokens), max(keys, chunk.end)
            count = len(group) + 1
            wasteful = count * len(chunk.tokens) > 2 * tokens + _FREE_PADDING_TOKENS
            padded_keys = _batch_size(count) * self._key_bounds(keys)[0]
            if group and (wasteful or padded_keys > (self._paging.padded_tokens or 0)):
                yield group
                group, tokens, keys = [], len(chunk.tokens), chunk.end
            group.append(chunk)
        yield group

    def _run(self, chunks: Sequence[Chunk], spare_block: int) -> Run:
        counts = [len(chunk.tokens) for chunk in chunks]
        starts = [chunk.start for chunk in chunks]
        keys = max(map(int.__add__, starts, counts))
        padding = self._padding(counts)
        counts += padding or []
        starts += [0] * len(padding or [])
        firsts = list(accumulate(counts, initial=0))
        tokens = firsts[-1]
        wanted = [
            first + draw.position - 1 - chunk.start
            for chunk, first in zip(chunks, firsts, strict=False)
            for draw in chunk.draws
        ]
        if padding is None:
            rows, bounds = max(1, len(wanted)), (max(counts), keys, keys)
        else:
            # A replay keeps the bounds of its capture, so they depend on the shapes alone.
            rows, bounds = tokens, (tokens - len(counts) + 1, *self._key_bounds(keys))
        columns = -(-bounds[1] // self._paging.block_tokens)
        table = np.full((len(counts), columns), spare_block, np.int32)
        held = [chunk.blocks[:columns] for chunk in chunks]
        used = np.arange(columns) < np.fromiter(map(len, held), int)[:, None]
        table[: len(held)][used] = np.fromiter(chain.from_iterable(held), np.int32)
        ids = [token for chunk in chunks for token in chunk.tokens]
        past, cumulative = np.array(starts, np.int32), np.array(firsts, np.int32)
        positions = np.arange(tokens, dtype=np.int64) + (past - cumulative[:-1]).repeat(counts)
        positions[len(ids) :] = 0
        feeds: Feeds = {
            "input_ids": np.array([ids + [0] * (tokens - len(ids))], np.int64),
            "positions": positions[None],
            "logits_indices": np.array(wanted + [0] * (rows - len(wanted)), np.int64),
            "cumulative_sequence_lengths": cumulative,
            "past_sequence_lengths": past,
            "block_table": table,
            "attention_metadata": np.array(bounds, np.int32),
        }
        return Run(chunks, feeds, replayable=padding is not None)

    def _padding(self, counts: list[int]) -> list[int] | None:
        """The lengths of the sequences that give a run one of few shapes. None if it is long."""
        sequences, tokens = len(counts), sum(counts)
        if tokens == sequences:
            return [1] * (_batch_size(sequences) - sequences)
        if tokens >= self._captured_tokens:
            return None
        added = _batch_size(sequences + 1) - sequences
        total = _power_of_two(tokens + added)
        if total > self._captured_tokens:
            return None
        return [total - tokens - added + 1] + [1] * (added - 1)

    def _key_bounds(self, keys: int) -> tuple[int, int]:
        """The most and the fewest keys of the longest sequence, in steps that share a capture."""
        most = _power_of_two(keys)
        if most <= LEAST_CONTEXT_TOKENS:
            return LEAST_CONTEXT_TOKENS, 1
        return min(most, self._context_tokens), most // 2 + 1


class GatheredLayout:
    """For what PagedAttention cannot do. Its shapes follow the step, so nothing is replayed."""

    def __init__(self, model: Architecture, run_cost: float) -> None:
        self._feeder = LaneFeeder(model)
        self._run_cost = run_cost

    def runs(self, chunks: Sequence[Chunk], spare_block: int) -> Iterator[Run]:
        for lanes in plan_passes(chunks, GatheredAttention.lane_count, self._run_cost):
            yield Run(chunks_of(lanes), self._feeder.feeds(lanes))


def _batch_size(sequences: int) -> int:
    return BATCH_SIZES[bisect_left(BATCH_SIZES, sequences)]


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
