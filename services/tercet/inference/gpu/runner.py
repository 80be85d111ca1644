"""A model's session and KV pools, and the graphs captured from its runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tercet.inference.engine.picking import GROUP_TOKENS
from tercet.inference.gpu.layout import Run
from tercet.inference.gpu.provider import Provider, Upload, run_options
from tercet.inference.graph.linear import FLOAT32
from tercet.inference.sessions import ort


class Outputs(NamedTuple):
    """They last until the next run."""

    logits: ort.OrtValue
    summary: ort.OrtValue


class _Capture(NamedTuple):
    """A replay uses the addresses of its capture, so these live as long as the session."""

    binding: ort.IOBinding
    upload: Upload
    options: ort.RunOptions
    outputs: Outputs


class Runner:
    """Queues runs. The caller must read a result of each before it starts the next."""

    def __init__(self, provider: Provider, graph: Path, width: int, *, capture: bool) -> None:
        self._provider = provider
        self._session = provider.session(graph, capture=capture)
        self._groups = -(-width // GROUP_TOKENS)
        self._options = run_options()
        self._pools: dict[str, ort.OrtValue] = {}
        self._eager = self._session.io_binding()
        self._captures: dict[tuple[object, ...], _Capture] = {}
        self._outputs: dict[int, Outputs] = {}

    def make_pools(self, shape: Sequence[int], dtype: np.dtype[Any]) -> None:
        """Replace the KV store with an empty one. Nothing may have been captured yet."""
        self._eager, self._pools = self._session.io_binding(), {}
        names = (each.name for each in self._session.get_inputs() if each.name.startswith("pool_"))
        self._pools = {name: self._provider.zeros(shape, dtype) for name in names}
        self._eager = self._bind_pools()

    def start(self, run: Run) -> Outputs:
        if run.replayable:
            return self._replay(run)
        for name, array in run.feeds.items():
            self._eager.bind_cpu_input(name, array)
        for name in Outputs._fields:
            self._eager.bind_output(name, self._provider.name, self._provider.device_id)
        self._session.run_with_iobinding(self._eager, self._options)
        return Outputs(*self._eager.get_outputs()[-len(Outputs._fields) :])

    def _replay(self, run: Run) -> Outputs:
        """Capturing runs a step several times, which only stores the same keys again."""
        key = (
            run.feeds["attention_metadata"].tobytes(),
            *(each.shape for each in run.feeds.values()),
        )
        if key not in self._captures:
            self._captures[key] = self._prepare(run)
        capture = self._captures[key]
        capture.upload(run.feeds)
        self._session.run_with_iobinding(capture.binding, capture.options)
        return capture.outputs

    def _prepare(self, run: Run) -> _Capture:
        rows = len(run.feeds["logits_indices"])
        if rows not in self._outputs:
            shapes = (rows, self._groups, GROUP_TOKENS), (rows, 3)
            self._outputs[rows] = Outputs(*(self._provider.zeros(each, FLOAT32) for each in shapes))
        binding, outputs = self._bind_pools(), self._outputs[rows]
        for name, value in outputs._asdict().items():
            binding.bind_ortvalue_output(name, value)
        upload = self._provider.stage(binding, run.feeds)
        return _Capture(binding, upload, run_options(len(self._captures)), outputs)

    def _bind_pools(self) -> ort.IOBinding:
        binding = self._session.io_binding()
        outputs = {each.name for each in self._session.get_outputs()}
        for name, pool in self._pools.items():
            binding.bind_ortvalue_input(name, pool)
            if f"updated_{name}" in outputs:
                binding.bind_ortvalue_output(f"updated_{name}", pool)
        return binding
