"""Runs an exported graph on the CPU, behind the same scheduler as the graphs that Tercet builds."""

from collections.abc import Iterable, Sequence

from tercet.errors import SetupError
from tercet.inference import memory
from tercet.inference.architectures.description import Floats
from tercet.inference.engine.picking import pick_all
from tercet.inference.engine.runtime import Chunk, Pick, RuntimeInfo, StepCosts
from tercet.inference.ready_made.batch import BLOCK_TOKENS, Batch, BlockStore
from tercet.inference.ready_made.export import read_export
from tercet.inference.ready_made.graph import ExportedGraph
from tercet.inference.ready_made.probe import probe
from tercet.inference.settings import RuntimeSettings
from tercet.model.source import ModelSource

_LEAST_CONTEXT_TOKENS = 1024
_MOST_KV_TOKENS = 2**20
# A token may be held in its block, in a batch that is kept, and in a run's input and output.
_COPIES = 4
# A sequence with a draft leaves its batch for a run of its own, so drafts must look dear.
_COSTS = StepCosts(fixed=0, attending_per_key=0, reading_per_key=0)


class ReadyMadeRuntime:
    """See `Runtime`. Single tokens share a run where the graph allows; longer chunks run alone."""

    def __init__(
        self, source: ModelSource, settings: RuntimeSettings, vocabulary_size: int
    ) -> None:
        _check_settings(source, settings)
        export = read_export(source)
        memory.kv_budget_bytes(source.name, export.weight_bytes, settings.kv_cache_bytes, least=0)
        self._graph = ExportedGraph(source.weight_files[0], export, settings.threads)
        self._abilities = probe(source.name, self._graph)

        token_bytes = _COPIES * sum(each.bytes_per_token for each in self._graph.cache)
        least_tokens = (settings.context_tokens or _LEAST_CONTEXT_TOKENS) + BLOCK_TOKENS
        # The weights are loaded by now, so what is available already leaves them out.
        budget = memory.kv_budget_bytes(
            source.name, 0, settings.kv_cache_bytes, least=least_tokens * token_bytes
        )
        self._kv_tokens = min(budget // token_bytes, _MOST_KV_TOKENS)
        self.info = RuntimeInfo(
            architecture=export.architecture,
            device="cpu",
            precision="as exported",
            attention_kernel="as exported",
            logits_width=min(self._abilities.logits_width, vocabulary_size),
            context_tokens=export.context_tokens,
            block_tokens=BLOCK_TOKENS,
            block_count=self._kv_tokens // BLOCK_TOKENS,
            prefill_tokens=128,
            max_sequences=16,
            costs=_COSTS,
        )
        self._store = BlockStore(self._graph, self.info.block_count)
        self._kept: list[Batch] = []

    def step(self, chunks: Sequence[Chunk]) -> Sequence[Iterable[Pick]]:
        return list(map(pick_all, chunks, self.logits(chunks)))

    def logits(self, chunks: Sequence[Chunk]) -> list[Floats]:
        """Run the chunks, and return each one's logits: a row for each of its draws."""
        groups = self._group(chunks)
        continued = [self._take_kept(group) for group in groups]
        self._kept.clear()
        rows: dict[int, Floats] = {}
        for group, kept in zip(groups, continued, strict=True):
            batch = kept or Batch(self._graph, self._store, group, self._abilities.writes_in_place)
            rows.update(zip(map(id, group), batch.run(group), strict=True))
            if sum(each.held_tokens for each in (*self._kept, batch)) <= self._kv_tokens:
                self._kept.append(batch)
        return [rows[id(chunk)][:, : self.info.logits_width] for chunk in chunks]

    def _take_kept(self, group: Sequence[Chunk]) -> Batch | None:
        for index, batch in enumerate(self._kept):
            if batch.can_continue(group):
                return self._kept.pop(index)
        return None

    def _group(self, chunks: Sequence[Chunk]) -> list[list[Chunk]]:
        """Shortest first, so that a batch's last row is the one that the others are padded to."""
        alone: list[list[Chunk]] = []
        together: list[list[Chunk]] = []
        for chunk in sorted(chunks, key=lambda chunk: chunk.start):
            if not (self._abilities.batches and len(chunk.tokens) == 1 and chunk.start):
                alone.append([chunk])
            elif together and (len(together[-1]) + 1) * chunk.end <= self._kv_tokens:
                together[-1].append(chunk)
            else:
                together.append([chunk])
        return together + alone


def _check_settings(source: ModelSource, settings: RuntimeSettings) -> None:
    """Refuse the flags that an exported graph cannot honour."""
    if settings.device not in ("auto", "cpu"):
        raise SetupError(
            f"{source.name} is an ONNX export, which Tercet runs only on the CPU. "
            f"For --device {settings.device}, use its safetensors or GGUF weights."
        )
    if settings.precision != "auto":
        raise SetupError(
            f"{source.name} is an ONNX export, so its exporter fixed its precision. "
            "Leave out --precision."
        )
