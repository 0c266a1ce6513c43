"""A walk over slippery ice, from a start (S) over frozen tiles (F) past holes (H) to a goal (G).

The rules, the maps and the attribute names are those of Gymnasium's FrozenLake-v1, whose episodes
this reproduces.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.envs.common import paint, pick, pick_of_three, walk
from manyenv.sources.compiled.env import CompiledEnv

LEFT, DOWN, RIGHT, UP = range(4)
START, HOLE, GOAL = b"SHG"


class FrozenLake(CompiledEnv):
    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}
    action_space = spaces.Discrete(4)

    is_slippery: bool = True
    success_rate: float = 1 / 3  # Of going the chosen way on slippery ice, and not to one side.
    reward_schedule: np.ndarray = np.array([1.0, 0.0, 0.0])  # For the goal, a hole, other tiles.

    s: int  # The tile, counted row by row.
    prob: float  # Of the last move.
    action: int  # The last one, for the picture. -1 before the first.

    def __init__(
        self, desc: Sequence[Any] | None = None, map_name: str | None = "4x4", **parameters: Any
    ) -> None:
        from gymnasium.envs.toy_text.frozen_lake import MAPS, generate_random_map

        super().__init__(**parameters)
        if desc is None:
            desc = generate_random_map() if map_name is None else MAPS[map_name]
        letters = np.array(desc, "c")
        self.nrow, self.ncol = letters.shape
        self.tiles = letters.ravel().view(np.uint8)
        self.initial_state_distrib = (self.tiles == START) / np.sum(self.tiles == START)
        self.observation_space = spaces.Discrete(letters.size)

    def start(self) -> None:
        self.s = pick(self.initial_state_distrib, self.np_random.random())
        self.prob, self.action = 1.0, -1

    def advance(self, action: int) -> tuple[float, bool]:
        draw = self.np_random.random()  # Gymnasium draws even where nothing is left to chance.
        way, self.prob, self.action = action, 1.0, action
        if self.is_slippery:
            aside = (1 - self.success_rate) / 2
            turn = pick_of_three(aside, self.success_rate, aside, draw) - 1
            way, self.prob = (action + turn) % 4, aside if turn else self.success_rate
        down, right = int(way == DOWN) - int(way == UP), int(way == RIGHT) - int(way == LEFT)
        target = walk(self.s, down, right, self.nrow, self.ncol)
        if self.tiles[self.s] == GOAL or self.tiles[self.s] == HOLE:  # Someone set `s` to an end.
            self.prob = 1.0
            return 0.0, True
        self.s = target
        won, fell = self.tiles[target] == GOAL, self.tiles[target] == HOLE
        return self.reward_schedule[0 if won else 1 if fell else 2], won | fell

    def observe(self) -> int:
        return self.s

    def info(self) -> dict[str, Any]:
        return {"prob": self.prob}

    # The rest runs in Python, and lets programs written for Gymnasium's class run on this one.

    @property
    def desc(self) -> np.ndarray:
        return self.tiles.view("S1").reshape(self.nrow, self.ncol)

    @property
    def lastaction(self) -> int | None:
        return None if self.action < 0 else self.action

    @property
    def reward_range(self) -> tuple[float, float]:
        return self.reward_schedule.min().item(), self.reward_schedule.max().item()

    @property
    def P(self) -> Any:
        """Every transition, as planners such as value iteration read them."""
        return self._in_gymnasium().P

    def render(self) -> Any:
        return paint(self._in_gymnasium(), self, "s", "lastaction")

    def _in_gymnasium(self) -> Any:
        from gymnasium.envs.toy_text import FrozenLakeEnv

        return FrozenLakeEnv(
            desc=self.desc.tolist(),
            is_slippery=self.is_slippery,
            success_rate=self.success_rate,
            reward_schedule=self.reward_schedule.tolist(),
        )
