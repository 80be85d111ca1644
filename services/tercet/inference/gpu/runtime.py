"""Runs a graph that Tercet built, with its KV pools and its sampling on a GPU."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tercet.errors import TercetError
from tercet.inference import memory
from tercet.inference.architectures.description import Architecture, Floats
from tercet.inference.engine.runtime import Chunk, Draw, Pick, RuntimeInfo, StepCosts
from tercet.inference.gpu.convert import Plan
from tercet.inference.gpu.layout import GatheredLayout, PagedLayout, limit_size
from tercet.inference.gpu.picker import Answer, Picker
from tercet.inference.gpu.provider import Provider
from tercet.inference.gpu.runner import Outputs, Runner

# Gathered attention holds a score for every token and key of a run.
_GATHERED_PREFILL_TOKENS = 128


class GpuRuntime:
    """See `Runtime`. It has no KV store until `make_store` is called."""

    def __init__(
        self,
        provider: Provider,
        picker: Picker,
        graph: Path,
        model: Architecture,
        plan: Plan,
        width: int,
        max_sequences: int,
    ) -> None:
        costs = _step_costs(provider, model, plan)
        self._layout = (
            PagedLayout(model, plan.paging, max_sequences)
            if plan.paging
            else GatheredLayout(model, costs.fixed / costs.attending_per_key)
        )
        self._provider, self._picker, self._model, self._plan = provider, picker, model, plan
        self._runner = Runner(provider, graph, width, capture=plan.paging is not None)
        self.info = RuntimeInfo(
            architecture=model.name,
            device=provider.name,
            precision=plan.precision,
            attention_kernel=plan.paging.kernel if plan.paging else "Gather+MatMul",
            logits_width=width,
            context_tokens=model.context_tokens,
            block_tokens=plan.block_tokens,
            block_count=0,
            prefill_tokens=provider.prefill_tokens if plan.paging else _GATHERED_PREFILL_TOKENS,
            max_sequences=max_sequences,
            costs=costs,
        )
        self.run_tokens = 2 * self.info.prefill_tokens

    def make_store(self, kv_tokens: int) -> None:
        """Hold `kv_tokens`, or as many as the device's largest buffer can."""
        model, plan = self._model, self._plan
        block_bytes = math.prod(plan.pool_shape(model, 1)) * plan.kv_type.itemsize
        most_blocks = self._provider.largest_buffer_bytes // block_bytes - 1
        count = min(kv_tokens // plan.block_tokens, most_blocks)
        # One more block, which the scheduler never hears of, takes what padding writes.
        self._runner.make_pools(plan.pool_shape(model, count + 1), plan.kv_type)
        self.info = replace(self.info, block_count=count)

    def step(self, chunks: Sequence[Chunk]) -> Sequence[Iterable[Pick]]:
        answers: dict[int, Answer] = {}
        for draws, outputs in self._runs(chunks):
            answers |= zip(map(id, draws), self._picker.pick(draws, *outputs), strict=True)

        def answer(draw: Draw) -> Pick:
            if isinstance(result := answers[id(draw)], TercetError):
                raise result
            return result

        return [map(answer, chunk.draws) for chunk in chunks]

    def logits(self, chunks: Sequence[Chunk]) -> list[Floats]:
        """Run the chunks, and fetch each one's logits: a row for each of its draws."""
        rows: dict[int, Floats] = {}
        for draws, outputs in self._runs(chunks):
            logits = self._provider.read(outputs.logits)
            logits = logits.reshape(len(logits), -1)[:, : self.info.logits_width]
            rows |= zip(map(id, draws), logits, strict=False)
        return [np.array([rows[id(draw)] for draw in chunk.draws]) for chunk in chunks]

    def _runs(self, chunks: Sequence[Chunk]) -> Iterator[tuple[list[Draw], Outputs]]:
        chunk_tokens = (self._plan.paging and self._plan.paging.chunk_tokens) or self.run_tokens
        for part in limit_size(chunks, self.info.max_sequences, self.run_tokens, chunk_tokens):
            for run in self._layout.runs(part, spare_block=self.info.block_count):
                outputs = self._runner.start(run)
                yield [draw for chunk in run.chunks for draw in chunk.draws], outputs


def _step_costs(provider: Provider, model: Architecture, plan: Plan) -> StepCosts:
    """From the sizes alone: a step reads every weight once, and each sequence's keys and values."""
    weights = memory.weight_count(model)
    attending = memory.attention_products_per_key(model)
    per_byte = provider.tokens_per_weight_read / (2 * weights)
    return StepCosts(
        fixed=per_byte * memory.weight_bytes(model, plan.precision),
        attending_per_key=attending / weights,
        reading_per_key=per_byte * plan.kv_bytes_per_token(model),
    )
