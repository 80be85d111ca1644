"""Compares the picker on a GPU with the one on the host."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from tercet.constraints.matcher import Matcher
from tercet.inference.architectures.description import Floats
from tercet.inference.engine.picking import GROUP_TOKENS, pick
from tercet.inference.engine.runtime import Draw, Pick
from tercet.inference.engine.sampling import Sampler, Sampling
from tercet.inference.gpu.picker import Answer, Picker
from tercet.inference.gpu.provider import Provider
from tercet.inference.gpu.self_check import SelfCheckError

_SETTINGS = {
    "greedy": Sampling(temperature=0),
    "plain": Sampling(seed=1),
    "min-p": Sampling(temperature=1.5, min_p=0.3, seed=2),
    "top-k": Sampling(temperature=4, top_k=5, seed=3),
    "narrow top-p": Sampling(temperature=0.7, top_p=0.5, seed=4),
    "wide top-p": Sampling(temperature=9, top_p=0.8, seed=5),
    "penalised": Sampling(temperature=0, repetition_penalty=0.1),
    "biased": Sampling(temperature=0, logit_bias={9: 50.0}),
}


@dataclass(frozen=True)
class FixedMask:
    """As much of a matcher as picking uses."""

    allowed: NDArray[np.bool_]

    def mask(self) -> NDArray[np.bool_]:
        return self.allowed

    def bitmask(self) -> bytes:
        return np.packbits(self.allowed, bitorder="little").tobytes()

    def allows(self, token: int) -> bool:
        return bool(self.allowed[token])


def sample_draw(settings: Sampling, width: int, *, masked: bool) -> Draw:
    """A draw that wants logprobs, after a prompt that penalties can count."""
    mask = cast(Matcher, FixedMask(np.arange(width) % 3 == 0)) if masked else None
    return Draw(1, Sampler(settings, range(min(width, 100))), mask, logprob_count=3)


def check_picker(provider: Provider, picker: Picker, width: int) -> None:
    """Raises SelfCheckError unless the device picks the host's tokens from the same logits."""
    width += -width % GROUP_TOKENS
    draws = {
        f"{name} sampling{' under a mask' * masked}": sample_draw(settings, width, masked=masked)
        for name, settings in _SETTINGS.items()
        for masked in (False, True)
    }
    logits = 3 * np.random.default_rng(0).standard_normal((len(draws), width), np.float32)
    answers = pick_on_device(provider, picker, list(draws.values()), logits)
    for (name, draw), row, answer in zip(draws.items(), logits, answers, strict=True):
        if not _agree(answer, wanted := pick(draw, row)):
            raise SelfCheckError(provider.name, f"{name} gave {answer}, and the CPU {wanted}")


def pick_on_device(
    provider: Provider, picker: Picker, draws: list[Draw], logits: Floats
) -> list[Answer]:
    """Answer draws from logits in host memory, whose rows must be whole groups."""
    return picker.pick(draws, provider.upload(logits.reshape(len(logits), -1, GROUP_TOKENS)))


def _agree(answer: Answer, wanted: Pick) -> bool:
    if not (isinstance(answer, Pick) and answer.logprobs and wanted.logprobs):
        return False
    found, right = ([each[:2], *each.alternatives] for each in (answer.logprobs, wanted.logprobs))
    return np.allclose(found, right, rtol=0, atol=1e-3)
