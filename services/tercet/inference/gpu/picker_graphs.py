"""The steps of `engine.picking`, as small graphs over logits that stay on the device.

Logits are [rows, groups, GROUP_TOKENS]. Each graph's results are float32, which holds any token id.
"""

import numpy as np

from tercet.inference.engine.picking import GROUP_TOKENS
from tercet.inference.graph.likeliest import NEVER, largest, row_sums, summarise, token_id
from tercet.inference.graph.writer import GraphWriter, Value


def write_adjust(graph: GraphWriter) -> None:
    """Penalises the logits at `repeated`, and then moves those at `shifted`."""
    logits = _logits(graph)
    repeated, shifted = (graph.input(name, np.int64, [None, 3]) for name in ("repeated", "shifted"))
    penalties, shifts = (graph.input(name, np.float32, [None]) for name in ("penalties", "shifts"))
    old = graph.op("GatherND", logits, repeated)
    positive = graph.op("Greater", old, _number(graph, 0))
    choices = (graph.op(name, old, penalties) for name in ("Div", "Mul"))
    logits = graph.op("ScatterND", logits, repeated, graph.op("Where", positive, *choices))
    moved = graph.op("Add", graph.op("GatherND", logits, shifted), shifts)
    _results(graph, graph.op("ScatterND", logits, shifted, moved))


def write_mask(graph: GraphWriter) -> None:
    """Rules out the tokens whose bit is clear."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    table = graph.constant(np.where(bits, 0, NEVER), np.float32)
    masks = graph.cast(graph.input("bitmasks", np.uint8, [None, None]), np.int32)
    ruled_out = graph.reshape(graph.op("Gather", table, masks), 0, -1, GROUP_TOKENS)
    _results(graph, graph.op("Add", _logits(graph), ruled_out))


def write_summary(graph: GraphWriter) -> None:
    _results(graph, summarise(graph, _logits(graph)))


def write_race(graph: GraphWriter, *, cut: bool) -> None:
    """Gives a drawn token and the best logit for each of `rows`.

    With `cut` it applies top-k and top-p, which it looks for among the `candidates` likeliest
    tokens, and also says whether those added up to top-p.
    """
    best, gaps = _gaps_from_best(graph, _chosen_rows(graph))
    weights = graph.op("Exp", graph.op("Mul", gaps, _column(graph, "sharpness")))
    floor, extras = _column(graph, "min_p"), []
    if cut:
        least, reached = _least_weight_kept(graph, weights)
        floor, extras = graph.op("Max", floor, least), [reached]
    groups = graph.reshape(_at_least(graph, weights, floor), 0, -1, GROUP_TOKENS)
    times = graph.input("times", np.float32, [None, None])
    token_times = _columns(graph, times, 0, GROUP_TOKENS)
    group_times = _columns(graph, times, GROUP_TOKENS, 2**31 - 1)
    sums = graph.op("ReduceSum", groups, graph.constant([2]), keepdims=0)
    group = graph.op("ArgMax", graph.op("Div", sums, group_times), axis=1)
    members = graph.op("GatherND", groups, group, batch_dims=1)
    inner = graph.op("ArgMax", graph.op("Div", members, token_times), axis=1)
    token = token_id(graph, group, graph.cast(inner, np.float32))
    _results(graph, graph.op("Concat", token, best, *extras, axis=1))


def write_logprobs(graph: GraphWriter) -> None:
    """Gives for each of `rows` the logprob of its token, and its likeliest ids and theirs."""
    _, gaps = _gaps_from_best(graph, _chosen_rows(graph))
    normaliser = graph.op("Log", row_sums(graph, graph.op("Exp", gaps)))
    own = graph.op("GatherElements", gaps, graph.input("tokens", np.int64, [None, 1]), axis=1)
    top, ids = _top(graph, gaps)
    own, top = (graph.op("Sub", each, normaliser) for each in (own, top))
    _results(graph, own, graph.cast(ids, np.float32), top)


def _least_weight_kept(graph: GraphWriter, weights: Value) -> tuple[Value, Value]:
    # A row that overflowed will be refused, but its NaN must not meet a sort, which needs an order.
    top, _ = _top(graph, _at_least(graph, weights, _number(graph, 0)))
    kth = graph.op("GatherElements", top, graph.input("last_rank", np.int64, [None, 1]), axis=1)
    floor = graph.op("Mul", kth, _column(graph, "has_top_k"))
    total = row_sums(graph, _at_least(graph, weights, floor))
    wanted = graph.op("Mul", total, _column(graph, "top_p"))
    enough = graph.op("GreaterOrEqual", _running_sums(graph, top), wanted)
    last, reached = largest(graph, graph.cast(enough, np.float32))
    nucleus_floor = graph.op("Mul", graph.op("GatherElements", top, last, axis=1), reached)
    return graph.op("Max", floor, nucleus_floor), reached


def _running_sums(graph: GraphWriter, x: Value) -> Value:
    """In two levels, since CumSum's time grows with the square of its length."""
    groups = graph.reshape(x, 0, -1, GROUP_TOKENS)
    sums = graph.op("ReduceSum", groups, graph.constant([2]))
    before = graph.op("CumSum", sums, graph.constant(1, np.int32), exclusive=1)
    within = graph.op("CumSum", groups, graph.constant(2, np.int32))
    return graph.reshape(graph.op("Add", within, before), 0, -1)


def _gaps_from_best(graph: GraphWriter, logits: Value) -> tuple[Value, Value]:
    """Each row's best logit, and the row less that, as [rows, tokens]."""
    _, maxima = largest(graph, logits, axis=2)
    _, best = largest(graph, graph.reshape(maxima, 0, -1))
    return best, graph.op("Sub", graph.reshape(logits, 0, -1), best)


def _top(graph: GraphWriter, x: Value) -> tuple[Value, Value]:
    values, ids = graph.ops(2, "TopK", x, graph.input("candidates", np.int64, [1]))
    return values, ids


def _at_least(graph: GraphWriter, weights: Value, floor: Value) -> Value:
    kept = graph.op("GreaterOrEqual", weights, floor)
    return graph.op("Where", kept, weights, _number(graph, 0))


def _columns(graph: GraphWriter, x: Value, start: int, end: int) -> Value:
    return graph.op("Slice", x, *map(graph.constant, ([start], [end], [1])))


def _logits(graph: GraphWriter) -> Value:
    return graph.input("logits", np.float32, [None, None, GROUP_TOKENS])


def _chosen_rows(graph: GraphWriter) -> Value:
    return graph.op("Gather", _logits(graph), graph.input("rows", np.int64, [None]))


def _column(graph: GraphWriter, name: str) -> Value:
    return graph.input(name, np.float32, [None, 1])


def _number(graph: GraphWriter, value: float) -> Value:
    return graph.constant(value, np.float32)


def _results(graph: GraphWriter, *values: Value) -> None:
    for index, value in enumerate(values):
        graph.output(f"result_{index}", np.float32, value)
