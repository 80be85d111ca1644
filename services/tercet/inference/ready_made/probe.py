"""Finds how a graph can be batched by trying it, since nothing in an export says so reliably."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tercet.errors import SetupError
from tercet.inference.architectures.description import Floats
from tercet.inference.engine.runtime import Chunk, Draw
from tercet.inference.engine.sampling import Sampler, Sampling
from tercet.inference.ready_made.batch import Batch, BlockStore
from tercet.inference.ready_made.graph import ExportedGraph, GraphError

# Two texts of unlike lengths, each within one block.
_TEXTS = ([41, 17, 88, 52, 9, 73, 30, 64, 25, 96, 12, 59], [77, 21, 45])
# As shares of the logits' spread. Another batch size rounds differently; wrong padding does more.
_ROUNDING = 0.03
_EXACT = 1e-4


class Abilities(NamedTuple):
    """What a graph was seen to do rightly."""

    logits_width: int
    writes_in_place: bool
    batches: bool


def probe(name: str, graph: ExportedGraph) -> Abilities:
    """Refuse a graph that cannot serve at all, and find the fastest way that is right."""
    store = BlockStore(graph, len(_TEXTS))

    def run(in_place: bool, *chunks: Chunk) -> Floats:
        return np.concatenate(Batch(graph, store, chunks, in_place).run(chunks))

    try:
        for index, text in enumerate(_TEXTS):
            run(False, _chunk(index, 0, 1))
            # Several tokens after a past, each with logits, as in a chunked prompt or a draft.
            run(False, _chunk(index, 1, len(text)))
    except IndexError:
        raise SetupError(
            f"{name} gives logits for only its last token. Export it with all of them."
        ) from None
    last_tokens = [_chunk(index, len(text) - 1, len(text)) for index, text in enumerate(_TEXTS)]
    alone = np.concatenate([run(False, chunk) for chunk in last_tokens])
    if not np.isfinite(alone).all():
        raise SetupError(f"{name} gives logits that are not finite. Its weights may be damaged.")
    width, longer = alone.shape[1], last_tokens[0]
    for in_place in (True, False):
        with suppress(GraphError):
            together = run(in_place, *last_tokens)
            # A graph that quantises a whole batch at one scale lets neighbours change a result.
            beside_itself = run(in_place, longer, longer)
            if _agree(together, alone, _ROUNDING) and _agree(together[0], beside_itself[0], _EXACT):
                return Abilities(width, in_place, batches=True)
    return Abilities(width, writes_in_place=False, batches=False)


def _agree(logits: Floats, expected: Floats, tolerance: float) -> bool:
    return bool(((logits - expected).std(axis=-1) < tolerance * expected.std(axis=-1)).all())


def _chunk(index: int, start: int, end: int) -> Chunk:
    sampler = Sampler(Sampling(), [])
    draws = [Draw(position + 1, sampler) for position in range(start, end)]
    return Chunk(_TEXTS[index][start:end], start, [index], draws)
