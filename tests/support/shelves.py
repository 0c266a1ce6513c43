"""Envs whose bounds depend on an argument."""

import gymnasium
import numpy as np
from gymnasium import spaces

import manyenv
from manyenv import PerEnv

SIZES = [3, 5, 2, 4]
UNEQUAL = {"env_kwargs": {"size": PerEnv(SIZES)}, "observation_mode": "different"}


class Shelf(gymnasium.Env):
    """Observes the slot that was picked, and fails at the slot `breaks`."""

    def __init__(self, size, breaks=-1):
        self.observation_space = spaces.Dict(
            slot=spaces.Discrete(size), depth=spaces.Box(0, size, (1,), np.float32)
        )
        self.action_space = spaces.Discrete(size)
        self.breaks = breaks

    def reset(self, *, seed=None, options=None):
        return self.step(0)[0], {}

    def step(self, action):
        if action == self.breaks:
            raise KeyError("the slot is stuck")
        return {"slot": action, "depth": np.full(1, action, np.float32)}, 0.0, False, False, {}


class CompiledShelf(manyenv.CompiledEnv):
    size: int = 1
    slot: int

    def __init__(self, size):
        super().__init__(size=size)
        plain = Shelf(size)
        self.observation_space, self.action_space = plain.observation_space, plain.action_space

    def start(self):
        self.slot = 0

    def advance(self, action):
        self.slot = action
        return 0.0, False

    def observe(self):
        return {"slot": self.slot, "depth": (self.slot,)}
