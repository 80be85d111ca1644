"""Chooses each step's tokens, and takes in what the step gave."""

from collections import deque
from collections.abc import Iterable

from tercet.errors import TercetError
from tercet.inference.engine import metrics
from tercet.inference.engine.blocks import BlockPool
from tercet.inference.engine.drafts import Drafter
from tercet.inference.engine.request import Origin
from tercet.inference.engine.runtime import Chunk, Pick, RuntimeInfo
from tercet.inference.engine.sequence import Sequence

# A sequence with no more to compute than this runs in every step; longer ones take turns.
_SHORT_TOKENS = 32


class Scheduler:
    """Older sequences come first: only a younger one is ever preempted to make room."""

    def __init__(self, info: RuntimeInfo, *, drafts: bool = True) -> None:
        self.pool = BlockPool(info.block_count, info.block_tokens)
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []
        self._info = info
        self._drafter = Drafter(info.costs) if drafts else None
        self._favour_oldest = False
        # The next to start did not fit, and nothing that could change that has happened since.
        self._full = False

    def add(self, sequence: Sequence) -> None:
        self.waiting.append(sequence)

    def remove(self, sequence: Sequence) -> None:
        """Let go of a sequence that is done, failed or cancelled. Its prefix stays cached."""
        (self.running if sequence in self.running else self.waiting).remove(sequence)
        self.pool.release(sequence.table)
        self._full = False
        if self._drafter:
            self._drafter.forget(sequence)

    def schedule(self) -> dict[Sequence, Chunk]:
        """The next step. It is empty only when every sequence is paused."""
        for sequence in [each for each in self.running if each.paused]:
            self._suspend(sequence)
        self._admit()
        batch: dict[Sequence, Chunk] = {}
        # A turn is lost if all who had a share were preempted.
        while self.running and not batch:
            batch = self._take_turn()
        spare_tokens = self._info.prefill_tokens
        for sequence, chunk in batch.items():
            if self._drafter and spare_tokens > 0 and chunk.end == len(sequence.tokens):
                spare_tokens -= self._add_draft(sequence, chunk, self._drafter)
            # Blocks left from a rejected draft stay with the sequence, outside this step.
            chunk.blocks = chunk.blocks[: -(-chunk.end // self._info.block_tokens)]
        return batch

    def complete(self, sequence: Sequence, chunk: Chunk, picks: Iterable[Pick]) -> None:
        """Take `picks` for as long as the tokens that they follow turn out to be the real ones."""
        confirmed, computed = [], chunk.end
        for draw, pick in zip(chunk.draws, picks, strict=True):
            offset = draw.position - chunk.start
            guessed = offset < len(chunk.tokens) and chunk.tokens[offset] == pick.token
            confirmed.append((pick, Origin.DRAFTED if guessed else Origin.SAMPLED))
            if not guessed:
                computed = draw.position
                break
        # Only now, since lazy picks look at the sequence as it was when the step began.
        for pick, origin in confirmed:
            sequence.accept(pick, origin)
        sequence.computed = computed
        self._full &= sequence.past_prompt  # The next to start may share this prompt.
        sequence.past_prompt |= computed >= len(sequence.request.prompt)
        self.pool.index(sequence.table, sequence.tokens, sequence.computed)

    def _admit(self) -> None:
        """Start waiting sequences in turn, while there are blocks for all that is promised."""
        for sequence in list(self.waiting):
            if self._full or len(self.running) == self._info.max_sequences:
                return
            if sequence.paused:
                continue
            self._adopt_prefix(sequence)
            wanting = [*self.running, sequence]
            promised = sum(self.pool.shortfall(each.table, len(each.tokens)) for each in wanting)
            if promised > self.pool.available:
                self._drop_blocks(sequence)
                self._full = True
                return
            self.waiting.remove(sequence)
            self.running.append(sequence)

    def _take_turn(self) -> dict[Sequence, Chunk]:
        shares, batch = self._shares(), {}
        for sequence in self.running:  # Preemption shortens this list only from its end.
            if sequence in shares and self._make_room(sequence, shares[sequence]):
                start, end = sequence.computed, sequence.computed + shares[sequence]
                tokens = sequence.tokens[start:end]
                batch[sequence] = Chunk(tokens, start, sequence.table.blocks, sequence.draws(end))
        return batch

    def _shares(self) -> dict[Sequence, int]:
        """How many tokens each sequence computes in this step."""
        shares, long = {}, []
        for sequence in self.running:
            if not sequence.past_prompt:
                self._adopt_prefix(sequence)  # Another may have computed it in the meantime.
            if (pending := sequence.pending) <= _SHORT_TOKENS:
                shares[sequence] = pending
            else:
                long.append(sequence)
        # Shortest first gives the least waiting, and oldest first lets none starve.
        self._favour_oldest ^= True
        if not self._favour_oldest:
            long.sort(key=lambda sequence: sequence.pending)
        budget = float(self._info.prefill_tokens)
        for sequence in long:
            # Deep in a prompt each token costs more, and the step must stay short for the others.
            token_cost = 1 + self._info.costs.attending_per_key * sequence.computed
            share = max(int(budget / token_cost), _SHORT_TOKENS)
            # A short remainder is not worth a step of its own.
            whole = sequence.pending <= share + _SHORT_TOKENS
            shares[sequence] = sequence.pending if whole else share
            budget -= shares[sequence] * token_cost
            if budget < _SHORT_TOKENS:
                break
        return shares

    def _adopt_prefix(self, sequence: Sequence) -> None:
        # The token before the next draw must be computed, for its logits.
        held = self.pool.adopt(sequence.table, sequence.tokens, sequence.next_position - 1)
        if held > sequence.computed:
            if not sequence.past_prompt:
                gained = min(held, len(sequence.request.prompt)) - sequence.computed
                sequence.cached_tokens += gained
            sequence.computed = held

    def _make_room(self, sequence: Sequence, token_count: int) -> bool:
        while not self.pool.grow(sequence.table, sequence.computed + token_count):
            youngest = self.running[-1]
            self._suspend(youngest)
            metrics.PREEMPTIONS.inc()
            if youngest is sequence:
                return False
        return True

    def _add_draft(self, sequence: Sequence, chunk: Chunk, drafter: Drafter) -> int:
        """Returns how many tokens it added."""
        try:
            draft = drafter.draft(sequence, len(self.running))
        except TercetError:
            return 0  # A grammar that fails on a guess may never be asked that for real.
        if not (draft and self.pool.grow(sequence.table, chunk.end + len(draft.tokens))):
            return 0
        chunk.tokens += draft.tokens
        chunk.draws += draft.draws
        metrics.PROPOSED_TOKENS.inc(len(draft.tokens))
        return len(draft.tokens)

    def _suspend(self, sequence: Sequence) -> None:
        """Send a sequence back to wait. What stays cached of it will be adopted on its return."""
        self.running.remove(sequence)
        self.waiting.appendleft(sequence)
        self._drop_blocks(sequence)
        self._full = False

    def _drop_blocks(self, sequence: Sequence) -> None:
        self.pool.release(sequence.table)
        if not sequence.past_prompt:
            sequence.cached_tokens = 0
        sequence.computed = 0
