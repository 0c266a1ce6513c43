"""What a compiled env may be written with. Each must match its own Python form exactly."""

import dataclasses
import enum
import math
from typing import ClassVar, NamedTuple

import numba
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from inventory import Inventory
from support.compare import assert_compiles_true, assert_same, play
from support.envs import NESTED, Blank

import manyenv
from manyenv.sources.compiled.compiling import kernel_for
from manyenv.sources.compiled.schema import EnvSchema

MOVES = [(0, 1), (1, 0), (-1, -1)]
WEIGHTS = np.array([0.5, 1.5, 2.5])
LARGE = np.arange(200_000.0)


class Move(enum.IntEnum):
    LEFT = 0
    RIGHT = 2


class Point(NamedTuple):
    x: float
    y: float


class Limits:
    TOP = 4.0

    @staticmethod
    def clamp(value):
        return min(value, Limits.TOP)


@dataclasses.dataclass
class Settings:
    gain: float = 3.0


def double(value, *, plus=0.0):
    return 2 * value + plus


def nudge(env, amount):
    env.x += env.scaled(amount)


def factorial(n):
    return 1 if n <= 1 else n * factorial(n - 1)


@numba.njit
def jitted(value):
    return value + 0.25


class Helpers(Blank):
    gain: float = 1.5
    offset = 2
    names: ClassVar = ("a", "b")

    def scaled(self, value, by=2.0):
        return value * by * self.gain

    @staticmethod
    def halved(value):
        return value / 2

    @property
    def shifted(self):
        return self.x + self.offset

    def advance(self, action):
        nudge(self, action)
        self.x = self.halved(self.shifted) + self.scaled(1.0, by=0.5) + double(action, plus=1.0)
        return jitted(self.x) + factorial(action + 2) + len(self.names), False


class Constants(Blank):
    style: str = "steep"
    settings: Settings = Settings()

    def advance(self, action):
        dx, dy = MOVES[action]
        point = Point(dx * WEIGHTS[action], dy * math.pi)
        self.x += Limits.clamp(point.x + point.y) * (
            self.settings.gain if self.style == "steep" else 1
        )
        return self.action_space.n + self.max_episode_steps, action == Move.RIGHT


class Expressions(Blank):
    def advance(self, action):
        squares = [i * i for i in range(action + 2)]
        squares.append(7)
        seen = {0: 1.0}
        seen[action] = 2.0

        def inner(value):
            return value + len(seen)

        while self.x < sum(squares):
            self.x += inner(1.0)
        return np.sort(np.array([3.0, self.x, action]))[1] + squares[-1], False


class Base(Blank):
    gain: float = 1.0

    def start(self):
        super().start()
        self.x += self.np_random.random()

    def advance(self, action):
        self.x += self.push(action)
        return self.x, False

    def push(self, action):
        return action * self.gain


class Taxed:
    def advance(self, action):
        reward, ended = super().advance(action)
        return reward - 0.5, ended


class Derived(Taxed, Base):
    gain = 3.0
    steps: int

    def push(self, action):
        return super().push(action=action) + Base.push(self, 1)

    def advance(self, action):
        self.steps += 1
        return super().advance(action)[0], self.steps % 4 == 0


class Arrays(Blank):
    observation_space = spaces.Dict(
        grid=spaces.Box(0, 255, (2, 3), np.uint8),
        rest=spaces.Tuple((spaces.Box(-9, 9, (3,)), spaces.MultiBinary(2), spaces.Box(0, 9, ()))),
    )
    action_space = spaces.Box(-1, 1, (3,), np.float64)
    grid: np.ndarray = manyenv.array((2, 3), dtype=np.uint8)
    position: np.ndarray = manyenv.array(3)
    flags = manyenv.array(2, dtype=bool)

    def start(self):
        self.grid[:] = 0
        self.position = self.np_random.uniform(-1, 1, size=3)

    def advance(self, action):
        self.position += action
        self.position = np.clip(self.position, -2.0, 2.0)
        self.grid[int(action[0] > 0), np.argmax(action)] += 1
        self.flags = (action[0] > 0, action[1] > 0)
        return self.position.max(), False

    def observe(self):
        return dict(rest=(self.position[::-1], self.flags, 1), grid=self.grid)  # noqa: C408

    def info(self):
        if self.flags[0]:
            return {"first": self.flags[0], "more": {"total": 0.5, "where": self.position}}
        return {"first": False, "more": {"where": self.position, "total": 2.0}}


class Nested(manyenv.CompiledEnv):
    observation_space = action_space = NESTED
    max_episode_steps = 4
    first: int
    last: int
    pair: np.ndarray = manyenv.array(2, np.float32)
    a: np.float32

    def start(self):
        self.last = self.np_random.integers(3)

    def advance(self, action):
        self.first, self.pair, (inner, self.last) = action
        self.a = inner["a"][0]
        return 1, False

    def observe(self):
        return self.first, self.pair, ({"a": [self.a]}, self.last)


