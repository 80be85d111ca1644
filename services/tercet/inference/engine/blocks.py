"""Hands out KV blocks, and finds the ones that already hold the start of a prompt."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

# What came before (a salt, or the stamp of the previous block), and the block's own tokens.
_Content = tuple[str | int, tuple[int, ...]]


@dataclass
class BlockTable:
    """One sequence's blocks. The first `indexed` are full, may be shared, and never change."""

    salt: str
    blocks: list[int] = field(default_factory=list)
    indexed: int = 0


class BlockPool:
    """A block is in use, or idle and holding a prefix that may be wanted again, or free."""

    def __init__(self, block_count: int, block_tokens: int) -> None:
        self.block_count = block_count
        self.block_tokens = block_tokens
        # A stack, so that memory which has never been touched stays that way as long as it can.
        self._free = list(reversed(range(block_count)))
        self._idle: OrderedDict[int, None] = OrderedDict()
        self._users = [0] * block_count
        self._by_content: dict[_Content, int] = {}
        # A stamp is never reused, so the children of an evicted block cannot be found again.
        self._entries: dict[int, tuple[_Content, int]] = {}
        self._stamps = count()

    @property
    def available(self) -> int:
        """How many blocks could be handed out, evicting idle ones."""
        return len(self._free) + len(self._idle)

    def shortfall(self, table: BlockTable, token_count: int) -> int:
        """How many more blocks `table` needs to hold this many tokens."""
        return max(0, -(-token_count // self.block_tokens) - len(table.blocks))

    def grow(self, table: BlockTable, token_count: int) -> bool:
        """Give `table` room for this many tokens, if there is that much."""
        if token_count <= len(table.blocks) * self.block_tokens:
            return True
        if (shortfall := self.shortfall(table, token_count)) > self.available:
            return False
        for _ in range(shortfall):
            block = self._free.pop() if self._free else self._evict()
            self._users[block] = 1
            table.blocks.append(block)
        return True

    def adopt(self, table: BlockTable, tokens: Sequence[int], limit: int) -> int:
        """Extend `table` with indexed blocks, up to `limit` tokens. Returns how many they hold."""
        while (table.indexed + 1) * self.block_tokens <= limit:
            block = self._by_content.get(self._next_content(table, tokens))
            if block is None:
                break
            self._share(table, block)
        return table.indexed * self.block_tokens

    def index(self, table: BlockTable, tokens: Sequence[int], computed: int) -> None:
        """Offer to others the blocks that the first `computed` tokens fill."""
        while (table.indexed + 1) * self.block_tokens <= computed:
            content = self._next_content(table, tokens)
            if (twin := self._by_content.get(content)) is not None:
                self._share(table, twin)
                continue
            block = table.blocks[table.indexed]
            self._by_content[content] = block
            self._entries[block] = (content, next(self._stamps))
            table.indexed += 1

    def release(self, table: BlockTable) -> None:
        """Take back all of `table`. The last go first, so that a prefix is evicted from its end."""
        while table.blocks:
            self._drop(table.blocks.pop())
        table.indexed = 0

    def _next_content(self, table: BlockTable, tokens: Sequence[int]) -> _Content:
        before = self._entries[table.blocks[table.indexed - 1]][1] if table.indexed else table.salt
        start = table.indexed * self.block_tokens
        return before, tuple(tokens[start : start + self.block_tokens])

    def _share(self, table: BlockTable, block: int) -> None:
        self._idle.pop(block, None)
        self._users[block] += 1
        if table.indexed < len(table.blocks):
            self._drop(table.blocks[table.indexed])
        table.blocks[table.indexed : table.indexed + 1] = [block]
        table.indexed += 1

    def _drop(self, block: int) -> None:
        self._users[block] -= 1
        if self._users[block]:
            return
        if block in self._entries:
            self._idle[block] = None
        else:
            self._free.append(block)

    def _evict(self) -> int:
        block, _ = self._idle.popitem(last=False)
        content, _ = self._entries.pop(block)
        del self._by_content[content]
        return block
