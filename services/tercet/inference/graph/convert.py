"""Builds a checkpoint's graph once, into the cache."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from tercet.inference.architectures.description import Checkpoint
from tercet.inference.graph.writer import GraphWriter
from tercet.model.cache import cached_entry
from tercet.model.source import ModelSource

GraphRecipe = Callable[[GraphWriter, Callable[[], object]], object]
"""Writes a graph, calling its second argument after each layer."""

_GRAPH_FILE = "model.onnx"


def cached_graph(
    source: ModelSource, checkpoint: Checkpoint, variant: str, recipe: GraphRecipe
) -> Path:
    """The graph file that `recipe` writes. `variant` must tell it from every other recipe."""
    label = f"{source.name} ({variant})"

    def build(folder: Path) -> None:
        console = Console(stderr=True)
        with (
            (folder / "weights.bin").open("wb") as weights_file,
            Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
        ):
            task = progress.add_task("Converting", total=len(checkpoint.architecture.layers) + 1)
            graph = GraphWriter(weights_file)
            recipe(graph, lambda: progress.advance(task))
            graph.save(folder / _GRAPH_FILE)

    key = repr((source.weights_fingerprint(), checkpoint.architecture, variant, _builder_version()))
    return cached_entry("graph", key, label, build) / _GRAPH_FILE


def _builder_version() -> str:
    """A hash of the code that decides a graph, so that no change to it can meet a stale one."""
    patterns = ("graph/*.py", "architectures/*.py", "*/convert.py")
    files = sorted({file for each in patterns for file in Path(__file__).parents[1].glob(each)})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
