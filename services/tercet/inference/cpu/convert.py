"""Chooses and builds the graph that suits this processor."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tercet.errors import SetupError
from tercet.inference.architectures.description import Checkpoint
from tercet.inference.graph.branching import BranchingAttention, write_resident_copier
from tercet.inference.graph.convert import builder_version, cached_graph
from tercet.inference.graph.decoder import Decoder
from tercet.inference.graph.linear import Blockwise, LinearScheme
from tercet.inference.graph.rotated import RotatedInt8
from tercet.inference.graph.writer import GRAPH_FILE, GraphWriter, write_graph
from tercet.inference.sessions import cpu_session
from tercet.inference.settings import Precision
from tercet.model.cache import cached_entry
from tercet.model.source import ModelSource


def cpu_precision(asked: Precision) -> Precision:
    if asked in ("float16", "bfloat16"):
        raise SetupError(
            f"--precision {asked} needs a GPU. On the CPU choose int8, int4 or float32."
        )
    return "int8" if asked == "auto" else asked


def choose_scheme(precision: Precision) -> LinearScheme:
    if precision == "float32":
        return LinearScheme()
    if precision == "int4":
        return Blockwise(4)
    return RotatedInt8() if _int8_products_are_exact() else Blockwise(8)


def convert_for_cpu(source: ModelSource, checkpoint: Checkpoint, scheme: LinearScheme) -> Path:
    """The graph's file, built now if the cache does not have it."""
    recipe = partial(write_cpu_model, checkpoint, scheme)
    copier = partial(write_resident_copier, kv_type=kv_type(scheme))
    return cached_graph(source, checkpoint, f"cpu, {scheme}", recipe, copier=copier)


def write_cpu_model(
    checkpoint: Checkpoint,
    scheme: LinearScheme,
    graph: GraphWriter,
    on_layer_written: Callable[[], object] = lambda: None,
) -> None:
    attention = partial(BranchingAttention, graph, checkpoint.architecture, kv_type=kv_type(scheme))
    logits = Decoder(graph, checkpoint, scheme, attention).write(on_layer_written)
    graph.output("logits", np.float32, logits)


def kv_type(scheme: LinearScheme) -> np.dtype[Any]:
    """Beside 8-bit weights, rounding the keys and values to float16 adds no error that shows."""
    return np.dtype(np.float32 if scheme == LinearScheme() else np.float16)


def _int8_products_are_exact() -> bool:
    """On x86 without VNNI the uint8 by int8 kernel saturates, so try it on the worst case."""
    size = 32

    def write(graph: GraphWriter) -> None:
        weight = graph.constant(np.full((size, size), 127, np.int8))
        product = graph.op("MatMulInteger", graph.input("x", np.uint8, [2, size]), weight)
        graph.output("product", np.int32, product)

    # The graph is cached and the verdict is not, since a cache may move to another processor.
    folder = cached_entry(
        "probe", builder_version(), "int8 probe", partial(write_graph, write=write)
    )
    session = cpu_session(folder / GRAPH_FILE, threads=1)
    (result,) = session.run(None, {"x": np.full((2, size), 255, np.uint8)})
    return bool((result == 255 * 127 * size).all())
