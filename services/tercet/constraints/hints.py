"""What a grammar's author expects the model to write, carried in the grammar's first line.

Hints only ever become drafts, which the model confirms, so a wrong one cannot change an output.
"""

import json
from collections.abc import Mapping, Sequence

from tercet.errors import InvalidInputError
from tercet.json_text import load_json

_PREFIX = "// likely: "


def write_hints(opening: Sequence[str | int], after: Mapping[str, Sequence[str]]) -> str:
    """Return the comment line for a grammar.

    Args:
        opening: Texts or token ids that are likely until a landmark is seen, best first.
        after: For each landmark, such as a tool's name, the texts that are likely after it.
    """
    return f"{_PREFIX}{json.dumps([opening, after])}\n"


class Hints:
    """The hints of one Lark grammar; false if it has none."""

    def __init__(self, lark: str) -> None:
        self.opening: list[bytes | int] = []
        self._after: dict[bytes, list[bytes | int]] = {}
        if lark.startswith(_PREFIX):
            match load_json(lark.partition("\n")[0].removeprefix(_PREFIX), field="likely"):
                case [opening, dict(after)]:
                    self.opening = _read(opening)
                    self._after = {mark.encode(): _read(hints) for mark, hints in after.items()}
                case _:
                    raise _malformed()
        self._landmarks = tuple(sorted(self._after, key=len, reverse=True))

    def __bool__(self) -> bool:
        return bool(self.opening or self._after)

    def after(self, recent: bytes, new_bytes: int) -> list[bytes | int]:
        """The hints of a landmark that ends within the last `new_bytes` of `recent`, if any."""
        for end in range(len(recent), len(recent) - new_bytes, -1):
            if (text := recent[:end]).endswith(self._landmarks):
                return self._after[next(filter(text.endswith, self._landmarks))]
        return []


def _read(hints: object) -> list[bytes | int]:
    if not isinstance(hints, list) or not all(isinstance(hint, str | int) for hint in hints):
        raise _malformed()
    return [hint.encode() if isinstance(hint, str) else hint for hint in hints if hint != ""]


def _malformed() -> InvalidInputError:
    return InvalidInputError(
        f"A grammar's first line may begin with {_PREFIX!r} only if it holds Tercet's hints.",
        reason="INVALID_GRAMMAR",
    )
