"""An attribute that holds a global at some times, and an object of the env's own at others."""

import gymnasium
import numpy as np
import pytest
from support.episodes import assert_same_episodes, compiled_pool

import manyenv

ORIGIN = np.zeros(2)
BOARD = np.zeros(3, np.int64)
TRAIL = [[0, 0]]


class Tidy(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-99, 99, (6,), np.float64)
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, habit=None):
        self.habit, self.board, self.position = habit, BOARD, ORIGIN

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.trail = ORIGIN, TRAIL
        self.trail = [[0, 0]]
        if self.habit != "copies at times" or self.np_random.random() < 0.5:
            self.board = BOARD.copy()
        return self.observe(), {}

    def step(self, action):
        self.board[action] += 1
        self.position = self.position + action
        for _ in range(action + 1):
            self.position[0] -= 0.5
            if self.habit == "goes back in a loop":
                self.position = ORIGIN
        self.trail.insert(0, [int(action), len(self.trail)])
        if self.habit == "goes back in a step" and action == 2:
            self.board = BOARD
        return self.observe(), 0.0, len(self.trail) > 6, False, {}

    def share(self):
        self.board = BOARD

    def observe(self):
        return np.array([*self.board, *self.position, self.trail[0][1]])


def test_writes_compile_where_the_object_is_surely_the_envs_own():
    with compiled_pool(Tidy) as envs:
        assert_same_episodes(envs, Tidy, steps=30)
        envs.reset(seed=0)
        envs.call("share")
        with pytest.raises(manyenv.EnvError, match="board was set from outside"):
            envs.step(np.zeros(3, np.int64))
    assert (ORIGIN.any(), BOARD.any(), TRAIL) == (False, False, [[0, 0]])


@pytest.mark.parametrize("habit", ["copies at times", "goes back in a loop", "goes back in a step"])
def test_a_write_that_may_reach_the_global_is_refused(habit):
    with pytest.raises(manyenv.CompileError, match=r"(?s)1 obstacle.*all envs share"):
        manyenv.make(lambda: Tidy(habit), 2, compile=True)
