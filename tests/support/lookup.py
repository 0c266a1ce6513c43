"""An env over a table, in a module that workers can import."""

import os

import gymnasium


class Lookup(gymnasium.Env):
    """Adds its action to the first entry of its table, and is rewarded with that entry."""

    observation_space = action_space = gymnasium.spaces.Discrete(8)

    def __init__(self, table):
        self.table = table

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.table[0] += action
        return 0, float(self.table[0]), False, False, {}

    def total(self):
        return float(self.table.sum())

    def pid(self):
        return os.getpid()
