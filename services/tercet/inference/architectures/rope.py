"""Rotary position settings, and the frequencies that each kind of scaling gives."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, BaseModel, Field, PositiveFloat, PositiveInt

from tercet.inference.architectures.description import Rotary

Doubles = NDArray[np.float64]


class Rope(BaseModel, allow_inf_nan=False):
    """One entry of `rope_parameters`, or of the older `rope_scaling`."""

    rope_type: Literal["default", "linear", "dynamic", "llama3", "yarn", "longrope"] = Field(
        "default", validation_alias=AliasChoices("rope_type", "type")
    )
    rope_theta: float = Field(gt=1)
    max_position_embeddings: PositiveInt
    original_max_position_embeddings: int = Field(gt=1)
    partial_rotary_factor: float = Field(1.0, gt=0, le=1)
    factor: PositiveFloat | None = None
    attention_factor: float | None = None
    low_freq_factor: PositiveFloat = 1.0
    high_freq_factor: PositiveFloat = 4.0
    beta_fast: PositiveFloat = 32.0
    beta_slow: PositiveFloat = 1.0
    mscale: float | None = None
    mscale_all_dim: float | None = None
    truncate: bool = True
    short_factor: list[PositiveFloat] = []
    long_factor: list[PositiveFloat] = []
    # GGUF stores Llama 3's scaling already worked out, as a divisor for each frequency.
    divisors: list[PositiveFloat] | None = None

    @property
    def stretch(self) -> float:
        return self.factor or self.max_position_embeddings / self.original_max_position_embeddings

    def context_tokens(self, wanted_tokens: int | None) -> int:
        """The longest context that one fixed set of frequencies serves.

        Dynamic scaling starts only past the trained context, so it never applies. Long rope changes
        every position's angle once a text outgrows the original context, which no cache survives:
        the model stays within that context, unless the operator wants more.
        """
        original = self.original_max_position_embeddings
        if self.rope_type == "longrope" and not self._is_long(wanted_tokens):
            return min(original, self.max_position_embeddings)
        if self.rope_type == "yarn":
            return max(self.max_position_embeddings, int(original * self.stretch))
        return self.max_position_embeddings

    def rotary(self, head_size: int, wanted_tokens: int | None) -> Rotary:
        size = int(round(head_size * self.partial_rotary_factor, 6))
        if not 0 < size <= head_size - head_size % 2:
            raise ValueError(f"rope needs pairs, and gets {size} of {head_size} head dimensions")
        frequencies = self.rope_theta ** -(np.arange(0, size, 2) / size)
        amplitude = 1.0
        match self.rope_type:
            case "linear":
                frequencies /= self.stretch
            case "llama3":
                frequencies = self._blend(frequencies, self._llama3_ramp(frequencies))
            case "yarn":
                frequencies = self._blend(frequencies, self._yarn_ramp(size))
                amplitude = self.attention_factor or self._yarn_amplitude()
            case "longrope":
                factors = self.long_factor if self._is_long(wanted_tokens) else self.short_factor
                frequencies = _divide(frequencies, factors)
                growth = math.log(max(self.stretch, 1), self.original_max_position_embeddings)
                amplitude = self.attention_factor or math.sqrt(1 + growth)
        if self.divisors:
            frequencies = _divide(frequencies, self.divisors)
        return Rotary(tuple(frequencies.tolist()), amplitude)

    def _is_long(self, wanted_tokens: int | None) -> bool:
        return (wanted_tokens or 0) > self.original_max_position_embeddings

    def _blend(self, frequencies: Doubles, ramp: Doubles) -> Doubles:
        """Leave a frequency alone where `ramp` is 0 or less, and slow it fully from 1."""
        slowed = np.clip(ramp, 0, 1)
        return frequencies * (1 - slowed + slowed / self.stretch)

    def _llama3_ramp(self, frequencies: Doubles) -> Doubles:
        turns = frequencies * self.original_max_position_embeddings / math.tau
        width = self.high_freq_factor - self.low_freq_factor
        return (self.high_freq_factor - turns) / max(width, 1e-9)

    def _yarn_ramp(self, size: int) -> Doubles:
        def pair_that_makes(turns: float) -> float:
            radians_per_token = math.tau * turns / self.original_max_position_embeddings
            return -size / 2 * math.log(radians_per_token, self.rope_theta)

        first, last = pair_that_makes(self.beta_fast), pair_that_makes(self.beta_slow)
        if self.truncate:
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, size - 1)
        return (np.arange(size // 2, dtype=np.float64) - first) / (last - first or 1e-3)

    def _yarn_amplitude(self) -> float:
        growth = 0.1 * math.log(max(self.stretch, 1))
        if self.mscale and self.mscale_all_dim:
            return (1 + self.mscale * growth) / (1 + self.mscale_all_dim * growth)
        return 1 + growth


def _divide(frequencies: Doubles, divisors: list[float]) -> Doubles:
    if len(divisors) != len(frequencies):
        raise ValueError(f"rope has {len(divisors)} factors for {len(frequencies)} frequencies")
    return frequencies / np.array(divisors, np.float64)
