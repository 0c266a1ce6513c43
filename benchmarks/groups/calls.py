"""`call("action_masks")`, as MaskablePPO makes it at each step, against a step of the same pool."""

import gymnasium
import numpy as np
from gymnasium import spaces
from timing import Contender

import manyenv

ROWS, WIDTH, HEIGHT = 256, 7, 6


class Rules:
    """Fill the columns of a board, as in Connect Four. A full column is masked."""

    observation_space = spaces.Box(0, 1, (HEIGHT, WIDTH), np.int8)
    action_space = spaces.Discrete(WIDTH)

    def drop(self, column):
        for row in range(HEIGHT):
            if not self.board[row, column]:
                self.board[row, column] = 1
                return float(self.board[row].all()), False
        return -1.0, True

    def action_masks(self):
        return self.board[-1] == 0


class InColumns(Rules, manyenv.CompiledEnv):
    board: np.ndarray = manyenv.array((HEIGHT, WIDTH), np.int8)

    def start(self):
        self.board[:] = 0

    def advance(self, action):
        return self.drop(action)

    def observe(self):
        return self.board


class Unchanged(Rules, gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.board = np.zeros((HEIGHT, WIDTH), np.int8)
        return self.board.copy(), {}

    def step(self, action):
        reward, terminated = self.drop(action)
        return self.board.copy(), reward, terminated, False, {}


def measure(results, arguments):
    for name, kind in (("InColumns", "a CompiledEnv"), ("Unchanged", "compile=True")):
        work = f'call("action_masks") on {ROWS} rows of {kind}'
        field = {
            label: Contender("groups.calls.stepping", name, ROWS, asks=asks)
            for label, asks in (("a step", False), ("a step and the call", True))
        }
        speeds = results.race(work, field)
        cost = speeds["a step"] / speeds["a step and the call"] - 1
        results.limit(f"{work}, against a step", cost, 3, "x")


def stepping(name, n, asks):
    envs = manyenv.make(globals()[name], n, compile=True)
    envs.reset(seed=0)
    for _ in range(8):
        envs.call("action_masks")

    def step(actions):
        envs.step(actions)
        if asks:
            envs.call("action_masks")

    step.action_space = envs.single_action_space
    return step, envs.close
