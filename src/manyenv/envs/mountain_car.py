"""A car in a valley, too weak to climb out without first backing up the other side.

The task is from Moore (1990), "Efficient memory-based learning for robot control". The equations,
the constants and the attribute names are those of Gymnasium's MountainCar-v0, whose episodes this
reproduces.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.envs.common import paint
from manyenv.sources.compiled.env import CompiledEnv


class MountainCar(CompiledEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}
    action_space = spaces.Discrete(3)  # Push left, coast, push right.

    goal_velocity: float = 0.0
    goal_position: float = 0.5
    min_position: float = -1.2
    max_position: float = 0.6
    max_speed: float = 0.07
    force: float = 0.001
    gravity: float = 0.0025

    position: float
    velocity: float

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        self.low = np.array([self.min_position, -self.max_speed], np.float32)
        self.high = np.array([self.max_position, self.max_speed], np.float32)
        self.observation_space = spaces.Box(self.low, self.high)

    def start(self, low: float = -0.6, high: float = -0.4) -> None:
        self.position = self.np_random.uniform(low, high)
        self.velocity = 0.0

    def advance(self, action: int) -> tuple[float, bool]:
        speed_up = (action - 1) * self.force - self.gravity * math.cos(3 * self.position)
        velocity = min(max(self.velocity + speed_up, -self.max_speed), self.max_speed)
        self.position = min(max(self.position + velocity, self.min_position), self.max_position)
        hit_wall = self.position == self.min_position and velocity < 0
        self.velocity = 0.0 if hit_wall else velocity
        return -1.0, self.position >= self.goal_position and self.velocity >= self.goal_velocity

    def observe(self) -> tuple[float, float]:
        return self.position, self.velocity

    # The rest runs in Python, and lets programs written for Gymnasium's class run on this one.

    @property
    def state(self) -> np.ndarray:
        return np.array(self.observe())

    @state.setter
    def state(self, values: Any) -> None:
        self.position, self.velocity = values

    def render(self) -> Any:
        from gymnasium.envs.classic_control import MountainCarEnv

        names = ("state", "min_position", "max_position", "goal_position")
        return paint(MountainCarEnv(), self, *names)
