"""Someone else's decoder graph: what it takes, and one run of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tercet.errors import SetupError
from tercet.inference.ready_made.export import Export
from tercet.inference.sessions import cpu_session, ort

Array = NDArray[Any]

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(bool)": np.bool_,
}
_FATAL_ONLY = 4


class GraphError(SetupError):
    """ONNX Runtime could not load or run the graph."""

    default_reason = "BAD_GRAPH"


class CacheTensor(NamedTuple):
    """One layer's keys or values, shaped [sequences, heads, tokens, head size]."""

    past: str
    present: str
    heads: int
    head_size: int
    dtype: type[np.generic]

    @property
    def bytes_per_token(self) -> int:
        return self.heads * self.head_size * np.dtype(self.dtype).itemsize


class ExportedGraph:
    """A session whose every input is known to be one that Tercet can feed."""

    def __init__(self, path: Path, export: Export, threads: int | None) -> None:
        self._path, self._export, self._names = path, export, export.names
        try:
            self._session = cpu_session(path, threads)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise GraphError(
                f"{path} cannot be loaded; it or its weights may be truncated or missing. {error}"
            ) from error
        self._options = ort.RunOptions()
        self._options.log_severity_level = _FATAL_ONLY  # Each failure is also raised.
        self._inputs = {each.name: each for each in self._session.get_inputs()}
        self.cache = self._find_cache()
        nothing = np.zeros((1, 1), np.int64)
        fed = {*self._feeds(nothing, nothing, nothing, 1), *(each.past for each in self.cache)}
        if unknown := [name for name in self._inputs if name not in fed]:
            raise self._unsupported(f"takes the input {unknown[0]}, which Tercet cannot feed")

    def run(
        self,
        tokens: Array,
        positions: Array,
        mask: Array,
        past: Sequence[Array],
        *,
        kept_rows: int,
        in_place: bool,
    ) -> tuple[Array, Sequence[Array]]:
        """Return the logits of at least the last `kept_rows` tokens, and the cache with them all.

        With `in_place`, the graph writes into `past`, which must have room.
        """
        binding = self._session.io_binding()
        binding.bind_output(self._names["logits"])
        feeds = self._feeds(tokens, positions, mask, kept_rows)
        for name, value in feeds.items():
            binding.bind_cpu_input(name, value)
        for tensor, array in zip(self.cache, past, strict=True):
            value = ort.OrtValue.ortvalue_from_numpy(array)
            binding.bind_ortvalue_input(tensor.past, value)
            if in_place:
                binding.bind_ortvalue_output(tensor.present, value)
            else:
                binding.bind_output(tensor.present)
        try:
            self._session.run_with_iobinding(binding, self._options)
        except Exception as error:
            raise GraphError(f"{self._path} failed to run: {error}") from error
        logits, *present = binding.get_outputs()
        return logits.numpy(), past if in_place else [each.numpy() for each in present]

    def _feeds(self, tokens: Array, positions: Array, mask: Array, kept: int) -> dict[str, Array]:
        values = {
            self._names["input_ids"]: tokens,
            self._names["position_ids"]: positions,
            self._names["attention_mask"]: mask,
            "use_cache_branch": [mask.shape[1] > tokens.shape[1]],
            "num_logits_to_keep": kept,
        }
        return {
            name: np.asarray(value, self._dtype(name))
            for name, value in values.items()
            if name in self._inputs
        }

    def _find_cache(self) -> list[CacheTensor]:
        def named(role: str, layer: int) -> str:
            return self._names[role].replace("%d", str(layer))

        layers = [i for i in range(len(self._inputs)) if named("past_key_names", i) in self._inputs]
        cache = [
            self._cache_tensor(named(f"past_{k}_names", layer), named(f"present_{k}_names", layer))
            for layer in layers
            for k in ("key", "value")
        ]
        if not cache:
            raise self._unsupported(
                "has no KV cache. Export it with Optimum's task text-generation-with-past"
            )
        outputs = {each.name for each in self._session.get_outputs()}
        for name in (self._names["logits"], *(each.present for each in cache)):
            if name not in outputs:
                raise self._unsupported(f"has no output {name}")
        return cache

    def _cache_tensor(self, past: str, present: str) -> CacheTensor:
        match self._inputs[past].shape if past in self._inputs else None:
            case [_, int(heads), str() | None, stated]:
                if head_size := stated if isinstance(stated, int) else self._export.head_size:
                    return CacheTensor(past, present, heads, head_size, self._dtype(past))
        raise self._unsupported(f"does not take {past} as [batch, heads, any length, head size]")

    def _dtype(self, name: str) -> type[np.generic]:
        if (stated := self._inputs[name].type) not in _TYPES:
            raise self._unsupported(f"takes {name} as {stated}, which the CPU does not run")
        return _TYPES[stated]

    def _unsupported(self, problem: str) -> SetupError:
        return SetupError(f"{self._path} {problem}.", reason="UNSUPPORTED_GRAPH")
