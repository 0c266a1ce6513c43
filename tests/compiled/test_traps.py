"""Code that a compiler could run differently from Python, without a word."""

import random

import numpy as np
import pytest
from gymnasium import spaces
from numpy.random import rand
from support.compare import assert_compiles_true
from support.envs import Blank

import manyenv

SHARED_GENERATOR = np.random.default_rng(0)
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


def first_reward(make, cls, action=1):
    envs = make(cls, 1)
    envs.reset(seed=0)
    return envs.step([action])[1].item()


class Aliased(Blank):
    a: np.ndarray = manyenv.array(3)
    b: np.ndarray = manyenv.array(3)

    def grow(self):
        self.a = self.a + 1

    def advance(self, action):
        old, part = self.a, self.a[1:]
        self.grow()
        middle = self.a
        self.a = self.a + 10
        same = self.a
        self.a += 100
        self.a, self.b = self.b, self.a
        self.b = self.b[::-1]
        self.x = old[0] + part[0] + middle[0] + same[0]
        return self.b[0] - old[0], False


def test_a_name_for_an_array_keeps_its_values_when_the_field_is_assigned(make):
    envs = make(Aliased, 1)
    envs.reset()
    observation, reward, *_ = envs.step([0])
    assert (observation.item(), reward.item()) == (0 + 0 + 1 + 111, 111)
    assert_compiles_true(Aliased)


class Bytes(Blank):
    a: np.ndarray = manyenv.array(2, np.uint8)

    def start(self):
        self.a[:] = 200


class Sum(Bytes):
    def advance(self, action):
        return self.a[0] + self.a[1], False


