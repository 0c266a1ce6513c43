"""What compiled code takes from the system. These run on every platform that we can try."""

import math
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from support.compiling import assert_identical, assert_same, compile_cases

import manyenv
from manyenv.compiler.library.numpy import fusing

SAMPLE = np.random.default_rng(0).uniform(0.01, 0.99, (2, 300))


def test_the_c_library_is_the_one_that_python_and_numpy_use():
    def apply(numbers):
        out = np.zeros((len(numbers), 15))
        for i, x in enumerate(numbers.tolist()):
            y, single = 40 * x, np.float32(x)
            out[i, :5] = math.sin(y), math.cos(y), math.tan(y), math.exp(y), math.log(y)
            out[i, 5:10] = math.tanh(x), math.erf(x), math.atan2(x, 0.3), y**x, y % 0.7
            out[i, 10:] = single**single, single % 0.3, np.hypot(single, 2), np.sin(y), np.exp(x)
        return out, numbers @ numbers, np.sort(numbers)

    assert_same(apply, *((row,) for row in SAMPLE))


def test_a_stack_frame_of_several_pages():
    def total(n):
        a, b, c, d, e = np.ones(250), np.ones(250), np.ones(250), np.ones(250), np.ones(250)
        a[n], b[n + 1], c[n + 2], d[n + 3], e[n + 4] = n, n, n, n, n
        return a[4] + b[n] + c[2 * n] + d[3 * n] + e[4 * n]

    assert_same(total, (1,), (4,))


def test_an_int_that_does_not_fit_a_c_long_is_not_cut():
    def put(n):
        array = np.zeros(1, "long")
        try:
            array[0] = n
        except OverflowError:
            return None
        return array

    assert_same(put, (7,), (2**31,), (-(2**40),))


def test_the_old_generator_gives_c_longs():
    def draw(seed, n, rate):
        rng = np.random.RandomState(seed)
        return (
            (rng.randint(9, size=2), rng.choice(5, 2), rng.choice(2, 2, p=[0.5, 0.5])),
            (rng.permutation(3), rng.permutation(np.int64(3)), rng.choice(5, 2, replace=False)),
            (rng.geometric(1e-12), rng.geometric(1e-12, 2), rng.poisson(rate, 2)),
            (rng.binomial(n, 1e-9, 2), rng.randint(n + 9), rng.uniform(0.1, 0.8, 20)),
        )

    assert_same(draw, (0, 5, 1.0), (1, 2**31 - 1, 1.0), (2, 2**31, 1.0), (3, 5, 3e9))


def test_products_are_fused_where_numpy_fuses_them(monkeypatch):
    def draw(seed):
        return np.random.default_rng(seed).uniform(0.1, 0.8, 50)

    monkeypatch.setattr(fusing, "FUSES", True)
    rows = compile_cases(draw, [(0,), (1,)])
    rows.run("call")
    width, drawn = Fraction(0.8 - 0.1), np.random.default_rng(1).random(50)
    expected = [float(Fraction(0.1) + width * Fraction(x)) for x in drawn]
    assert rows.load(1).result.tolist() == expected


def test_an_unchanged_env_gives_python_s_episodes(make):
    def build():
        return gymnasium.make("Pendulum-v1", max_episode_steps=9)

    compiled, peer = make(build, 3, compile=True), gymnasium.vector.SyncVectorEnv([build] * 3)
    assert_identical(compiled.reset(seed=0)[0], peer.reset(seed=0)[0])
    for actions in SAMPLE[0, :90].astype(np.float32).reshape(30, 3, 1):
        assert_identical(compiled.step(actions)[:4], peer.step(actions)[:4])


@pytest.mark.parametrize("normalizes", [False, True])
def test_threads_share_a_native_step(make, normalizes):
    alone, shared = (make("CartPole-v1", 20_000, num_workers=count) for count in (1, 3))
    for envs in (alone, shared) * normalizes:
        manyenv.normalize(envs)
    assert_identical(alone.reset(seed=0)[0], shared.reset(seed=0)[0])
    actions = np.arange(20_000) % 2
    for _ in range(30):
        assert_identical(alone.step(actions)[:4], shared.step(actions)[:4])
