"""A request's sampling settings, and the state and random numbers that they need."""

import math
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tercet.errors import InvalidInputError

MAX_LOGIT_BIAS = 100
# Colder than this, float32 cannot tell the draw from taking the likeliest token.
_GREEDY_BELOW = 1e-5
_POSITIONS_AHEAD = 16
_SPLITMIX_ROUNDS = ((0x9E3779B97F4A7C15, 30), (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31))


@dataclass(frozen=True)
class Sampling:
    """How tokens are chosen. The defaults leave the model's distribution as it is."""

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    seed: int | None = None

    def __post_init__(self) -> None:
        _check_range("temperature", self.temperature, 0, 100)
        _check_range("top_k", self.top_k, 0, math.inf)
        _check_range("top_p", self.top_p, 0, 1)
        _check_range("min_p", self.min_p, 0, 1)
        _check_range("repetition_penalty", self.repetition_penalty, 0.01, 100)
        _check_range("presence_penalty", self.presence_penalty, -100, 100)
        _check_range("frequency_penalty", self.frequency_penalty, -100, 100)
        for bias in self.logit_bias.values():
            _check_range("logit_bias", bias, -MAX_LOGIT_BIAS, MAX_LOGIT_BIAS)

    @property
    def greedy(self) -> bool:
        return self.temperature < _GREEDY_BELOW or self.top_k == 1 or self.top_p == 0


def _check_range(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise InvalidInputError(
            f"{name} must be from {lowest} to {highest}, and it is {value}.",
            field=f"sampling.{name}",
        )


@dataclass(frozen=True)
class Adjustments:
    """Changes to a few logits, made in this order."""

    repeated: NDArray[np.int64]  # divided by the repetition penalty, or multiplied if negative
    shifted: NDArray[np.int64]
    shifts: NDArray[np.float32]


class Sampler:
    """One request's settings, its seed, and the tokens that its penalties count."""

    def __init__(self, settings: Sampling, prompt: Sequence[int]) -> None:
        self.settings = settings
        self.seed = secrets.randbits(64) if settings.seed is None else settings.seed % 2**64
        self._penalises_repeats = settings.repetition_penalty != 1
        self._penalises_output = bool(settings.presence_penalty or settings.frequency_penalty)
        self._in_prompt = set(prompt) if self._penalises_repeats else set()
        self._in_output: Counter[int] = Counter()
        self._times: dict[int, NDArray[np.float32]] = {}

    def race_times(self, position: int, count: int) -> NDArray[np.float32]:
        """The times for one position. Making the next few with it costs little more."""
        if len(self._times.get(position, ())) != count:
            positions = range(position, position + _POSITIONS_AHEAD)
            times = race_times([self.seed] * len(positions), positions, count)
            self._times = dict(zip(positions, times, strict=True))
        return self._times[position]

    def count(self, token: int) -> None:
        """Note a token of the output."""
        self._in_output[token] += 1

    def adjustments(self, ahead: Sequence[int]) -> Adjustments | None:
        """The penalties and biases for the token after the output so far and then `ahead`."""
        settings = self.settings
        if not (self._penalises_repeats or self._penalises_output or settings.logit_bias):
            return None
        counts = self._in_output + Counter(ahead) if ahead else self._in_output
        repeated = self._in_prompt.union(counts) if self._penalises_repeats else set()
        shifts = dict(settings.logit_bias)
        if self._penalises_output:
            for token, count in counts.items():
                penalty = settings.presence_penalty + settings.frequency_penalty * count
                shifts[token] = shifts.get(token, 0.0) - penalty
        return Adjustments(
            np.fromiter(repeated, np.int64),
            np.fromiter(shifts, np.int64),
            np.fromiter(shifts.values(), np.float32),
        )


def race_times(seeds: ArrayLike, positions: ArrayLike, count: int) -> NDArray[np.float32]:
    """`count` exponential variates for each (seed, position), and a function of nothing else.

    The largest `weight / time` is a fair draw by weight. Unlike walking a cumulative sum, it
    seldom changes when the weights do slightly, as they will between one batch and another.
    """
    keys = _mix(np.array(seeds, np.uint64, ndmin=1))
    keys += np.array(positions, np.uint64, ndmin=1)
    keys = _mix(keys)
    steps = np.arange((count + 1) // 2, dtype=np.uint64)
    bits = _mix(np.add.outer(keys, steps)).view(np.uint32)
    bits >>= 9
    # In place from here on: for a large batch, new arrays would take half of the time.
    times = bits.view(np.int32)[:, :count].astype(np.float32)
    times += 0.5
    times *= 2**-23
    np.log(times, out=times)
    times *= -1
    return times


def _mix(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Replace these counters with SplitMix64's outputs for them."""
    words += 1
    for multiplier, shift in _SPLITMIX_ROUNDS:
        words *= multiplier
        words ^= words >> shift
    return words
