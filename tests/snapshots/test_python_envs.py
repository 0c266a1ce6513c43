"""Python envs come back exactly, however they would pickle, or are refused by name."""

import collections
import enum
import os
import random
import signal
import threading

import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils import EzPickle
from support.compare import assert_same
from support.snapshots import CompiledDrift, Drift, OwnDrift, assert_resumes, future, under_way

import manyenv


@pytest.fixture
def resumes(make):
    def check(env, **settings):
        settings = {"backend": "inline", "require": ["snapshot"], **settings}
        return assert_resumes(under_way(make(env, 2, **settings)), make(env, 2, **settings))

    return check


def holding(build, advance):
    """A `Drift` that keeps `build(env)`, and adds `advance(part)` to its reward."""

    class Holder(Drift):
        def __init__(self):
            super().__init__()
            self.part = build(self)

        def step(self, action):
            x, reward, *rest = super().step(action)
            return x, reward + advance(self.part), *rest

    return Holder


class Engine:
    turns = 0

    def turn(self):
        self.turns += 1
        return self.turns


class EzEngine(Engine, EzPickle):
    pass


class ForgetfulEngine(Engine):
    def __getstate__(self):
        return {}


class RebuiltEngine(Engine):
    def __reduce__(self):
        return type(self), ()


class SlotEngine:
    __slots__ = ("lock", "turns")
    turn = Engine.turn

    def __init__(self):
        self.turns, self.lock = 0, threading.RLock()

    def __getstate__(self):
        return None


class ListEngine(list):
    def turn(self):
        self.append(0)
        return len(self)

    def __reduce__(self):
        return type(self), ()


class ViewEngine:
    def __init__(self):
        self.whole = np.zeros((2, 3), order="F")
        self.part = self.whole[::-1, 1]

    def turn(self):
        self.part += 1
        return self.whole.sum()


class PaintEngine:
    def __init__(self):
        self.canvas, self.clock = pygame.Surface((3, 3)), pygame.time.Clock()

    def turn(self):
        self.canvas.fill((1, 0, 0), special_flags=pygame.BLEND_RGB_ADD)
        return self.canvas.get_at((1, 1)).r


@pytest.mark.parametrize(
    "engine",
    [EzEngine, ForgetfulEngine, RebuiltEngine, SlotEngine, ListEngine, ViewEngine, PaintEngine],
)
def test_an_object_deep_in_the_env_comes_back_as_it_was(resumes, engine):
    resumes(holding(lambda env: {"a": [engine()]}, lambda part: part["a"][0].turn()))


def test_an_env_and_a_wrapper_that_would_be_rebuilt(resumes):
    class Ez(Drift, EzPickle):
        pass

    class Bonus(gymnasium.RewardWrapper, EzEngine):
        def reward(self, reward):
            return reward + self.turn()

    resumes(Ez, wrappers=[Bonus])


def test_closures_and_references_to_the_env(resumes):
    def build(env):
        seen = []
        return lambda: seen.append(env.x) or sum(seen)

    resumes(holding(build, lambda part: part()))


def test_views_among_plain_attributes(resumes):
    resumes(holding(lambda env: [a := np.zeros(3), a[:1]], lambda p: p[1].__iadd__(1)[0] * p[0][0]))


def test_a_record_and_a_polynomial_keep_sharing_their_arrays(resumes):
    def build(env):
        table, curve = np.zeros(2, [("n", float), ("at", float, 2)]), np.polynomial.Polynomial([1])
        return table, table[1], table[1]["at"], curve, curve.coef

    def advance(part):
        table, record, at, curve, coef = part
        table["n"] += 1
        table["at"] += 2
        coef += 3
        return record["n"] + at[0] + curve(0)

    resumes(holding(build, advance))


def test_the_usual_state_needs_no_pickle(resumes, make, tmp_path):
    def build(env):
        shared = [0]
        generators = np.random.RandomState(0), random.Random(0), spaces.Discrete(9, seed=0)
        return generators, shared, shared, collections.deque(maxlen=2), np.random.default_rng(0)

    def advance(part):
        (old, python, space), one, same, recent, parent = part
        one[0] += 1
        recent.append(old.normal() + python.gauss() + space.sample() + same[0])
        return sum(recent) + parent.spawn(1)[0].random()

    env, stack = holding(build, advance), [wrappers.NormalizeReward, wrappers.NormalizeObservation]
    envs = under_way(make(env, 2, backend="inline", wrappers=stack, max_episode_steps=4))
    envs.snapshot().save(tmp_path / "run")
    other = make(env, 2, backend="inline", wrappers=stack, max_episode_steps=4)
    other.restore(manyenv.Snapshot.load(tmp_path / "run"))
    assert_same(future(other), future(envs))


