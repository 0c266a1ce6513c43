"""A taxi on a 5 by 5 grid, which must fetch a passenger from one of four stands to another.

The task is from Dietterich (2000), "Hierarchical reinforcement learning with the MAXQ value
function decomposition". The numbering and the attribute names are those of Gymnasium's Taxi-v4,
whose episodes this reproduces. Without rain, those of Taxi-v3 are the same.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.envs.common import moves_on_grid, paint, pick, pick_of_three
from manyenv.sources.compiled.env import CompiledEnv

SOUTH, NORTH, EAST, WEST, PICK_UP, DROP_OFF = range(6)
STANDS = (0, 4, 20, 23)  # Cells are counted row by row.
WALLS = ({1, 2}, {6, 7}, {15, 16}, {17, 18}, {20, 21}, {22, 23})
ABOARD = 4  # The passenger's place, when it is not a stand.
# For a pick-up or drop-off that cannot be, for any other move, and for a delivery.
REWARDS = np.array([-10.0, -1.0, 20.0])

# Tables are worked out once, in Python, and spare compiled code its branches.
_OPEN = moves_on_grid(5, 5, ((1, 0), (-1, 0), (0, 1), (0, -1), (0, 0), (0, 0)))
# Where the taxi ends up, by cell and action.
ROADS = np.array([[a if {a, b} in WALLS else b for b in ends] for a, ends in enumerate(_OPEN)])
STAND_AT = np.array([STANDS.index(cell) if cell in STANDS else -1 for cell in range(25)])
# Where a move may really go in the rain: ahead, to the left, to the right.
SKIDS = np.array(
    [(SOUTH, EAST, WEST), (NORTH, WEST, EAST), (EAST, NORTH, SOUTH), (WEST, SOUTH, NORTH)]
)
_CELL, _PLACE, _GOAL = np.indices((25, 5, 4)).reshape(3, -1)  # Of each state.
_MASKS = [
    _CELL[:, None] != ROADS[_CELL, :4],
    STAND_AT[_CELL] == _PLACE,
    (STAND_AT[_CELL] >= 0) & (_PLACE == ABOARD),
]
MASKS = np.column_stack(_MASKS).astype(np.int8)  # The actions that would change each state.
MASKS.flags.writeable = False


class Taxi(CompiledEnv):
    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}
    observation_space = spaces.Discrete(500)
    action_space = spaces.Discrete(6)

    is_rainy: bool = False
    rainy_probability: float = 0.8  # Of going the chosen way in the rain.
    fickle_passenger: bool = False
    fickle_probability: float = 0.3  # Of a new destination, named on the ride's first move.
    initial_state_distrib: np.ndarray = ((_PLACE != ABOARD) & (_PLACE != _GOAL)) / 300

    s: int  # 20 * the taxi's cell + 4 * the passenger's place + the destination.
    fickle_step: bool  # Whether a change of mind is still to come.
    prob: float  # Of the last move.
    action: int  # The last one, for the picture. -1 before the first.
    taxi_orientation: int

    def start(self) -> None:
        self.s = pick(self.initial_state_distrib, self.np_random.random())
        self.fickle_step = (
            self.fickle_passenger and self.np_random.random() < self.fickle_probability
        )
        self.prob, self.action, self.taxi_orientation = 1.0, -1, SOUTH

    def advance(self, action: int) -> tuple[float, bool]:
        _, _, place, goal = self.decode(self.s)
        cell, driving = self.s // 20, action < PICK_UP
        draw = self.np_random.random()  # Gymnasium draws even where nothing is left to chance.
        target, self.prob, self.action = ROADS[cell, action], 1.0, action
        self.taxi_orientation = action if driving else self.taxi_orientation
        if self.is_rainy and driving:
            aside = (1 - self.rainy_probability) / 2
            skid = pick_of_three(self.rainy_probability, aside, aside, draw)
            self.prob = aside if skid else self.rainy_probability
            if target != cell:  # A taxi that drives at a wall does not skid.
                target = ROADS[cell, SKIDS[action, skid]]
        if self.fickle_step and self.fickle_passenger and place == ABOARD and target != cell:
            other = int(self.np_random.integers(3))
            goal, self.fickle_step = other + int(other >= goal), False

        served = (MASKS[self.s, action] == 1) & (action >= PICK_UP)
        if served:
            place = ABOARD if action == PICK_UP else STAND_AT[cell]
        self.s = 20 * target + 4 * place + goal
        delivered = served & (place == goal)
        return float(REWARDS[int(driving | served) + int(delivered)]), delivered

    def observe(self) -> int:
        return self.s

    def info(self) -> dict[str, Any]:
        return {"prob": self.prob, "action_mask": self.action_mask(self.s)}

    def action_mask(self, state: int) -> Any:
        return MASKS[state]

    def decode(self, state: int) -> tuple[int, int, int, int]:
        """The taxi's row and column, the passenger's place, and the destination."""
        if not 0 <= state < 500:
            raise ValueError("the state must be from 0 to 499")
        return state // 100, state // 20 % 5, state // 4 % 5, state % 4

    # The rest runs in Python, and lets programs written for Gymnasium's class run on this one.

    def encode(self, taxi_row: int, taxi_col: int, pass_loc: int, dest_idx: int) -> int:
        return 100 * taxi_row + 20 * taxi_col + 4 * pass_loc + dest_idx

    locs = property(lambda self: [divmod(cell, 5) for cell in STANDS])
    desc = property(lambda self: self._in_gymnasium().desc)

    @property
    def lastaction(self) -> int | None:
        return None if self.action < 0 else self.action

    @property
    def P(self) -> Any:
        """Every transition, as planners such as value iteration read them."""
        return self._in_gymnasium().P

    def render(self) -> Any:
        from gymnasium.envs.toy_text import TaxiEnv

        return paint(TaxiEnv(), self, "s", "lastaction", "taxi_orientation")

    def _in_gymnasium(self) -> Any:
        from gymnasium.envs.toy_text import TaxiEnv

        # Taxi-v3 lacks this argument, and so refuses: its rain is not ours.
        rain: Any = {"is_rainy": True, "rainy_probability": self.rainy_probability}
        return TaxiEnv(**rain) if self.is_rainy else TaxiEnv()
