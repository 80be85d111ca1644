"""Finds the likeliest token inside a graph, for logits of [rows, groups, GROUP_TOKENS].

Searching a group at a time gives a whole GPU work, even for one row. Ids are float32, like the
logits that they travel with.
"""

import numpy as np

from tercet.inference.engine.picking import GROUP_TOKENS
from tercet.inference.graph.writer import GraphWriter, Value

# The logit of a token that cannot be picked. Shaders need not honour infinity.
NEVER = -1e30


def summarise(graph: GraphWriter, logits: Value) -> Value:
    """Each row's likeliest token, its logit, and a sum that is finite only if all the row is."""
    places, maxima = largest(graph, logits, axis=2)
    group, best = largest(graph, graph.reshape(maxima, 0, -1))
    places = graph.reshape(graph.cast(places, np.float32), 0, -1)
    token = token_id(graph, group, graph.op("GatherElements", places, group, axis=1))
    return graph.op("Concat", token, best, row_sums(graph, graph.reshape(logits, 0, -1)), axis=1)


def largest(graph: GraphWriter, x: Value, axis: int = 1) -> tuple[Value, Value]:
    """Where the largest value is, and what it is. On CUDA, ReduceMax would need cuDNN."""
    place = graph.op("ArgMax", x, axis=axis)
    return place, graph.op("GatherElements", x, place, axis=axis)


def token_id(graph: GraphWriter, group: Value, place: Value) -> Value:
    return graph.op("Add", graph.scaled(graph.cast(group, np.float32), GROUP_TOKENS), place)


def row_sums(graph: GraphWriter, x: Value) -> Value:
    return graph.op("ReduceSum", x, graph.constant([1]))
