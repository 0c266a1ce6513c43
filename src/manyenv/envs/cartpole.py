"""A pole hinged on a cart, to be kept upright by pushing the cart left or right.

The task is from Barto, Sutton and Anderson (1983), "Neuronlike adaptive elements that can solve
difficult learning control problems". The frictionless equations, the constants and the attribute
names are those of Gymnasium's CartPole-v1, whose episodes this reproduces.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.envs.common import paint
from manyenv.sources.compiled.env import CompiledEnv


class CartPole(CompiledEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}
    action_space = spaces.Discrete(2)

    sutton_barto_reward: bool = False  # 0 a step and -1 for falling, in place of 1 a step.
    gravity: float = 9.8
    masscart: float = 1.0
    masspole: float = 0.1
    length: float = 0.5  # From the hinge to the pole's centre.
    force_mag: float = 10.0
    tau: float = 0.02  # Seconds a step.
    semi_implicit: bool = False
    x_threshold: float = 2.4
    theta_threshold_radians: float = 12 * 2 * math.pi / 360

    x: float
    x_dot: float
    theta: float
    theta_dot: float

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        self.total_mass = self.masspole + self.masscart
        self.polemass_length = self.masspole * self.length
        limits = [2 * self.x_threshold, np.inf, 2 * self.theta_threshold_radians, np.inf]
        high = np.array(limits, np.float32)
        self.observation_space = spaces.Box(-high, high)

    def start(self, low: float = -0.05, high: float = 0.05) -> None:
        self.x = self.np_random.uniform(low, high)
        self.x_dot = self.np_random.uniform(low, high)
        self.theta = self.np_random.uniform(low, high)
        self.theta_dot = self.np_random.uniform(low, high)

    def advance(self, action: int) -> tuple[float, bool]:
        sin, cos = math.sin(self.theta), math.cos(self.theta)
        push = self.force_mag if action == 1 else -self.force_mag
        # The acceleration that the cart would have if the pole's spin did not change.
        drift = (push + self.polemass_length * self.theta_dot**2 * sin) / self.total_mass
        inertia = self.length * (4 / 3 - self.masspole * cos**2 / self.total_mass)
        spin_up = (self.gravity * sin - cos * drift) / inertia
        speed_up = drift - self.polemass_length * spin_up * cos / self.total_mass

        x_dot = self.x_dot + self.tau * speed_up
        theta_dot = self.theta_dot + self.tau * spin_up
        self.x += self.tau * (x_dot if self.semi_implicit else self.x_dot)
        self.theta += self.tau * (theta_dot if self.semi_implicit else self.theta_dot)
        self.x_dot, self.theta_dot = x_dot, theta_dot

        fell = abs(self.x) > self.x_threshold or abs(self.theta) > self.theta_threshold_radians
        if self.sutton_barto_reward:
            return (-1.0 if fell else 0.0), fell
        return 1.0, fell

    def observe(self) -> tuple[float, float, float, float]:
        return self.x, self.x_dot, self.theta, self.theta_dot

    # The rest runs in Python, and lets programs written for Gymnasium's class run on this one.

    @property
    def state(self) -> np.ndarray:
        return np.array(self.observe())

    @state.setter
    def state(self, values: Any) -> None:
        self.x, self.x_dot, self.theta, self.theta_dot = values

    @property
    def kinematics_integrator(self) -> str:
        return "semi-implicit euler" if self.semi_implicit else "euler"

    @kinematics_integrator.setter
    def kinematics_integrator(self, name: str) -> None:
        self.semi_implicit = name != "euler"

    def render(self) -> Any:
        from gymnasium.envs.classic_control import CartPoleEnv

        return paint(CartPoleEnv(), self, "state", "length", "x_threshold")
