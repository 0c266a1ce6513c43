"""A walk over slippery ice, from a start (S) over frozen tiles (F) past holes (H) to a goal (G).

The rules, the maps and the attribute names are those of Gymnasium's FrozenLake-v1, whose episodes
this reproduces.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from manyenv.envs.common import moves_on_grid, paint, pick, pick_of_three
from manyenv.sources.compiled.env import CompiledEnv

WAYS = ((0, -1), (1, 0), (0, 1), (-1, 0))  # The actions: left, down, right and up.
START, HOLE, GOAL = b"SHG"
ICE = 2  # The kinds of tile are numbered as in `reward_schedule`.
# These releases have no `success_rate`, and their 1/3 to each side is not (1 - 1/3) / 2.
_ONLY_THIRDS = gymnasium.__version__.startswith(("1.1.", "1.2.0"))


class FrozenLake(CompiledEnv):
    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}
    action_space = spaces.Discrete(4)

    is_slippery: bool = True
    success_rate: float = 1 / 3  # Of going the chosen way on slippery ice, and not to one side.
    reward_schedule: np.ndarray = np.array([1.0, 0.0, 0.0])  # For the goal, a hole, other tiles.
    # Declared, so that the pool keeps each row's letters although only the picture needs them.
    _tiles: np.ndarray = np.zeros(0, np.uint8)

    s: int  # The tile, counted row by row.
    prob: float  # Of the last move.
    action: int  # The last one, for the picture. -1 before the first.

    def __init__(
        self, desc: Sequence[Any] | None = None, map_name: str | None = "4x4", **parameters: Any
    ) -> None:
        from gymnasium.envs.toy_text.frozen_lake import MAPS, generate_random_map

        super().__init__(**parameters)
        if desc is None:
            if map_name not in (None, *MAPS):
                raise ValueError(f"map_name must be one of {list(MAPS)} or None, got {map_name!r}")
            desc = generate_random_map() if map_name is None else MAPS[map_name]
        letters = np.array(desc, "c")
        self.nrow, self.ncol = letters.shape
        self._tiles = letters.ravel().view(np.uint8)
        # Tables are worked out once, in Python, and spare compiled code its branches.
        self.moves = moves_on_grid(self.nrow, self.ncol, WAYS)
        self.kinds = np.select([self._tiles == GOAL, self._tiles == HOLE], [0, 1], ICE)
        self.initial_state_distrib = (self._tiles == START) / np.sum(self._tiles == START)
        self.observation_space = spaces.Discrete(letters.size)

    def start(self) -> None:
        self.s = pick(self.initial_state_distrib, self.np_random.random())
        self.prob, self.action = 1.0, -1

    def advance(self, action: int) -> tuple[float, bool]:
        draw = self.np_random.random()  # Gymnasium draws even where nothing is left to chance.
        way, self.prob, self.action = action, 1.0, action
        if self.is_slippery:
            aside = (1 - self.success_rate) / 2
            if _ONLY_THIRDS and self.success_rate == 1 / 3:
                aside = 1 / 3
            turn = pick_of_three(aside, self.success_rate, aside, draw) - 1
            way, self.prob = (action + turn) % 4, aside if turn else self.success_rate
        # Every look-up is needed before any branch, which lets several rows make it at once.
        tile = min(max(self.s, 0), len(self.kinds) - 1)
        is_over, ahead = self.kinds[tile] != ICE, int(self.moves[tile, way])
        target = tile if is_over else ahead  # Someone has set `s` to an end.
        kind = self.kinds[target]
        reward = float(self.reward_schedule[kind])
        if tile != self.s:
            raise ValueError("the state is not a tile of the map")
        self.s, self.prob = target, 1.0 if is_over else self.prob
        return (0.0 if is_over else reward), bool(kind != ICE)

    def observe(self) -> int:
        return self.s

    def info(self) -> dict[str, Any]:
        return {"prob": self.prob}

    # The rest runs in Python, and lets programs written for Gymnasium's class run on this one.

    @property
    def desc(self) -> np.ndarray:
        return self._tiles.view("S1").reshape(self.nrow, self.ncol)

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

        rules: Any = {
            "success_rate": self.success_rate,
            "reward_schedule": self.reward_schedule.tolist(),
        }
        if _ONLY_THIRDS and list(rules.values()) == [1 / 3, [1, 0, 0]]:
            rules = {}
        return FrozenLakeEnv(desc=self.desc.tolist(), is_slippery=self.is_slippery, **rules)
