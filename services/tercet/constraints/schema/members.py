"""Lists in which each member appears at most once: an object's keys, or a set's items."""

import math
from dataclasses import dataclass

from tercet.constraints.rules import Rules, digest, either, repeat

MOST_IN_ANY_ORDER = 64
"""llguidance gives a rule one 64-bit parameter, in which each member takes a bit."""


@dataclass(frozen=True)
class Members:
    """A list's grammar.

    Attributes:
        named: Each member's expression, in declared order, and whether it is required.
        other: The expression for further members, which may repeat, if there can be any.
        separator: The expression between two members.
        fewest: The least count. Above 1, `named` alone must be able to reach it.
        most: The greatest count, which is no less than that of the required members.
    """

    named: list[tuple[str, bool]]
    other: str | None
    separator: str
    fewest: int = 0
    most: float = math.inf

    @property
    def required_count(self) -> int:
        """How many members must appear."""
        return sum(required for _, required in self.named)

    @property
    def is_counted(self) -> bool:
        """Whether the bounds take a count of the named members to enforce."""
        room = self.most - self.required_count
        return self.fewest > max(self.required_count, 1) or 0 < room < self._optional_count

    @property
    def _optional_count(self) -> int:
        return len(self.named) - self.required_count

    def write(self, rules: Rules, *, any_order: bool) -> str:
        """The expression for the list, with no brackets."""
        named = self.named
        if self.most == self.required_count:
            named = [member for member in named if member[1]]
        # Further members only get the room that the named ones cannot take.
        room = self.most - len(named) if self.other else 0
        more = repeat(f"{self.separator} {self.other}", 0, max(room, 0))
        fits = len(named) <= MOST_IN_ANY_ORDER
        starts = []
        if named and (self.is_counted or (any_order and fits and len(named) > 1)):
            starts += self._in_any_order(rules, named, more if room == math.inf else "")
            starts[0] += f" {more}" if 0 < room < math.inf else ""
        elif named:
            starts.append(f"{self._in_order(rules, named)} {more}")
        if room > 0 and not self.required_count and self.fewest <= 1:
            starts.append(f"{self.other} {repeat(f'{self.separator} {self.other}', 0, room - 1)}")
        if not self.required_count and not self.fewest:
            starts.append('""')
        return either(starts)

    def _in_order(self, rules: Rules, named: list[tuple[str, bool]]) -> str:
        onward, may_end = "", True
        for member, required in reversed(named):
            rest = f" ({self.separator} {onward}){'?' if may_end else ''}" if onward else ""
            skipped = f" | {onward}" if onward and not required else ""
            onward = rules.rule(f"{member}{rest}{skipped}")
            may_end = may_end and not required
        return onward

    def _in_any_order(self, rules: Rules, named: list[tuple[str, bool]], more: str) -> list[str]:
        """Track the members so far in a rule's parameter: required ones in the low bits."""
        name = digest(repr((named, more, self.separator, self.fewest, self.most)))
        pick, after = f"pick{name}", f"after{name}"
        members = sorted(named, key=lambda member: not member[1])
        split, count = self.required_count, len(members)
        optional_room = min(self.most, count) - split
        has_room = f"bit_count_lt([{split}:{count}], {optional_room})"
        complete = [f"is_ones([0:{split}])"] if split else []
        if self.fewest > max(split, 1):
            complete.append(f"bit_count_ge([0:{count}], {self.fewest})")
        may_go_on = [f"not(is_ones([0:{split}]))"] if split else []
        may_go_on += [has_room] if count > split else []
        choices = [
            f"{member} {more} {after}::set_bit({bit}) %if "
            + _combine("and", [f"bit_clear({bit})", *([] if required else [has_room])])
            for bit, (member, required) in enumerate(members)
        ]
        rules.define(f"{pick}::_", " | ".join(choices))
        rules.define(
            f"{after}::_",
            f'"" %if {_combine("and", complete)}'
            f" | {self.separator} {pick}::_ %if {_combine('or', may_go_on)}",
        )
        # llguidance's optimiser fails if more than one rule gives `pick` its first value.
        first = rules.rule(f"{pick}::0")
        return [first, f"{self.other} {more} {self.separator} {first}"] if more else [first]


def _combine(operator: str, conditions: list[str]) -> str:
    """Join up to two conditions."""
    if len(conditions) == 2:
        return f"{operator}({', '.join(conditions)})"
    return conditions[0] if conditions else "true"
