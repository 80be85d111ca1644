"""Runs a graph that Tercet built, with its KV pools in host memory."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tercet.inference import memory
from tercet.inference.architectures.description import Architecture, Floats
from tercet.inference.architectures.load import load_checkpoint
from tercet.inference.cpu.convert import choose_scheme, convert_for_cpu, cpu_precision, kv_type
from tercet.inference.cpu.feeds import BranchingFeeder
from tercet.inference.cpu.lanes import Pass, chunks_of, plan_passes, stagger
from tercet.inference.cpu.pages import PageReserve, use_huge_pages
from tercet.inference.cpu.resident import ResidentPrefix
from tercet.inference.engine.picking import NotFiniteError, pick_all
from tercet.inference.engine.runtime import Chunk, Pick, RuntimeInfo, StepCosts
from tercet.inference.graph.branching import BranchingAttention
from tercet.inference.graph.gathered import BLOCK_TOKENS, plane_count, pool_shape
from tercet.inference.sessions import cpu_session, ort, usable_cores
from tercet.inference.settings import RuntimeSettings
from tercet.model.source import ModelSource

_LEAST_CONTEXT_TOKENS = 1024
_INPUT_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(int64)": "int64"}


def load_cpu_runtime(
    source: ModelSource, settings: RuntimeSettings, vocabulary_size: int
) -> "CpuRuntime":
    """Check that the model fits, convert it if need be, and load it."""
    checkpoint = load_checkpoint(source, settings.context_tokens)
    model, precision = checkpoint.architecture, cpu_precision(settings.precision)
    scheme = choose_scheme(precision)
    token_bytes = memory.kv_bytes_per_token(model, kv_type(scheme).itemsize)
    weight_bytes = memory.weight_bytes(model, precision)
    budget = memory.kv_budget_bytes(
        source.name,
        weight_bytes,
        settings.kv_cache_bytes,
        least=((settings.context_tokens or _LEAST_CONTEXT_TOKENS) + BLOCK_TOKENS) * token_bytes,
    )
    graph = convert_for_cpu(source, checkpoint, scheme)
    spare = memory.available_bytes() - weight_bytes - budget
    kv_tokens, resident_bytes = budget // token_bytes, max(0, min(budget, spare) // 2)
    return CpuRuntime(
        graph, model, precision, vocabulary_size, kv_tokens, resident_bytes, settings.threads
    )


class CpuRuntime:
    """See `Runtime`. The pools take memory only as their blocks are first written."""

    def __init__(
        self,
        graph: Path,
        model: Architecture,
        precision: str,
        vocabulary_size: int,
        kv_tokens: int,
        resident_bytes: int = 0,
        threads: int | None = None,
    ) -> None:
        # More would only lengthen the lists of blocks, for a model this small.
        kv_tokens = min(kv_tokens, 2**20)
        self.info = RuntimeInfo(
            architecture=model.name,
            device="cpu",
            precision=precision,
            attention_kernel="Gather+Attention",
            logits_width=min(vocabulary_size, model.vocabulary_size),
            context_tokens=model.context_tokens,
            block_tokens=BLOCK_TOKENS,
            block_count=kv_tokens // BLOCK_TOKENS,
            prefill_tokens=384,
            max_sequences=32,
            costs=_step_costs(model),
        )
        self._model = model
        self._overflowed = False
        threads = threads or usable_cores()
        self._feeder = BranchingFeeder(model, threads)
        self._session = cpu_session(graph, threads)
        use_huge_pages()
        self._binding = self._session.io_binding()
        inputs = {
            each.name: np.zeros([1] * len(each.shape), _INPUT_TYPES[each.type])
            for each in self._session.get_inputs()
        }
        # Every input needs a value, even one that only a branch not taken would read.
        for name, placeholder in inputs.items():
            self._binding.bind_cpu_input(name, placeholder)
        shape = pool_shape(model, self.info.block_count)
        self._pools = [np.zeros(shape, inputs["pool_0"].dtype) for _ in model.layers]
        for index, pool in enumerate(map(ort.OrtValue.ortvalue_from_numpy, self._pools)):
            self._binding.bind_ortvalue_input(f"pool_{index}", pool)
            self._binding.bind_ortvalue_output(f"updated_pool_{index}", pool)
        self._reserve = PageReserve(self._pools)
        self._resident = ResidentPrefix(graph, model, self._pools, resident_bytes, self._binding)

    def step(self, chunks: Sequence[Chunk]) -> Sequence[Iterable[Pick]]:
        if self._overflowed:
            self._clear_unwritten(chunks)
        last_block = max(chunk.blocks[-1] for chunk in chunks)
        with self._reserve.step(used_rows=(last_block + 1) * plane_count(self._model)):
            return list(map(self._pick, chunks, self.logits(chunks)))

    def logits(self, chunks: Sequence[Chunk]) -> list[Floats]:
        """Run the chunks, and return each one's logits: a row for each of its draws."""
        costs, rows = self.info.costs, {}
        lane_count = BranchingAttention.lane_count
        for lanes in plan_passes(chunks, lane_count, costs.fixed / costs.attending_per_key):
            logits, first = self._run(stagger(lanes, lane_count)), 0
            for chunk in chunks_of(lanes):
                rows[id(chunk)] = logits[first : (first := first + len(chunk.draws))]
        return [rows[id(chunk)] for chunk in chunks]

    def _pick(self, chunk: Chunk, rows: Floats) -> Iterator[Pick]:
        try:
            yield from pick_all(chunk, rows)
        except NotFiniteError:
            self._overflowed = True
            self._resident.clear()
            raise

    def _clear_unwritten(self, chunks: Sequence[Chunk]) -> None:
        """No mask hides a NaN, so a failed request's must not stay in a block's free part."""
        for chunk in chunks:
            block, used = chunk.blocks[-1], (chunk.end - 1) % BLOCK_TOKENS + 1
            planes = plane_count(self._model)
            for pool in self._pools:
                pool[block * planes : (block + 1) * planes, used:] = 0

    def _run(self, lanes: Pass) -> Floats:
        feeds = self._feeder.feeds(lanes, self._resident.prepare(lanes))
        for name, array in feeds.items():
            self._binding.bind_cpu_input(name, array)
        logits = np.empty(
            (1, len(feeds["logits_indices"]), self._model.vocabulary_size), np.float32
        )
        self._binding.bind_ortvalue_output("logits", ort.OrtValue.ortvalue_from_numpy(logits))
        self._session.run_with_iobinding(self._binding)
        return logits[0, :, : self.info.logits_width]


def _step_costs(model: Architecture) -> StepCosts:
    """From profiles: a float32 product costs four int8 ones, and reading a byte about fifteen."""
    weights = memory.weight_count(model)
    attending = 4 * memory.attention_products_per_key(model)
    return StepCosts(15, attending / weights, 15 * memory.kv_bytes_per_token(model, 4) / weights)
