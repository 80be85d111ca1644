"""Builds a checkpoint's graph once, into the cache."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from tercet.inference.architectures.description import Checkpoint
from tercet.inference.engine.picking import GROUP_TOKENS
from tercet.inference.graph.writer import GRAPH_FILE, GraphWriter, write_graph
from tercet.model.cache import cached_entry
from tercet.model.source import ModelSource

GraphRecipe = Callable[[GraphWriter, Callable[[], object]], object]
"""Writes a graph, calling its second argument after each layer."""


def cached_graph(
    source: ModelSource,
    checkpoint: Checkpoint,
    variant: str,
    recipe: GraphRecipe,
    **companions: Callable[[GraphWriter], object],
) -> Path:
    """The graph file that `recipe` writes. `variant` must tell it from every other recipe.

    Each of `companions` writes a small graph into a folder of its name, beside that file.
    """
    label = f"{source.name} ({variant})"

    def build(folder: Path) -> None:
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            task = progress.add_task("Converting", total=len(checkpoint.architecture.layers) + 1)
            write_graph(folder, lambda graph: recipe(graph, lambda: progress.advance(task)))
        for name, write in companions.items():
            (folder / name).mkdir()
            write_graph(folder / name, write)

    key = repr((source.weights_fingerprint(), checkpoint.architecture, variant, builder_version()))
    return cached_entry("graph", key, label, build) / GRAPH_FILE


def builder_version() -> str:
    """A hash of the code that decides a graph, so that no change to it can meet a stale one."""
    patterns = ("graph/*.py", "architectures/*.py", "*/convert.py")
    files = sorted({file for each in patterns for file in Path(__file__).parents[1].glob(each)})
    return hashlib.sha256(repr((GROUP_TOKENS, *map(Path.read_bytes, files))).encode()).hexdigest()