def test_gymnasium_s_wrappers(resumes):
    stack = [
        lambda env: wrappers.RescaleAction(env, np.float32(-1), np.float32(1)),
        lambda env: wrappers.StickyAction(env, 0.5),
        lambda env: wrappers.FrameStackObservation(env, 3),
        wrappers.FlattenObservation,
        wrappers.TimeAwareObservation,
    ]
    resumes("Pendulum-v1", wrappers=stack, max_episode_steps=5)


def test_a_compiled_env_run_in_python(resumes):
    resumes(CompiledDrift, wrappers=[wrappers.NormalizeReward], max_episode_steps=4)


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Taxi"])
def test_an_env_that_has_rendered(make, tmp_path, name):
    name = next(known for known in gymnasium.registry if known.startswith(name))
    envs, other = (
        make(lambda: gymnasium.make(name, render_mode="rgb_array"), backend="inline") for _ in "12"
    )
    under_way(envs).render()
    envs.snapshot().save(tmp_path / "run")
    other.restore(manyenv.Snapshot.load(tmp_path / "run"))
    assert_same(future(other), future(envs))
    assert_same(other.render(), envs.render())


def test_a_class_with_no_conventions(resumes):
    class Old:
        observation_space, action_space = Drift.observation_space, Drift.action_space

        def seed(self, seed):
            self.rng = np.random.RandomState(seed)

        def reset(self):
            return self.rng.rand()

        def step(self, action):
            return self.rng.rand(), 1.0, self.rng.rand() < 0.2, {}

    class Noisy(gymnasium.RewardWrapper):
        def reward(self, reward):
            return self.np_random.random()

    resumes(Old, max_episode_steps=4, wrappers=[Noisy])


def test_an_env_that_samples_its_space(make):
    class Rival(Drift):
        def step(self, action):
            return super().step(self.action_space.sample())

    class OwnSpace(Rival):
        action_space = None

        def __init__(self):
            super().__init__()
            self.action_space = spaces.Discrete(2)

    assert_resumes(under_way(make(OwnSpace, backend="inline"), 0))
    with pytest.raises(ValueError, match=r"draws from Drift\.action_space"):
        make(Rival, backend="inline", require=["snapshot"])


def test_each_row_gets_the_classes_of_its_own_code(make):
    def factory():
        class Phase(enum.Enum):
            DAY, NIGHT = 1, 2

        return holding(lambda env: Phase.NIGHT, lambda part: part is Phase.NIGHT)()

    envs = under_way(make(factory, 2, backend="inline"))
    envs.restore(envs.snapshot([0]))
    assert all(rewards[0] == rewards[1] for _, rewards, *_ in future(envs, alike=True))


SCRIPT = """
    import dataclasses, enum, os
    import gymnasium, numpy as np
    import manyenv

    class Phase(enum.Enum):
        DAY, NIGHT = 1, 2

    @dataclasses.dataclass
    class Clock:
        phase: Phase
        hour: float

    class Days(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 99, (), float)
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.clock = Clock(Phase.NIGHT, self.np_random.random())
            return self.clock.hour, {}

        def step(self, action):
            assert type(self.clock) is Clock and self.clock.phase is Phase.NIGHT
            self.clock.hour += self.np_random.random()
            return self.clock.hour, 0.0, False, False, {}

    envs = manyenv.make(Days, 2, backend=os.environ["BACKEND"], num_workers=1, max_episode_steps=3)
    if os.path.exists("run"):
        envs.restore(manyenv.Snapshot.load("run", allow_pickle=True))
    else:
        envs.reset(seed=0)
        envs.step([0, 0])
        envs.snapshot().save("run")
    print([envs.step([0, 0])[0].tolist() for _ in range(5)])
"""


def test_a_script_s_classes_in_a_new_process(run_script):
    first = run_script(SCRIPT, BACKEND="processes")
    assert run_script(SCRIPT, BACKEND="inline") == first == run_script(SCRIPT, BACKEND="processes")


SHARED = np.random.default_rng(0)


def jitter():
    return np.random.normal()


def imports_late():
    from random import random as draw

    return draw()


class Dice:
    def roll(self):
        return random.randint(1, 6)


class Tagged(collections.deque):
    def __reduce__(self):
        return type(self), ()


