"""Guesses the tokens ahead, so that one step can confirm several.

A guess comes from the grammar, from the sequence itself, or from earlier output under the same
cache salt. It is kept only if it equals the token drawn, so it never changes the result. Each kind
of guess has a running hit rate, and a draft grows only while it is expected to save time.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cachetools import LRUCache

from tercet.constraints.matcher import Matcher
from tercet.inference.engine.lookup import BOUNDARY, LONGEST_MATCH, Match, longest_match, spell
from tercet.inference.engine.runtime import Draw, StepCosts
from tercet.inference.engine.sequence import Sequence

_MOST_TOKENS = 32
_REMEMBERED_TOKENS = 32_768
_REMEMBERED_SALTS = 256
# How many of a sequence's own guesses weigh as much as the rate over all sequences.
_SHARED_RATE_WEIGHT = 4
_SHARED_RATE_STEP = 0.05
# In a large batch of prose, looking for drafts at every step would cost more than they save.
_FRUITLESS_LOOKUPS_A_STEP = 9

_Source = Literal["grammar", "own", "earlier"]


class _Kind(NamedTuple):
    source: _Source
    match_length: int
    repeated: bool | None
    structured: bool
    greedy: bool


class _Guess(NamedTuple):
    chance: float
    token: int
    kind: _Kind


@dataclass
class Draft:
    """Tokens to follow a sequence's own, and the draws that they make possible."""

    tokens: list[int] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)


@dataclass
class _Record:
    """What the drafter knows of one sequence."""

    text: str = ""
    resting_steps: int = 0
    tries: Counter[_Kind] = field(default_factory=Counter)
    hits: Counter[_Kind] = field(default_factory=Counter)
    # By position. Guesses that were not worth a try are scored too, or their rate could never rise.
    unscored: list[tuple[int, list[_Guess]]] = field(default_factory=list)


class Drafter:
    def __init__(self, costs: StepCosts) -> None:
        self._costs = costs
        self._records: defaultdict[Sequence, _Record] = defaultdict(_Record)
        self._earlier: LRUCache[str, str] = LRUCache(_REMEMBERED_SALTS)
        self._rates: dict[_Kind, float] = {}

    def draft(self, sequence: Sequence, batch_size: int) -> Draft | None:
        """The guesses worth verifying, in a step that `batch_size` sequences share."""
        record = self._records[sequence]
        if record.resting_steps:
            record.resting_steps -= 1
            return None
        self._catch_up(sequence, record)
        if draft := self._chain(sequence, record, batch_size):
            return draft
        if sequence.matcher is None:
            record.resting_steps = batch_size // _FRUITLESS_LOOKUPS_A_STEP
        return None

    def _chain(self, sequence: Sequence, record: _Record, batch_size: int) -> Draft | None:
        length, costs = len(sequence.tokens), self._costs
        token_cost = 1 + costs.attending_per_key * length
        step_cost = costs.fixed / batch_size + costs.reading_per_key * length
        room = min(_MOST_TOKENS, sequence.room - 1)
        draft, matcher, chance = Draft(), sequence.matcher, 1.0
        while guesses := self._guesses(sequence, record, draft.tokens, matcher):
            record.unscored.append((length + len(draft.tokens), guesses))
            best = guesses[-1]
            if best.token in sequence.request.stop_ids:
                break
            run = [best.token]
            if matcher:
                matcher = matcher.copy()
                run += _advance(matcher, best.token)
            rival = max((each.chance for each in guesses if each.token != best.token), default=0)
            chance *= best.chance / max(1, best.chance + rival)
            # A hit saves a step. A miss wastes the run, which a hit would have had to compute.
            worthwhile = chance * step_cost > (1 - chance) * len(run) * token_cost
            if (
                not worthwhile
                or len(draft.tokens) + len(run) > room
                or (matcher and matcher.finished)
            ):
                break
            _extend(draft, run, sequence, matcher)
        return draft if draft.tokens else None

    def forget(self, sequence: Sequence) -> None:
        """Let go of a sequence that has ended, keeping its output for later guesses."""
        record = self._records.pop(sequence, _Record())
        self._catch_up(sequence, record)
        salt, prompt_length = sequence.request.cache_salt, len(sequence.request.prompt)
        output = record.text[max(0, prompt_length - LONGEST_MATCH) :] + BOUNDARY
        self._earlier[salt] = (self._earlier.get(salt, "") + output)[-_REMEMBERED_TOKENS:]

    def _catch_up(self, sequence: Sequence, record: _Record) -> None:
        """Read the sequence's new tokens, and score the last guesses against them."""
        record.text += spell(sequence.tokens[len(record.text) :])
        for position, guesses in record.unscored:
            actual = sequence.tokens[position] if position < len(sequence.tokens) else None
            for _, token, kind in guesses:
                hit = token == actual
                record.tries[kind] += 1
                record.hits[kind] += hit
                rate = self._shared_rate(kind)
                self._rates[kind] = rate + _SHARED_RATE_STEP * (hit - rate)
            if guesses[-1].token != actual:
                break
        record.unscored.clear()

    def _guesses(
        self, sequence: Sequence, record: _Record, ahead: list[int], matcher: Matcher | None
    ) -> list[_Guess]:
        """Each source's guess at the token after `ahead`, the likeliest last."""
        own = record.text + spell(ahead)
        ending = own[-LONGEST_MATCH:]
        matches: dict[_Source, Match | None] = {
            "own": longest_match(own, ending),
            "earlier": longest_match(self._earlier.get(sequence.request.cache_salt, ""), ending),
        }
        if matcher and (likely := matcher.likely_token()) is not None:
            matches["grammar"] = Match(likely, length=0)
        structured, greedy = bool(matcher and not matcher.can_end), sequence.request.sampling.greedy
        guesses = []
        for source, match in matches.items():
            if match and (matcher is None or matcher.allows(match.token)):
                kind = _Kind(source, match.length, match.repeated, structured, greedy)
                hits = record.hits[kind] + _SHARED_RATE_WEIGHT * self._shared_rate(kind)
                chance = hits / (record.tries[kind] + _SHARED_RATE_WEIGHT)
                guesses.append(_Guess(chance, match.token, kind))
        return sorted(guesses, key=lambda guess: guess.chance)

    def _shared_rate(self, kind: _Kind) -> float:
        return self._rates[kind] if kind in self._rates else _first_estimate(kind)


def _first_estimate(kind: _Kind) -> float:
    """Roughly the rates seen on tool calls, JSON and prose."""
    if kind.source == "grammar":
        return 0.95 if kind.structured else 0.6
    odds = kind.match_length / 4 * {True: 2, None: 1, False: 0.1}[kind.repeated]
    return odds / (1 + odds)


def _advance(matcher: Matcher, token: int) -> list[int]:
    """Move past `token` and all that it forces, which is returned."""
    matcher.advance(token)
    forced = matcher.forced_tokens()
    for each in forced:
        matcher.advance(each)
    return forced


def _extend(draft: Draft, run: list[int], sequence: Sequence, matcher: Matcher | None) -> None:
    """Add a guess and the tokens that it forces, which need a draw only for their logprobs."""
    sampler, count = sequence.sampler, sequence.request.logprob_count
    start = len(sequence.tokens) + len(draft.tokens)
    draft.tokens += run
    if count is not None:
        for position, token in enumerate(run[1:], start + 1):
            draft.draws.append(Draw(position, sampler, known=token, logprob_count=count))
    end = start + len(run)
    draft.draws.append(Draw(end, sampler, matcher, tuple(draft.tokens), logprob_count=count))
