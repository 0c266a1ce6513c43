"""A rod hinged at one end, to be swung up and held there by a weak motor.

The equations, the constants and the attribute names are those of Gymnasium's Pendulum-v1, whose
episodes this reproduces.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.envs.common import paint
from manyenv.sources.compiled.env import CompiledEnv

# What the installed NumPy makes of a Python float times a float32.
_Term: Any = type(1.0 * np.float32(1))


class Pendulum(CompiledEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}

    g: float = 10.0
    m: float = 1.0
    l: float = 1.0  # noqa: E741
    dt: float = 0.05
    max_speed: float = 8.0
    max_torque: float = 2.0

    theta: float  # From upright.
    theta_dot: float
    torque: float  # The last one, for the picture. NaN before the first.

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        high = np.array([1, 1, self.max_speed], np.float32)
        self.observation_space = spaces.Box(-high, high)
        self.action_space = spaces.Box(-self.max_torque, self.max_torque, (1,))

    def start(self, x_init: float = math.pi, y_init: float = 1.0) -> None:
        self.theta = self.np_random.uniform(-x_init, x_init)
        self.theta_dot = self.np_random.uniform(-y_init, y_init)
        self.torque = math.nan

    def advance(self, action: np.ndarray) -> tuple[float, bool]:
        # Gymnasium's torque terms stay in float32, and a pendulum near the top magnifies that.
        torque = np.float32(min(max(float(action[0]), -self.max_torque), self.max_torque))
        effort = float(_Term(0.001) * (_Term(torque) * torque))
        push = float(_Term(3 / (self.m * self.l**2)) * torque)

        lean = self.theta - math.tau * np.rint(self.theta / math.tau)
        cost = lean**2 + 0.1 * self.theta_dot**2 + effort
        pull = 3 * self.g / (2 * self.l) * math.sin(self.theta)
        theta_dot = self.theta_dot + (pull + push) * self.dt
        self.theta_dot = min(max(theta_dot, -self.max_speed), self.max_speed)
        self.theta += self.theta_dot * self.dt
        self.torque = float(torque)
        return -cost, False

    def observe(self) -> tuple[float, float, float]:
        return math.cos(self.theta), math.sin(self.theta), self.theta_dot

    # The rest runs in Python, and lets programs written for Gymnasium's class run on this one.

    @property
    def state(self) -> np.ndarray:
        return np.array([self.theta, self.theta_dot])

    @state.setter
    def state(self, values: Any) -> None:
        self.theta, self.theta_dot = values

    @property
    def last_u(self) -> np.float32 | None:
        return None if math.isnan(self.torque) else np.float32(self.torque)

    def render(self) -> Any:
        from gymnasium.envs.classic_control import PendulumEnv

        return paint(PendulumEnv(), self, "state", "last_u")
