"""The mountain car with a throttle, and a cost for fuel.

The equations, the constants and the attribute names are those of Gymnasium's
MountainCarContinuous-v0, whose episodes this reproduces. That env works in float32 from its second
step on. The car magnifies rounding errors, so this one rounds in the same places.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.numpy_versions import IS_NUMPY_1
from manyenv.envs.common import paint
from manyenv.sources.compiled.env import CompiledEnv

GRAVITY = 0.0025


class MountainCarContinuous(CompiledEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}

    goal_velocity: float = 0.0
    goal_position: float = 0.45
    min_position: float = -1.2
    max_position: float = 0.6
    max_speed: float = 0.07
    min_action: float = -1.0
    max_action: float = 1.0
    power: float = 0.0015

    position: float
    velocity: float
    is_float32: bool

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        self.low_state = np.array([self.min_position, -self.max_speed], np.float32)
        self.high_state = np.array([self.max_position, self.max_speed], np.float32)
        self.observation_space = spaces.Box(self.low_state, self.high_state)
        self.action_space = spaces.Box(self.min_action, self.max_action, (1,))

    def start(self, low: float = -0.6, high: float = -0.4) -> None:
        self.position = self.np_random.uniform(low, high)
        self.velocity = 0.0
        self.is_float32 = False

    def advance(self, action: np.ndarray) -> tuple[float, bool]:
        throttle = float(action[0])
        pull = GRAVITY * math.cos(self._rounded(3 * self.position))
        if not IS_NUMPY_1 and single(self.min_action) <= throttle <= single(self.max_action):
            speed_up = single(single(throttle * single(self.power)) - single(pull))
        else:
            speed_up = min(max(throttle, self.min_action), self.max_action) * self.power - pull

        fastest, wall = self._rounded(self.max_speed), self._rounded(self.min_position)
        velocity = self._rounded(self.velocity + self._rounded(speed_up))
        velocity = min(max(velocity, -fastest), fastest)
        position = self._rounded(self.position + velocity)
        position = min(max(position, wall), self._rounded(self.max_position))
        if position == wall and velocity < 0:
            velocity = 0.0
        far_enough = position >= self._rounded(self.goal_position)
        arrived = far_enough and velocity >= self._rounded(self.goal_velocity)

        self.position, self.velocity, self.is_float32 = single(position), single(velocity), True
        # Fuel is charged for the throttle asked for, even beyond its range.
        return (100.0 if arrived else 0.0) - 0.1 * throttle**2, arrived

    def _rounded(self, number: float) -> float:
        """To the precision of the state. Under NumPy 1, Gymnasium's arithmetic is float64."""
        return single(number) if self.is_float32 and not IS_NUMPY_1 else number

    def observe(self) -> tuple[float, float]:
        return self.position, self.velocity

    # The rest runs in Python, and lets programs written for Gymnasium's class run on this one.

    @property
    def state(self) -> np.ndarray:
        return np.array(self.observe(), np.float32 if self.is_float32 else np.float64)

    @state.setter
    def state(self, values: Any) -> None:
        self.position, self.velocity = values
        self.is_float32 = np.asarray(values).dtype == np.float32

    def render(self) -> Any:
        from gymnasium.envs.classic_control import Continuous_MountainCarEnv

        names = ("state", "min_position", "max_position", "goal_position")
        return paint(Continuous_MountainCarEnv(), self, *names)


def single(number: float) -> float:
    return float(np.float32(number))
