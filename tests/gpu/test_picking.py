"""Sampling on the device picks the host's tokens."""

import random

import numpy as np
import pytest

from tercet.constraints.compiler import GrammarCompiler
from tercet.constraints.kinds import JsonSchema, Regex
from tercet.errors import InvalidInputError
from tercet.inference.engine.picking import NotFiniteError, NothingAllowedError, pick
from tercet.inference.engine.runtime import Draw, Pick
from tercet.inference.engine.sampling import Sampler, Sampling
from tercet.inference.gpu.picker_check import FixedMask, pick_on_device
from tercet.model.locate import locate_model
from tercet.model.vocabulary import load_vocabulary
from tests.gpu.support import gpu_runtime
from tests.inference.support import GREEDY, all_logits, chunk

CHOICES = {
    "temperature": [0, 1e-4, 0.3, 1, 1, 2.5, 100],
    "top_k": [0, 0, 1, 2, 40, 1500, 10**9],
    "top_p": [1, 1, 0, 0.1, 0.9, 0.999],
    "min_p": [0, 0, 0.05, 1],
    "repetition_penalty": [1, 1, 0.5, 1.3],
    "presence_penalty": [0, 0, 1.5],
    "frequency_penalty": [0, 0, -0.7],
    "logit_bias": [{}, {}, {0: 5.0, 255: -100.0}],
}


def random_draw(rng, width):
    settings = {name: rng.choice(values) for name, values in CHOICES.items()}
    sampler = Sampler(Sampling(**settings, seed=rng.getrandbits(64)), rng.sample(range(width), 50))
    for token in rng.choices(range(20), k=rng.choice([0, 30])):
        sampler.count(token)
    allowed = np.isin(range(width), rng.sample(range(width), rng.choice([1, 9, width // 2])))
    return Draw(
        rng.randrange(10**5),
        sampler,
        matcher=rng.choice([None, FixedMask(allowed)]),
        ahead=rng.choice([(), (3, 3, 7)]),
        known=rng.choice([None] * 7 + [0, 17]),
        logprob_count=rng.choice([None, 0, 1, 20]),
    )


def assert_same(answer, wanted):
    assert isinstance(answer, Pick)
    assert (answer.token, answer.logprobs is None) == (wanted.token, wanted.logprobs is None)
    if wanted.logprobs:
        found, right = ([each[:2], *each[2]] for each in (answer.logprobs, wanted.logprobs))
        np.testing.assert_allclose(found, right, rtol=0, atol=1e-4)


@pytest.mark.parametrize("width", [256, 4096])
@pytest.mark.parametrize("rows", [1, 3, 100])
def test_any_mix_of_settings_gives_the_hosts_tokens_and_logprobs(device, width, rows):
    rng = random.Random(width + rows)
    for seed in range(3):
        draws = [random_draw(rng, width) for _ in range(rows)]
        logits = 2 * np.random.default_rng(seed).standard_normal((rows, width), np.float32)
        answers = pick_on_device(*device, draws, logits)
        for draw, row, answer in zip(draws, logits, answers, strict=True):
            assert_same(answer, pick(draw, row))


def test_ties_which_half_precision_makes_common_fall_as_on_the_host(device):
    logits = np.random.default_rng(0).integers(-2, 1, (24, 4096)).astype(np.float32)
    kinds = [{"temperature": 0}, {"top_k": 3}, {"top_p": 0.3}, {"top_k": 3, "top_p": 0.95}] * 6
    draws = [Draw(1, Sampler(Sampling(**each, seed=at), [])) for at, each in enumerate(kinds)]
    assert pick_on_device(*device, draws, logits) == list(map(pick, draws, logits))


def test_a_row_that_cannot_be_answered_harms_no_other(device):
    class Failing(FixedMask):
        def bitmask(self):
            raise InvalidInputError("The grammar is too complex.")

    logits = np.random.default_rng(0).standard_normal((5, 2048), np.float32)
    logits[0, 700], logits[1, 5] = np.nan, np.inf
    nucleus, nothing = Sampler(Sampling(top_p=0.5, seed=0), []), np.zeros(2048, bool)
    matchers = [None, None, FixedMask(nothing), Failing(nothing), None]
    draws = [Draw(1, nucleus, each, logprob_count=2) for each in matchers]
    *failed, sound = pick_on_device(*device, draws, logits)
    expected = [NotFiniteError, NotFiniteError, NothingAllowedError, InvalidInputError]
    assert list(map(type, failed)) == expected
    assert_same(sound, pick(draws[-1], logits[-1]))


def test_a_step_obeys_real_grammars_and_never_picks_the_heads_padding(device, tiny):
    vocabulary = load_vocabulary(locate_model(str(tiny("llama")), weights=False))
    compiler = GrammarCompiler(vocabulary, vocabulary.size, vocabulary.eos_ids)
    runtime = gpu_runtime(*device, tiny("llama"), "float16", width=vocabulary.size)
    step = chunk(runtime, range(30))
    constraints = [None, Regex("[a-f0-9]+"), JsonSchema('{"type": "array"}')] * 10
    for draw, constraint in zip(step.draws, constraints, strict=True):
        draw.sampler = (
            Sampler(Sampling(temperature=100, seed=1), []) if draw.position % 4 else GREEDY
        )
        draw.matcher, draw.logprob_count = constraint and compiler.compile(constraint), 3
    logits = all_logits(runtime, range(30))
    assert logits.shape == (30, vocabulary.size)
    for draw, row, answer in zip(step.draws, logits, runtime.step([step])[0], strict=True):
        wanted = pick(draw, row)
        assert answer.token == wanted.token
        assert answer.logprobs.logprob == pytest.approx(wanted.logprobs.logprob, abs=1e-4)
