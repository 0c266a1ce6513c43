"""`self.np_random` makes NumPy's own draws."""

import re

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support.envs import Blank

import manyenv


def integers(g):
    return (
        g.integers(6),
        g.integers(-5, 5),
        g.integers(1, 3, endpoint=True),
        g.integers(4, 5),
        g.integers(2**32),
        g.integers(2**40),
        g.integers(0, 9, size=3)[2],
        g.integers(9, size=(2, 2))[1, 1],
        g.integers(0, 200, dtype=np.uint8),
    )


def choices(g):
    return (
        g.choice(5),
        g.choice(np.array([2.5, 3.5, 9.0])),
        g.choice([10, 20, 30]),
        g.choice((1, 2, 3), p=(0.2, 0.5, 0.3)),
        g.choice(7, size=3)[2],
        g.choice(3, 4, p=np.array([0.1, 0.1, 0.8]))[3],
        g.choice(9, size=6, replace=False)[4],
        g.choice(20_000, size=900, replace=False)[17],
        g.permutation(6)[2],
    )


def continuous(g):
    return (
        g.random(),
        g.random(2)[1],
        g.uniform(-2, 3),
        g.uniform(low=1.0, high=2.0, size=3)[1],
        g.normal(1.0, 2.0),
        g.standard_normal(),
        g.exponential(2.0),
        g.gamma(0.5, 2.0),
        g.beta(2.0, 3.0),
    )


def more_continuous(g):
    return (
        g.gamma(4.0),
        g.beta(0.4, 0.6),
        g.lognormal(),
        g.laplace(),
        g.logistic(),
        g.triangular(0.0, 1.0, 3.0),
        g.weibull(1.7),
        g.chisquare(3.0),
        g.standard_t(4.0),
    )


def counts(g):
    return (
        g.poisson(3.0),
        g.poisson(40.0),
        g.poisson(2, size=2)[1],
        g.binomial(10, 0.3),
        g.binomial(500, 0.4),
        g.binomial(200, 0.9),
        g.geometric(0.5),
        g.geometric(0.05),
        g.negative_binomial(3, 0.4),
    )


def rare(g):
    return (
        g.pareto(3.0),
        g.power(2.5),
        g.rayleigh(2.0),
        g.wald(1.0, 2.0),
        g.zipf(1.1),
        g.logseries(0.6),
        g.f(3.0, 4.0),
        g.noncentral_chisquare(3.0, 1.5),
        g.noncentral_f(3.0, 4.0, 1.0),
    )


def standard(g):
    deck = np.arange(7)
    g.shuffle(deck)
    return (
        deck[3],
        g.standard_cauchy(),
        g.standard_exponential(),
        g.standard_gamma(2.0),
        g.random(dtype=np.float32),
        g.standard_normal(dtype=np.float32),
        g.uniform(np.zeros(2), (1.0, 2.0))[1],
        g.binomial(np.array([3, 9]), 0.5)[1],
        g.normal(np.arange(2.0), size=(3, 2))[2, 1],
    )


def drawing(draw):
    class Draws(Blank):
        observation_space = spaces.Box(-np.inf, np.inf, (9,), np.float64)

        def observe(self):
            return draw(self.np_random)

    return Draws


@pytest.mark.parametrize(
    "draw", [integers, choices, continuous, more_continuous, counts, rare, standard]
)
def test_draws_equal_numpys(make, draw):
    envs = make(drawing(draw), 20)
    generators = [np.random.default_rng(3 + row) for row in range(20)]
    for seed in [3] + [None] * 40:
        expected = np.array([draw(generator) for generator in generators], np.float64)
        # Numba's formula for `wald` rounds differently.
        rounding = 1e-13 if draw is rare else 0
        np.testing.assert_allclose(envs.reset(seed=seed)[0], expected, rtol=rounding, atol=0)


@pytest.fixture(scope="module")
def cartpole():
    with manyenv.make("CartPole-v1", 1) as envs:
        yield envs


@given(st.integers(0, 2**128 - 1) | st.sampled_from([0, 2**32, 2**64 - 1, 2**64, 2**96]))
def test_seeding_equals_numpys(cartpole, seed):
    cartpole.reset(seed=seed)
    generator = np.random.default_rng(seed)
    assert cartpole.get_attr("state")[0].tolist() == generator.uniform(-0.05, 0.05, 4).tolist()
    assert cartpole.np_random[0].bit_generator.state == generator.bit_generator.state
    assert cartpole.np_random_seed == (seed,)


def test_unseeded_rows_and_pools_all_differ(make):
    starts = [make("CartPole-v1", 50).reset()[0][:, 0] for _ in range(2)]
    assert len(set(np.concatenate(starts))) == 100


@pytest.mark.parametrize(
    "draw",
    [
        lambda g: g.normal(0.0, -1.0),
        lambda g: g.poisson(-1.0),
        lambda g: g.integers(0),
        lambda g: g.choice(2, p=(0.5, 0.6)),
    ],
)
def test_arguments_that_numpy_refuses_raise(make, draw):
    class Draws(Blank):
        def start(self):
            self.x = draw(self.np_random)

    with pytest.raises(ValueError, match=r".") as numpys:
        draw(np.random.default_rng(0))
    with pytest.raises(manyenv.EnvError, match=re.escape(f"ValueError: {numpys.value}")):
        make(Draws).reset()
