"""Lays a step's chunks out for gathered attention, wasting as little as it can on padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from tercet.inference.engine.runtime import Chunk
from tercet.inference.graph.gathered import BLOCK_TOKENS, LANE_COUNT

# Reading a key costs about as much as this many tokens attending to it.
_READ_COST = 4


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


def plan_passes(chunks: Sequence[Chunk], pass_cost: float) -> list[Pass]:
    """Divide `chunks` among runs of the graph: one, unless padding would cost more than another.

    `pass_cost` is in tokens attending to one key.
    """
    groups: list[Group] = []
    # Sorting brings together the sequences that share a prefix.
    for group in map(Group.of, sorted(chunks, key=lambda chunk: chunk.blocks)):
        if groups and _cost([joined := groups[-1] + group]) < _cost(groups[-1:]) + _cost([group]):
            groups[-1] = joined
        else:
            groups.append(group)
    lanes = _divide(groups)
    while True:
        finer = [part for lane in lanes for part in _divide(lane)]
        added_passes = -(-len(finer) // LANE_COUNT) - -(-len(lanes) // LANE_COUNT)
        if sum(map(_cost, lanes)) - sum(map(_cost, finer)) <= added_passes * pass_cost:
            return [lanes[at : at + LANE_COUNT] for at in range(0, len(lanes), LANE_COUNT)]
        lanes = finer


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


def _divide(lane: Lane) -> list[Lane]:
    """The cheapest way to make two lanes of one, if any is cheaper."""
    best, lowest = [lane], _cost(lane)
    for ordered in (
        sorted(lane, key=lambda group: group.token_count),
        sorted(lane, key=lambda group: len(group.blocks)),
    ):
        heads, tails = _running_costs(ordered), _running_costs(ordered[::-1])
        for cut in range(1, len(lane)):
            if (cost := heads[cut - 1] + tails[len(lane) - cut - 1]) < lowest:
                best, lowest = [ordered[:cut], ordered[cut:]], cost
    return best


def chunks_of(lanes: Pass) -> list[Chunk]:
    """The chunks of a pass, in the order in which their tokens are packed."""
    return [chunk for lane in lanes for group in lane for chunk in group.chunks]
