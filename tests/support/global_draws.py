"""An env that draws from the global generators, and what a script that seeds them should see."""

import random
import time

import gymnasium
import numpy as np

import manyenv


class Careless(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (4,), np.float64)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, draws_level=True):
        self.level = [np.random.rand(), random.random()] if draws_level else [0.0, 0.0]

    def reset(self, *, seed=None, options=None):
        return self.step(0)[0], {}

    def step(self, action):
        time.sleep(0.001)  # Another thread would draw in between.
        return np.array([*self.level, np.random.rand(), random.random()]), 0.0, False, False, {}


def run(script_seed, seed, draws_level=True, **settings):
    """The observations, as (step, row, draw)."""
    if script_seed is not None:
        np.random.seed(script_seed)
        random.seed(script_seed)
    with manyenv.make(Careless, 4, env_kwargs={"draws_level": draws_level}, **settings) as envs:
        return np.array([envs.reset(seed=seed)[0], *(envs.step([0] * 4)[0] for _ in range(8))])


def assert_repeatable(**settings):
    first, again, next_pool = run(0, 1, **settings), run(0, 1, **settings), run(None, 1, **settings)
    assert first.tolist() == again.tolist()
    assert len(np.unique(first[0])) == first[0].size
    assert len(np.unique(first[..., 2:])) == first[..., 2:].size
    assert not np.isin(next_pool, first).any()