class Randomised(Blank):
    gravity: float = 9.8

    def start(self):
        self.gravity += self.np_random.normal()
        self.x = self.gravity


class NoisySensor(Blank):
    def observe(self):
        return np.array([self.x + self.np_random.normal()])


class LargeGlobal(Blank):
    def advance(self, action):
        return LARGE[action * 1000], False


@pytest.mark.parametrize(
    "cls",
    [Helpers, Constants, Expressions, Derived, Arrays, Nested, Randomised, NoisySensor, Inventory],
)
def test_matches_its_python_form(cls):
    assert_compiles_true(cls)
    assert kernel_for(EnvSchema(cls())).program.key, "it would not be cached on disk"


def test_inheritance_gives_the_values_that_python_does(make):
    envs = make(Derived, 1)
    start = envs.reset(seed=0)[0].item()
    assert start == np.random.default_rng(0).random()
    assert envs.step([2])[1].item() == start + (2 * 3.0 + 3.0) - 0.5


@pytest.mark.parametrize("cls", [Arrays, Expressions, LargeGlobal, Inventory])
def test_runs_the_same_in_workers(make, cls):
    assert_same(play(make(cls, 5, backend="processes"), 20), play(make(cls, 5), 20))


def test_sizes_and_spaces_follow_the_constructor(make):
    kwargs = {"products": 7, "lead_time": 3, "capacity": 9}
    assert make(Inventory, 2, env_kwargs=kwargs).reset()[0]["on_the_way"].shape == (2, 3, 7)
    assert_compiles_true(Inventory, env_kwargs=kwargs)


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("cls", [Inventory, Nested, manyenv.envs.CartPole])
def test_an_instance_is_an_ordinary_gymnasium_env(cls):
    env = cls()
    check_env(env, skip_render_check=True)
    assert env.reset(seed=0)[0] in env.observation_space


def test_an_info_widens_to_what_the_code_can_return(make):
    class Widens(Blank):
        def advance(self, action):
            self.x = 2.5
            return 0.0, False

        def info(self):
            return {"level": self.x if self.x else 0}

    envs = make(Widens, 1)
    envs.reset()
    assert envs.step([0])[4]["level"].tolist() == [2.5]


def test_a_resting_row_is_not_observed_again(make):
    envs = make(NoisySensor, 2)
    before, _ = envs.reset(seed=0)
    after = envs.step([0, 0], mask=np.array([True, False]))[0]
    assert (after != before).ravel().tolist() == [True, False]


def test_the_limit_can_be_replaced_with_or_without_wrappers(make):
    for wrappers in [], [lambda env: env]:
        envs = make(Blank, 1, max_episode_steps=9, wrappers=wrappers, backend="inline")
        envs.reset()
        assert [envs.step([0])[3].item() for _ in range(9)] == [False] * 8 + [True]


WALLS = {(0, 1), (2, 2)}


class Everyday(Blank):
    """Idioms from Gymnasium's own envs and tutorials."""

    observation_space = spaces.Box(-np.inf, np.inf, (9,), np.float64)
    action_space = spaces.Box(-2, 2, (2,))
    mix = np.array([[1.0, 0.5], [0.0, 2.0]])
    high = np.array([np.pi, 1.0])
    goal: float | None = None
    state: np.ndarray = manyenv.array(2)
    cell: np.ndarray = manyenv.array(2, np.int64)
    pixels: np.ndarray = manyenv.array(3, np.uint8)

    def start(self):
        self.state = self.np_random.uniform(-self.high, self.high)
        self.cell = self.np_random.integers(0, 3, size=2, dtype=int)
        self.pixels[:] = self.np_random.poisson(np.array([1.0, 5.0, 30.0]))

    def advance(self, action):
        self.state = self.mix @ action + self.np_random.normal(self.state, 0.1, size=2)
        self.state += (self.mix @ self.mix)[0] + np.dot(self.state, self.mix) / 9
        self.pixels += 100
        try:
            self.x = 1 / int(action[0])
        except Exception:
            self.x = np.clip(float(action[1]), -0.5, 0.5)
        if self.goal is not None:
            return self.goal, True
        hit = (self.cell[0], self.cell[1]) in WALLS
        return float(hit) + np.linalg.norm(self.state), self.max_episode_steps is None

    def observe(self):
        return np.concatenate([self.state, self.cell, self.pixels, np.array([self.x, 1.0])])


def test_everyday_idioms():
    assert_compiles_true(Everyday, atol=1e-9)
    assert kernel_for(EnvSchema(Everyday())).program.key
