"""Sampling gives the distribution that its settings describe."""

import numpy as np
import pytest

from tercet.errors import InvalidInputError
from tercet.inference.engine.picking import NotFiniteError, pick
from tercet.inference.engine.runtime import Draw
from tercet.inference.engine.sampling import Sampler, Sampling

# Spread over several groups of the race, with two in one.
TOKENS = [3, 200, 300, 700, 999]
CHANCES = np.array([0.4, 0.3, 0.15, 0.1, 0.05])
LOGITS = np.full(1000, -60, np.float32)
LOGITS[TOKENS] = np.log(CHANCES) + 5


def draws(logits, count, **settings):
    sampler = Sampler(Sampling(**{"seed": 1, **settings}), [])
    return np.array([pick(Draw(position, sampler), logits).token for position in range(count)])


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, CHANCES),
        ({"temperature": 0.5}, CHANCES**2),
        ({"temperature": 0}, [1, 0, 0, 0, 0]),
        ({"top_k": 3}, [0.4, 0.3, 0.15, 0, 0]),
        ({"top_p": 0.69}, [0.4, 0.3, 0, 0, 0]),
        ({"top_p": 0.71}, [0.4, 0.3, 0.15, 0, 0]),
        ({"top_k": 3, "top_p": 0.8}, [0.4, 0.3, 0, 0, 0]),
        ({"min_p": 0.2}, [0.4, 0.3, 0.15, 0.1, 0]),
        ({"logit_bias": {3: -100, 999: np.log(4)}}, [0, 0.3, 0.15, 0.1, 0.2]),
    ],
)
def test_draws_follow_the_filtered_distribution(settings, weights):
    shares = np.bincount(draws(LOGITS, 2000, **settings), minlength=1000) / 2000
    expected = np.zeros(1000)
    expected[TOKENS] = np.divide(weights, np.sum(weights))
    np.testing.assert_array_equal(shares > 0, expected > 0)
    np.testing.assert_allclose(shares, expected, atol=0.035)


def kept_by_sorting(logits, top_k=0, top_p=1.0, min_p=0.0):
    """The logits with the cuts made the plain way."""
    order = np.argsort(-logits)[: top_k or None]
    chances = np.exp(logits[order] - logits.max(), dtype=np.float64)
    before = (chances.cumsum() - chances) / chances.sum()
    kept = order[(before < top_p) & (chances >= min_p)]
    return np.where(np.isin(np.arange(len(logits)), kept), logits, np.float32(-np.inf))


@pytest.mark.parametrize("spread", [0.1, 2, 6], ids=["flat", "broad", "peaked"])
@pytest.mark.parametrize(
    "cuts",
    [{"top_k": 5}, {"top_k": 900}, {"top_p": 0.3}, {"top_p": 0.9}, {"top_k": 40, "top_p": 0.7}],
)
@pytest.mark.parametrize("min_p", [0, 0.05])
def test_cuts_keep_what_a_full_sort_would(spread, cuts, min_p):
    logits = spread * np.random.default_rng(0).standard_normal(50_000, np.float32)
    expected = draws(kept_by_sorting(logits, **cuts, min_p=min_p), 20)
    np.testing.assert_array_equal(draws(logits, 20, **cuts, min_p=min_p), expected)


def test_a_seed_decides_the_draws_and_no_seed_varies():
    assert (draws(LOGITS, 50, seed=0) == draws(LOGITS, 50, seed=0)).all()
    assert (draws(LOGITS, 50, seed=0) != draws(LOGITS, 50, seed=-1)).any()
    assert (draws(LOGITS, 50, seed=None) != draws(LOGITS, 50, seed=None)).any()


def test_small_changes_to_the_logits_seldom_change_a_draw():
    random = np.random.default_rng(0)
    flat = random.standard_normal(20_000, np.float32)
    nudged = flat + 0.01 * random.standard_normal(20_000, np.float32)
    assert (draws(flat, 300) == draws(nudged, 300)).mean() > 0.97


@pytest.mark.parametrize(
    ("settings", "prompt", "output", "expected"),
    [
        ({"repetition_penalty": 1.3}, [0], [], 1),
        ({"repetition_penalty": 1.3}, [0], [1], 0),
        ({"presence_penalty": 0.6}, [0], [], 0),
        ({"presence_penalty": 0.6}, [], [0], 1),
        ({"presence_penalty": 0.3}, [], [0, 0], 0),
        ({"frequency_penalty": 0.3}, [], [0, 0], 1),
    ],
)
def test_penalties_count_the_right_tokens(settings, prompt, output, expected):
    sampler = Sampler(Sampling(temperature=0, **settings), prompt)
    for token in output[:-1]:
        sampler.count(token)
    logits = np.array([3, 2.5, -1], np.float32)
    assert pick(Draw(9, sampler, ahead=output[-1:]), logits).token == expected


def test_logprobs_are_the_models_own():
    sampler = Sampler(Sampling(temperature=0.1, logit_bias={700: 100}, seed=0), [])
    token, logprob, alternatives = pick(Draw(0, sampler, logprob_count=2), LOGITS).logprobs
    assert (token, np.exp(logprob)) == (700, pytest.approx(0.1, 1e-5))
    assert [(each, pytest.approx(np.exp(value), 1e-5)) for each, value in alternatives] == [
        (3, 0.4),
        (200, 0.3),
    ]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("place", [0, 500, 999])
def test_logits_that_are_not_finite_are_an_error(value, place):
    logits = LOGITS.copy()
    logits[place] = value
    with pytest.raises(NotFiniteError):
        draws(logits, 1, temperature=0)


@pytest.mark.parametrize(
    "settings",
    [{"temperature": -1}, {"temperature": np.nan}, {"top_p": 1.5}, {"repetition_penalty": 0}],
)
def test_a_setting_out_of_range_is_named(settings):
    with pytest.raises(InvalidInputError, match=next(iter(settings))):
        Sampling(**settings)