@pytest.mark.parametrize(
    ("build", "advance", "message"),
    [
        (lambda env: iter(x for x in "a"), len, r"in Holder.part, it cannot be pickled.*generator"),
        (lambda env: Tagged(), len, "Tagged has pickling hooks of its own"),
        (lambda env: (b := bytearray(8), np.frombuffer(b)), id, "a bytearray share memory"),
        (lambda env: object(), id, r"a bare object\(\)"),
        (lambda env: np.random.random.__self__, id, "holds the global generator"),
        (lambda env: np.random, id, "holds the global generator"),
        (lambda env: jitter, id, r"jitter\(\) draws from np.random.normal"),
        (id, lambda part: jitter(), r"jitter\(\) draws from np.random.normal"),
        (id, lambda part: imports_late(), r"imports_late\(\) draws from"),
        (id, lambda part: SHARED.random(), "draws from SHARED"),
        (lambda env: Dice(), lambda part: part.roll(), r"Dice.roll\(\) draws from random.randint"),
    ],
)
def test_what_cannot_be_saved_is_refused_by_name(make, build, advance, message):
    env = holding(build, advance)
    envs = make(env, backend="inline")
    assert "snapshot" not in envs.capabilities
    with pytest.raises(ValueError, match=f"Holder cannot be saved exactly.*{message}"):
        envs.snapshot()
    with pytest.raises(ValueError, match=message):
        make(env, backend="inline", require=["snapshot"])


def shuffle(rng=None):
    return np.random.rand() if rng is None else rng.random()


def test_a_fallback_on_the_global_generator_counts_once_it_is_taken(make):
    class Dealer(Drift):
        careless = False

        def step(self, action):
            return super().step(shuffle(None if self.careless else self.np_random))

    envs = under_way(make(Dealer, backend="inline", require=["snapshot"]))
    np.random.rand()
    assert_resumes(envs)
    envs.set_attr("careless", True)
    with pytest.warns(UserWarning, match="snapshots will not repeat this run"):
        future(envs)
    with pytest.raises(ValueError, match=r"Dealer cannot be saved exactly: np\.random"):
        envs.snapshot()


def test_a_fallback_that_is_never_taken_is_still_saved_after_a_worker_is_replaced(make):
    class Dealer(Drift):
        def step(self, action):
            return super().step(shuffle(self.np_random))

        def pid(self):
            return os.getpid()

    envs = make(Dealer, backend="processes", on_error="restart", require=["snapshot"])
    os.kill(under_way(envs).call("pid")[0], signal.SIGKILL)
    envs.reset(seed=0)
    assert_resumes(under_way(envs))


def test_get_state_does_not_excuse_a_global_draw(make):
    class Careless(OwnDrift):
        def step(self, action):
            return super().step(action + np.random.rand())

    with pytest.raises(ValueError, match=r"Careless.step\(\) draws from np.random.rand"):
        make(Careless, backend="inline", require=["snapshot"])


def test_a_global_draw_while_the_env_is_built_does_no_harm(resumes):
    class Built(Drift):
        def __init__(self):
            super().__init__(np.random.rand())

    resumes(Built)


def test_an_obstacle_that_appears_later_is_refused_and_the_pool_goes_on(make):
    envs, twin = (under_way(make(Drift, 2, backend="threads", num_workers=2)) for _ in "12")
    with open(__file__) as log:
        envs.set_attr("log", log, [1])
        with pytest.raises(ValueError, match=r"env 1: .* in Drift.log, it holds an open file"):
            envs.snapshot()
    assert_same(future(envs), future(twin))


def test_set_attr_is_kept_where_get_state_leaves_it_out(make):
    envs, other = (
        under_way(make(OwnDrift, 2, backend="inline")),
        make(OwnDrift, 2, backend="inline"),
    )
    before = envs.snapshot()
    envs.set_attr("pace", 5.0, [1])
    assert_resumes(envs, other)
    other.restore(before)
    assert other.get_attr("pace") == (1, 1)
    assert other.np_random_seed == (3, 4)


def test_arguments_that_get_state_leaves_out_must_be_the_same(make):
    class Whole(OwnDrift):
        def get_state(self):
            return {"x": self.x, "pace": self.pace}

        def set_state(self, state):
            vars(self).update(state)

    settings = {"backend": "inline", "env_kwargs": {"pace": manyenv.PerEnv([1, 2])}}
    envs = under_way(make(OwnDrift, 2, **settings))
    with pytest.raises(ValueError, match="pace is 1 in the snapshot, and 2 in env 1"):
        envs.restore(envs.snapshot([0]))
    envs = under_way(make(Whole, 2, **settings))
    envs.restore(envs.snapshot([0]))
    assert envs.get_attr("pace") == (1, 1)


def test_a_set_state_that_resets_and_a_wrapper_that_shares_the_generator(resumes):
    class Replays(OwnDrift):
        def set_state(self, state):
            self.reset()
            super().set_state(state)

    class Noisy(gymnasium.RewardWrapper):
        def reset(self, **arguments):
            result = super().reset(**arguments)
            self.rng = self.np_random
            return result

        def reward(self, reward):
            return reward + self.rng.random()

    resumes(Replays, wrappers=[Noisy], max_episode_steps=4)


def test_a_failing_get_state_is_the_env_s_error(make):
    with pytest.raises(manyenv.EnvError, match=r"env 0 failed in get_state\(\): AttributeError"):
        make(OwnDrift, backend="inline").snapshot()
