"""State that is no number or array, and a `CompiledEnv` among wrappers."""

import collections
import dataclasses
import enum
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.compiling import assert_identical
from support.envs import Blank

import manyenv


class Heading(enum.Enum):
    LEFT, RIGHT = -1, 1


class Place(NamedTuple):
    x: int
    y: float


@dataclasses.dataclass
class Purse:
    coins: int = 0


class Wanderer(manyenv.CompiledEnv):
    """Nothing in it grows."""

    observation_space = spaces.Dict(at=spaces.Box(-99, 99, (3,)), coins=spaces.Discrete(99))
    action_space = spaces.Discrete(2)
    max_episode_steps = 6

    pace: float = 1.0
    heat: np.float32
    seen: np.ndarray = manyenv.array(2, np.int8)
    heading: Heading = Heading.LEFT
    place: Place
    last: tuple[int, int] = (0, 0)
    purse: Purse = Purse()

    def start(self, x=0):
        self.place = Place(x, self.np_random.random())
        self.purse.coins = 0

    def advance(self, action):
        self.heading = Heading(2 * action - 1)
        self.place = self.place._replace(x=self.place.x + self.heading.value)
        self.last = (self.last[1], action)
        self.purse.coins += self.last == (1, 1)
        self.heat += 0.1 * self.pace
        self.seen = self.last
        return self.place.y, self.place.x > 2, self.place.x < -2

    def observe(self):
        return {"at": (*self.place, self.heat), "coins": self.purse.coins}

    def info(self):
        return {"seen": self.seen, "steps": self.elapsed_steps}


class Queue(Blank):
    max_episode_steps = 9
    waiting: list = []

    def __init__(self, recent=(), **parameters):
        super().__init__(**parameters)
        self.recent = collections.deque(recent, maxlen=3)

    def advance(self, action):
        self.waiting.append(self.np_random.random())
        if action:
            self.recent.append(self.waiting.pop(0))
        self.x = len(self.waiting)
        return sum(self.recent), False


def assert_play_alike(compiled, python, steps=20, options=None):
    assert_identical(compiled.reset(seed=3, options=options), python.reset(seed=3, options=options))
    for actions in np.random.default_rng(0).integers(2, size=(steps, compiled.num_envs)):
        assert_identical(compiled.step(actions), python.step(actions))


@pytest.mark.parametrize("cls", [Wanderer, Queue])
def test_objects_as_state_give_the_episodes_of_the_python_form(make, cls):
    compiled, python = make(cls, 3), make(lambda: cls(), 3, backend="inline")
    assert "Nothing in the env calls back" in compiled.explain()
    assert_play_alike(compiled, python)
    snapshot, ones = compiled.snapshot(), np.ones(3, int)
    future = [compiled.step(ones) for _ in range(8)]
    compiled.restore(snapshot)
    assert_identical([compiled.step(ones) for _ in range(8)], future)
    assert Queue.waiting == []


def test_options_limits_and_parameters_work_as_with_columns(make):
    compiled = make(Wanderer, 3, max_episode_steps=2)
    python = make(lambda: Wanderer(), 3, backend="inline")
    python.set_attr("max_episode_steps", 2)
    for pool in (compiled, python):
        pool.set_attr("pace", np.arange(3.0) if pool is compiled else [0.0, 1.0, 2.0])
    assert_play_alike(compiled, python, options={"x": 1})
    assert compiled.get_attr("place") == python.get_attr("place")
    with pytest.raises(manyenv.EnvError, match="Did you mean 'pace'"):
        compiled.set_attr("pase", 1.0)


def test_rows_may_start_with_different_containers(make):
    envs = make(Queue, 2, env_kwargs={"recent": manyenv.PerEnv([[1.0], [2.0, 3.0]])})
    envs.reset()
    assert envs.step([0, 0])[1].tolist() == [1.0, 5.0]


def test_a_field_keeps_its_checks(make):
    class Overflowing(Wanderer):
        def advance(self, action):
            self.seen = (self.place.x * (1 + action * self.elapsed_steps), 0)
            return 0.0, False

    envs = make(Overflowing, 2)
    envs.reset(options={"x": 100})
    envs.step([1, 1])
    with pytest.raises(manyenv.EnvError, match="must fit int8, got 200"):
        envs.step([0, 1])


def test_state_of_a_fixed_size_is_pure_under_jax(make):
    sim = manyenv.to_jax(make(Wanderer, 3, autoreset_mode="SameStep"))
    state, _ = sim.init(0)
    first, again = (sim.step(state, np.ones(3, int))[1] for _ in range(2))
    assert sim.is_pure
    np.testing.assert_array_equal(first.reward, again.reward)


def test_a_list_that_never_changes_leaves_the_state_in_columns(make):
    class Constant(Blank):
        moves: list = [1.0, 2.0]

        def advance(self, action):
            return self.moves[action], False

    assert "compiled Python" not in make(Constant, 2).explain()


@pytest.mark.parametrize("compile", [False, True])
def test_wrappers_find_the_limit(make, compile):
    wrappers = [gymnasium.wrappers.TimeAwareObservation]
    envs = make(manyenv.envs.CartPole, 2, wrappers=wrappers, max_episode_steps=3, compile=compile)
    assert envs.single_observation_space.high[-1] == 3
    envs.reset(seed=0)
    steps = [envs.step([0, 1]) for _ in range(3)]
    assert [(obs[0, -1], cut[0]) for obs, _, _, cut, _ in steps] == [(1, 0), (2, 0), (3, 1)]
    assert not compile or "Nothing in the env calls back" in envs.explain()
