"""Lays a step's chunks out for gathered attention, wasting as little as it can on padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from tercet.inference.engine.runtime import Chunk
from tercet.inference.graph.gathered import BLOCK_TOKENS

# Costs are in tokens attending to one key: these are of reading a key, and of running a lane.
_READ_COST = 8
_LANE_COST = 2500
# Shorter pieces of a chunk lose more to rereading its keys than they skip.
_PIECE_TOKENS = 96


@dataclass(frozen=True)
class Group:
    """Chunks that attend together to the union of their blocks, each under its own mask."""

    chunks: tuple[Chunk, ...]
    blocks: frozenset[int]
    token_count: int

    @classmethod
    def of(cls, chunk: Chunk) -> "Group":
        return cls((chunk,), frozenset(chunk.blocks), len(chunk.tokens))

    def __add__(self, other: "Group") -> "Group":
        tokens = self.token_count + other.token_count
        return Group(self.chunks + other.chunks, self.blocks | other.blocks, tokens)


Lane = list[Group]
Pass = list[Lane]


def plan_passes(chunks: Sequence[Chunk], lane_count: int, pass_cost: float) -> list[Pass]:
    """Divide `chunks` among runs of the graph: one, unless padding would cost more than another."""
    lanes = [_join_sharers(chunks)]
    while True:
        saving, index, parts = max(
            (saving, index, parts)
            for index, (saving, parts) in enumerate(map(_best_division, lanes))
        )
        if saving <= (_LANE_COST if len(lanes) % lane_count else pass_cost):
            return [lanes[at : at + lane_count] for at in range(0, len(lanes), lane_count)]
        lanes[index : index + 1] = parts


def stagger(lanes: Pass, lane_count: int) -> Pass:
    """Spread long chunks over the spare lanes, so that early tokens skip the keys of later ones.

    The tokens keep their order.
    """
    staggered: Pass = []
    spare = lane_count - len(lanes)
    for lane in lanes:
        chunk, *others = chunks_of([lane])
        added = 0 if others else min(spare, len(chunk.tokens) // _PIECE_TOKENS)
        if added:
            pieces = [[Group.of(piece)] for piece in _cut(chunk, 1 + added)]
            if sum(map(_cost, pieces)) + added * _LANE_COST < _cost(lane):
                staggered += pieces
                spare -= added
                continue
        staggered.append(lane)
    return staggered


def _cut(chunk: Chunk, count: int) -> list[Chunk]:
    edges = (chunk.start + len(chunk.tokens) * index // count for index in range(count + 1))
    return [
        Chunk(
            chunk.tokens[start - chunk.start : end - chunk.start],
            start,
            chunk.blocks[: -(-end // BLOCK_TOKENS)],
            [draw for draw in chunk.draws if start < draw.position <= end],
        )
        for start, end in pairwise(edges)
    ]


def _join_sharers(chunks: Sequence[Chunk]) -> Lane:
    groups: Lane = []
    # Sorting brings together the sequences that share a prefix.
    for group in map(Group.of, sorted(chunks, key=lambda chunk: chunk.blocks)):
        if groups and _cost([joined := groups[-1] + group]) < _cost(groups[-1:]) + _cost([group]):
            groups[-1] = joined
        else:
            groups.append(group)
    return groups


def _cost(lane: Lane) -> int:
    return _running_costs(lane)[-1]


def _running_costs(lane: Lane) -> list[int]:
    """The cost of the first group, of the first two padded to one shape, and so on."""
    blocks = accumulate((len(group.blocks) for group in lane), max)
    tokens = accumulate((group.token_count for group in lane), max)
    return [
        groups * width * BLOCK_TOKENS * (_READ_COST + height)
        for groups, (width, height) in enumerate(zip(blocks, tokens, strict=True), 1)
    ]


def _best_division(lane: Lane) -> tuple[int, list[Lane]]:
    """The most that making two lanes of one can save, and those two."""
    whole = _cost(lane)
    best, lowest = [lane], whole
    for ordered in (
        sorted(lane, key=lambda group: group.token_count),
        sorted(lane, key=lambda group: len(group.blocks)),
    ):
        heads, tails = _running_costs(ordered), _running_costs(ordered[::-1])
        for cut in range(1, len(lane)):
            if (cost := heads[cut - 1] + tails[len(lane) - cut - 1]) < lowest:
                best, lowest = [ordered[:cut], ordered[cut:]], cost
    return whole - lowest, best


def chunks_of(lanes: Pass) -> list[Chunk]:
    """The chunks of a pass, in the order in which their tokens are packed."""
    return [chunk for lane in lanes for group in lane for chunk in group.chunks]
