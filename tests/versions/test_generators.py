"""A generator's seed sequence is part of an env's state, though NumPy 1 does not pickle it."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces


class Spawner(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 1, (1,), np.float64), spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1), {}

    def step(self, action):
        return self.np_random.spawn(1)[0].random(1), 0.0, False, False, {}


@pytest.mark.parametrize("compile", [False, True])
def test_a_snapshot_keeps_what_spawn_draws_on(make, compile):
    envs = make(Spawner, 1, backend="inline", compile=compile)
    envs.reset(seed=5)
    snapshot = envs.snapshot()
    envs.reset(seed=6)
    envs.restore(snapshot)
    assert envs.step([0])[0][0, 0] == np.random.default_rng(5).spawn(1)[0].random()
