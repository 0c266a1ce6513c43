"""A walk along the edge of a cliff, where a fall costs 100 and leads back to the start.

The task is example 6.6 in Sutton and Barto, "Reinforcement Learning: An Introduction". The
attribute names are those of Gymnasium's CliffWalking-v1, whose episodes this reproduces.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.envs.common import paint, pick, pick_of_three, walk
from manyenv.sources.compiled.env import CompiledEnv

UP, RIGHT, DOWN, LEFT = range(4)
ROWS, COLUMNS = 4, 12
START, GOAL = 36, 47  # The ends of the bottom row. The cliff lies between them.


class CliffWalking(CompiledEnv):
    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 4}
    observation_space = spaces.Discrete(ROWS * COLUMNS)
    action_space = spaces.Discrete(4)

    is_slippery: bool = False  # If so, a step to either side is as likely as the chosen one.
    initial_state_distrib: np.ndarray = np.eye(ROWS * COLUMNS)[START]

    s: int  # The cell, counted row by row.
    prob: float  # Of the last move.
    action: int  # The last one, for the picture. -1 before the first.

    def start(self) -> None:
        self.s = pick(self.initial_state_distrib, self.np_random.random())
        self.prob, self.action = 1.0, -1

    def advance(self, action: int) -> tuple[float, bool]:
        draw = self.np_random.random()  # Gymnasium draws even where nothing is left to chance.
        way, self.prob, self.action = action, 1.0, action
        if self.is_slippery:
            way, self.prob = (action + pick_of_three(1 / 3, 1 / 3, 1 / 3, draw) - 1) % 4, 1 / 3
        down, right = int(way == DOWN) - int(way == UP), int(way == RIGHT) - int(way == LEFT)
        target = walk(self.s, down, right, ROWS, COLUMNS)
        fell = START < target < GOAL
        self.s = START if fell else target
        return (-100.0 if fell else -1.0), target == GOAL

    def observe(self) -> int:
        return self.s

    def info(self) -> dict[str, Any]:
        return {"prob": self.prob}

    # The rest runs in Python, and lets programs written for Gymnasium's class run on this one.

    shape = property(lambda self: (ROWS, COLUMNS))
    nS = property(lambda self: ROWS * COLUMNS)
    nA = property(lambda self: 4)
    start_state_index = property(lambda self: START)

    @property
    def lastaction(self) -> int | None:
        return None if self.action < 0 else self.action

    @property
    def P(self) -> Any:
        """Every transition, as planners such as value iteration read them."""
        return self._in_gymnasium().P

    def render(self) -> Any:
        return paint(self._in_gymnasium(), self, "s", "lastaction")

    def _in_gymnasium(self) -> Any:
        from gymnasium.envs.toy_text import CliffWalkingEnv

        return CliffWalkingEnv(is_slippery=self.is_slippery)