class Chain(Bytes):
    def advance(self, action):
        return (self.a[0] // 2) * 3, False


class Whole(Bytes):
    def advance(self, action):
        return (self.a + 100)[0], False


class Negated(Bytes):
    def advance(self, action):
        return -self.a[0], False


class Widened(Bytes):
    def advance(self, action):
        return int(self.a[0]) + self.a[1].item() + self.a[0] * 0.5, False


class Summed(Bytes):
    def advance(self, action):
        return sum(self.a), False


class ByName(Bytes):
    def advance(self, action):
        return np.multiply(self.a, 2)[0], False


class Accumulated(Bytes):
    def advance(self, action):
        total = 0
        for value in self.a:
            total += value
        return total, False


class Fits(Bytes):
    def advance(self, action):
        return self.a[0] + action, False


@pytest.mark.parametrize(
    ("cls", "expected"),
    [
        (Sum, 144),
        (Chain, 44),
        (Whole, 44),
        (Negated, 56),
        (Widened, 500),
        (Summed, 144),
        (ByName, 144),
        (Accumulated, 144),
        (Fits, 201),
    ],
)
def test_small_integers_follow_numpy(make, cls, expected):
    assert first_reward(make, cls) == expected
    assert_compiles_true(cls, steps=3)


class Stored(Bytes):
    def advance(self, action):
        self.a[0] = 300 * action
        return 0.0, False


def test_an_int_that_does_not_fit_an_element_raises(make):
    with pytest.raises(manyenv.EnvError, match=r"OverflowError: .*300 out of bounds for uint8"):
        first_reward(make, Stored)


class Whole64(Blank):
    n: int
    counts: np.ndarray = manyenv.array(2, np.int64)


class IntoField(Whole64):
    def advance(self, action):
        self.n += 0.5
        return 0.0, False


class IntoArray(Whole64):
    def advance(self, action):
        self.counts = self.counts * 0.5
        return 0.0, False


class IntoElement(Whole64):
    def advance(self, action):
        self.counts[0] = action * 2.5
        return self.counts[0], False


class InPlace(Whole64):
    def advance(self, action):
        self.counts += 0.5
        return 0.0, False


@pytest.mark.parametrize("cls", [IntoField, IntoArray, InPlace])
def test_a_float_is_not_cut_to_an_integer(cls):
    with pytest.raises(manyenv.CompileError, match="would lose its fraction"):
        manyenv.make(cls)


def test_an_element_takes_a_float_as_in_numpy(make):
    assert first_reward(make, IntoElement) == 2


@pytest.mark.parametrize("cls", [IntoField, IntoArray])
def test_the_python_form_refuses_the_float_too(cls):
    env = cls()
    env.reset()
    with pytest.raises(TypeError, match=r"self\.\w+ holds"):
        env.step(1)


def noise():
    return np.random.normal()


@pytest.mark.parametrize(
    "draw",
    [noise, lambda: rand(), lambda: random.random(), lambda: SHARED_GENERATOR.random()],
)
def test_a_generator_that_ignores_the_seed_is_refused(draw):
    class Unseeded(Blank):
        def start(self):
            self.x = draw()

    with pytest.raises(manyenv.CompileError, match=r"ignores the env's seed.*self\.np_random"):
        manyenv.make(Unseeded)


def by_element(table):
    table[0] = 1.0


def in_place(table):
    table += 1.0


def through_a_view(table):
    table[1:].fill(1.0)


@pytest.mark.parametrize("write", [by_element, in_place, through_a_view])
def test_a_shared_table_cannot_be_written(write):
    class Writes(Blank):
        table = np.zeros(3)

        def start(self):
            write(self.table)

    with pytest.raises(manyenv.CompileError, match=r"read-only table.*manyenv\.array"):
        manyenv.make(Writes)


def test_an_observation_is_not_cut_to_fit(make):
    class Pixel(Blank):
        observation_space = spaces.Box(0, 255, (1,), np.uint8)
        level: float = 1.0

        def observe(self):
            return (self.level,)

    assert make(Pixel, 1).reset()[0].tolist() == [[1]]
    for level in 0.5, 256.0, -1.0, float("nan"):
        envs = make(Pixel, 2, env_kwargs={"level": manyenv.PerEnv([1.0, level])})
        with pytest.raises(manyenv.EnvError, match=r"env 1 .*observation must fit uint8"):
            envs.reset()


def test_an_operand_that_overlaps_its_target_is_read_first(make):
    class Overlaps(Blank):
        observation_space = spaces.Box(-9, 9, (2, 4))
        rows: np.ndarray = manyenv.array((2, 4))

        def start(self):
            self.rows[:] = np.arange(1.0, 5.0)
            self.rows[1, 1:] += self.rows[1, :-1]
            self.rows -= self.rows[0]

        def observe(self):
            return self.rows

    assert make(Overlaps).reset()[0].tolist() == [[[0, 0, 0, 0], [0, 1, 2, 3]]]


def test_an_if_chain_without_an_else_raises_only_when_it_falls_through(make):
    class Chained(Blank):
        def advance(self, action):
            if action == 0:
                reward = 1.0
            elif action == 1:
                reward = 2.0
            return reward, False

    assert first_reward(make, Chained, action=1) == 2.0
    with pytest.raises(manyenv.EnvError, match=r"UnboundLocalError: .*'reward'"):
        first_reward(make, Chained, action=2)


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda a, n: np.int64(2) ** -n, "negative integer powers"),
        (lambda a, n: int(np.nan * n), "NaN"),
        (lambda a, n: a.fill(299 + n), "uint8"),
        (lambda a, n: np.take(a.reshape(1, 2), n * 10**11, axis=1), "IndexError"),
        (lambda a, n: np.take_along_axis(a, np.array([n * 10**11]), 0), "IndexError"),
    ],
)
def test_what_raises_in_python_raises(make, compute, message):
    class Computes(Bytes):
        def advance(self, action):
            compute(self.a, action)
            return 0.0, False

    with pytest.raises(manyenv.EnvError, match=message):
        first_reward(make, Computes)


def test_a_negative_power_of_an_int_is_a_float(make):
    class Halves(Blank):
        def advance(self, action):
            return 2**-action, False

    assert first_reward(make, Halves) == 0.5


def test_closures_that_differ_are_not_taken_for_one(make):
    class Shaped(Blank):
        def __init__(self, k=1.0):
            self.shaping = lambda x: k * x

        def advance(self, action):
            return self.shaping(action), False

    envs = make(Shaped, 2, env_kwargs={"k": manyenv.PerEnv([3.0, 3.0])})
    envs.reset()
    assert envs.step([1, 2])[1].tolist() == [3.0, 6.0]
    with pytest.raises(manyenv.EnvError, match="compiled in"):
        envs.set_attr("shaping", Shaped(5.0).shaping)
    with pytest.raises(manyenv.CompileError, match="shaping differs"):
        make(Shaped, 2, env_kwargs={"k": manyenv.PerEnv([1.0, 5.0])})
