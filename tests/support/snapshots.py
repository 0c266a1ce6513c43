"""Envs whose futures depend on all that a snapshot must hold, and a way to compare futures."""

import copy
import threading

import gymnasium
import numpy as np
from gymnasium import spaces

import manyenv
from support.compare import assert_same

LINE = spaces.Box(-np.inf, np.inf, (), np.float64)


class Drift(gymnasium.Env):
    """A noisy walk that ends at random."""

    observation_space = LINE
    action_space = spaces.Discrete(2)

    def __init__(self, pace=1.0):
        self.pace = pace

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.normal()
        return self.x, {}

    def step(self, action):
        self.x += self.pace * action + self.np_random.normal()
        # A 32-bit draw leaves half a word in the generator.
        return self.x, self.x, bool(self.np_random.integers(6) == 0), False, {"x": self.x}


class OwnDrift(Drift):
    """Cannot be pickled, and its `get_state` knows nothing of generators or parameters."""

    def __init__(self, pace=1.0, refuses=False):
        super().__init__(pace)
        self.handle = (refuses for _ in iter(int, 1))

    def get_state(self):
        return {"x": self.x}

    def set_state(self, state):
        if next(self.handle) and state["x"] != getattr(self, "x", None):
            raise RuntimeError("the simulator is busy")
        self.x = state["x"]


class Odometer:
    def __init__(self):
        self.lock, self.whole = threading.Lock(), np.zeros(3)
        self.part = self.whole[1:]

    def __getstate__(self):
        return {}


class PickledDrift(Drift):
    """Its snapshot is a pickle that names manyenv's own functions."""

    def __init__(self):
        super().__init__()
        self.odometer = Odometer()

    def step(self, action):
        self.odometer.part += action
        self.x += self.odometer.whole.sum()
        return super().step(action)


class CompiledDrift(manyenv.CompiledEnv):
    observation_space = LINE
    action_space = Drift.action_space
    pace: float = 1.0
    gusts: np.ndarray = np.array([0.0, 0.5])
    style: str = "calm"
    x: float
    trail: np.ndarray = manyenv.array(2)

    def start(self):
        self.x = self.np_random.random()

    def advance(self, action):
        self.trail[action] += 1
        self.x += self.pace * action + self.gusts[action] + self.np_random.random()
        reward = self.x + self.trail[0] if self.style == "calm" else 0.0
        return reward, self.np_random.integers(0, 6) == 0

    def observe(self):
        return self.x

    def info(self):
        return {"x": self.x}


class Drifts(manyenv.BatchedEnv):
    """Draws from its seeds alone."""

    observation_space = LINE
    action_space = Drift.action_space

    def __init__(self, num_envs, pace=1.0):
        self.pace = pace
        self.x = np.zeros(num_envs)
        self.noise = np.zeros(num_envs, np.int64)

    def reset(self, mask, seeds):
        self.noise[mask] = seeds[mask] % 1009
        self.x[mask] = self.noise[mask] / 1024
        return self.x

    def step(self, actions, mask):
        self.noise = np.where(mask, (self.noise * 31 + 7) % 1009, self.noise)
        self.x += (self.pace * actions + self.noise / 1024) * mask
        return self.x, self.x, self.noise % 6 == 0, np.zeros_like(mask), {"x": self.x}

    def get_state(self):
        return {"x": self.x, "more": (self.noise,)}

    def set_state(self, state):
        self.x, (self.noise,) = state["x"], state["more"]


def future(envs, steps=12, alike=False):
    """Every result of some fixed actions, less clock times. `alike` gives all rows the same."""
    space = copy.deepcopy(envs.single_action_space)
    space.seed(1)
    results = []
    for _ in range(steps):
        samples = [space.sample() for _ in range(1 if alike else envs.num_envs)]
        actions = gymnasium.vector.utils.concatenate(
            space,
            samples * (envs.num_envs if alike else 1),
            gymnasium.vector.utils.create_empty_array(space, envs.num_envs),
        )
        results.append(envs.step(actions))
        results[-1][4].get("episode", {}).pop("t", None)
        ended = results[-1][2] | results[-1][3]
        if envs.autoreset_mode.value == "Disabled" and ended.any():
            results.append(envs.reset(mask=ended))
    return results


def under_way(envs, steps=7):
    envs.reset(seed=3)
    future(envs, steps)
    return envs


def assert_resumes(envs, *others, steps=12):
    """`envs` itself, and each of the others, goes on from a snapshot as `envs` did."""
    snapshot = envs.snapshot()
    expected = future(envs, steps)
    for pool in (envs, *others):
        pool.restore(snapshot)
        assert_same(future(pool, steps), expected)
    return snapshot
