import copy
import time

import gymnasium
import numpy as np
from gymnasium import spaces

import manyenv

NESTED = spaces.Tuple(
    (
        spaces.Discrete(2),
        spaces.Box(-1, 1, (2,)),
        spaces.Tuple((spaces.Dict(a=spaces.Box(-1, 1, (1,))), spaces.Discrete(3))),
    )
)


class Counter(gymnasium.Env):
    """Observes (episode, step). The reward is 10 * step + action. It reuses its array and info."""

    metadata = {"render_modes": ["ansi"]}
    observation_space = spaces.Box(0, 1000, (2,), np.int64)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, render_mode=None):
        self.length = length
        self.render_mode = render_mode
        self.counts = np.zeros(2, np.int64)
        self.details = {}
        self.renders = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.counts[:] = self.counts[0] + 1, 0
        self.details["step"] = 0
        return self.counts, self.details

    def step(self, action):
        self.counts[1] += 1
        step = self.details["step"] = int(self.counts[1])
        return self.counts, 10.0 * step + action, step == self.length, False, self.details

    def render(self):
        self.renders += 1
        return f"{self.counts[1]} of {self.length}"

    def scaled_length(self, factor, plus=0):
        return self.length * factor + plus


class CompiledCounter(manyenv.CompiledEnv):
    """`Counter`, compiled."""

    metadata = Counter.metadata
    observation_space = Counter.observation_space
    action_space = Counter.action_space
    length: int = 3
    episode: int
    count: int
    renders = 0

    def start(self):
        self.episode += 1
        self.count = 0

    def advance(self, action):
        self.count += 1
        return 10.0 * self.count + action, self.count == self.length

    def observe(self):
        return self.episode, self.count

    def info(self):
        return {"step": self.count}

    def render(self):
        self.renders += 1
        return f"{self.count} of {self.length}"

    scaled_length = Counter.scaled_length


def lengths(*values):
    return {"length": manyenv.PerEnv(values)}


class Echo(gymnasium.Env):
    """Starts at a random point of any space, and then observes its last action."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        space = copy.deepcopy(self.observation_space)
        space.seed(int(self.np_random.integers(2**31)))
        return space.sample(), {}

    def step(self, action):
        return action, 1.0, bool(self.np_random.random() < 0.3), False, {}


class Scripted(gymnasium.Env):
    """Returns what it is given, after running `on_step` or `on_reset`."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=None, observation=0, reward=0.0, info=None, **hooks):
        self.observation_space = space or spaces.Discrete(2)
        self.result = observation, reward, False, False, {} if info is None else info
        self.hooks = hooks
        self._run("on_build")

    def _run(self, name):
        if hook := self.hooks.get(name):
            hook()

    def reset(self, *, seed=None, options=None):
        self._run("on_reset")
        return self.observation_space.sample(), {}

    def step(self, action):
        self._run("on_step")
        return self.result

    def evaluate(self, function):
        return function()

    def close(self):
        self._run("on_close")


def only_in(row, count, **hooks):
    """`env_kwargs` that give one row of `Scripted` envs these arguments."""
    return manyenv.PerEnv([hooks if i == row else {} for i in range(count)])


def sleep_for(seconds):
    return lambda: time.sleep(seconds)


def explode():
    raise KeyError("the widget is missing")


class Words(spaces.Space):
    """A user-defined space, with no `==`."""

    def sample(self, mask=None, probability=None):
        return ["word"] * int(self.np_random.integers(1, 4))

    def contains(self, x):
        return isinstance(x, list)


class Blank(manyenv.CompiledEnv):
    """A compiled env that does nothing, for tests to override one part of."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(3)
    max_episode_steps = 7
    x: float

    def start(self):
        self.x = 0.0

    def advance(self, action):
        return 0.0, False

    def observe(self):
        return (self.x,)
