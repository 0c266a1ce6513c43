"""Two links hanging in a chain, whose tip is to be swung above a bar by a motor at the elbow.

The task and its equations are from Sutton and Barto, "Reinforcement Learning: An Introduction".
The constants and the attribute names are those of Gymnasium's Acrobot-v1, whose episodes this
reproduces.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.envs.common import paint
from manyenv.sources.compiled.env import CompiledEnv

GRAVITY = 9.8
# The shoulder's angle from straight down, the elbow's from straight, and the speed of each.
State = tuple[float, float, float, float]


class Acrobot(CompiledEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}
    action_space = spaces.Discrete(3)

    dt: float = 0.2
    LINK_LENGTH_1: float = 1.0
    LINK_LENGTH_2: float = 1.0  # Only the picture uses it.
    LINK_MASS_1: float = 1.0
    LINK_MASS_2: float = 1.0
    LINK_COM_POS_1: float = 0.5  # From a link's joint to its centre of mass.
    LINK_COM_POS_2: float = 0.5
    LINK_MOI: float = 1.0  # Each link's moment of inertia.
    MAX_VEL_1: float = 4 * math.pi
    MAX_VEL_2: float = 9 * math.pi
    AVAIL_TORQUE: np.ndarray = np.array([-1.0, 0.0, 1.0])
    torque_noise_max: float = 0.0
    nips: bool = False  # Sutton's NIPS paper (1996) lacks one term of the book's.

    shoulder: float
    elbow: float
    shoulder_speed: float
    elbow_speed: float

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        high = np.array([1, 1, 1, 1, self.MAX_VEL_1, self.MAX_VEL_2], np.float32)
        self.observation_space = spaces.Box(-high, high)

    def start(self, low: float = -0.1, high: float = 0.1) -> None:
        # Gymnasium rounds the first state, and the motion is chaotic.
        self.shoulder = float(np.float32(self.np_random.uniform(low, high)))
        self.elbow = float(np.float32(self.np_random.uniform(low, high)))
        self.shoulder_speed = float(np.float32(self.np_random.uniform(low, high)))
        self.elbow_speed = float(np.float32(self.np_random.uniform(low, high)))

    def advance(self, action: int) -> tuple[float, bool]:
        torque = self.AVAIL_TORQUE[action]
        if self.torque_noise_max > 0:
            torque += self.np_random.uniform(-self.torque_noise_max, self.torque_noise_max)

        # One step of the classical Runge-Kutta method.
        now = (self.shoulder, self.elbow, self.shoulder_speed, self.elbow_speed)
        k1 = self._rates(now, torque)
        k2 = self._rates(plus(now, self.dt / 2, k1), torque)
        k3 = self._rates(plus(now, self.dt / 2, k2), torque)
        k4 = self._rates(plus(now, self.dt, k3), torque)
        then = plus(now, self.dt / 6, plus(plus(plus(k1, 2.0, k2), 2.0, k3), 1.0, k4))

        self.shoulder = then[0] - math.tau * np.rint(then[0] / math.tau)
        self.elbow = then[1] - math.tau * np.rint(then[1] / math.tau)
        self.shoulder_speed = min(max(then[2], -self.MAX_VEL_1), self.MAX_VEL_1)
        self.elbow_speed = min(max(then[3], -self.MAX_VEL_2), self.MAX_VEL_2)
        above = -math.cos(self.shoulder) - math.cos(self.shoulder + self.elbow) > 1
        return (0.0 if above else -1.0), above

    def _rates(self, state: State, torque: float) -> State:
        shoulder, elbow, shoulder_speed, elbow_speed = state
        m1, m2, length = self.LINK_MASS_1, self.LINK_MASS_2, self.LINK_LENGTH_1
        c1, c2 = self.LINK_COM_POS_1, self.LINK_COM_POS_2
        sin, cos, coupling = math.sin(elbow), math.cos(elbow), m2 * length * c2

        # The mass matrix is [[whole, shared], [shared, outer]].
        outer = m2 * c2**2 + self.LINK_MOI
        shared = outer + coupling * cos
        whole = m1 * c1**2 + m2 * length**2 + self.LINK_MOI + outer + 2 * coupling * cos

        # The torques on each joint: of weight, of the links' own motion, and of the motor.
        out, down = math.sin(shoulder), math.cos(shoulder)
        outer_weight = m2 * c2 * GRAVITY * (out * cos + down * sin)
        weight = (m1 * c1 + m2 * length) * GRAVITY * out + outer_weight
        on_shoulder = coupling * sin * elbow_speed * (elbow_speed + 2 * shoulder_speed) - weight
        fling = 0.0 if self.nips else coupling * sin * shoulder_speed**2
        on_elbow = torque - fling - outer_weight

        scale = 1 / (whole * outer - shared**2)
        return (
            shoulder_speed,
            elbow_speed,
            (outer * on_shoulder - shared * on_elbow) * scale,
            (whole * on_elbow - shared * on_shoulder) * scale,
        )

    def observe(self) -> tuple[float, ...]:
        return (
            math.cos(self.shoulder),
            math.sin(self.shoulder),
            math.cos(self.elbow),
            math.sin(self.elbow),
            self.shoulder_speed,
            self.elbow_speed,
        )

    # The rest runs in Python, and lets programs written for Gymnasium's class run on this one.

    @property
    def state(self) -> np.ndarray:
        return np.array([self.shoulder, self.elbow, self.shoulder_speed, self.elbow_speed])

    @state.setter
    def state(self, values: Any) -> None:
        self.shoulder, self.elbow, self.shoulder_speed, self.elbow_speed = values

    @property
    def book_or_nips(self) -> str:
        return "nips" if self.nips else "book"

    @book_or_nips.setter
    def book_or_nips(self, name: str) -> None:
        self.nips = name == "nips"

    def render(self) -> Any:
        from gymnasium.envs.classic_control import AcrobotEnv

        return paint(AcrobotEnv(), self, "state", "LINK_LENGTH_1", "LINK_LENGTH_2")


def plus(a: State, scale: float, b: State) -> State:
    # Tuples stay in registers, where small arrays would be allocated.
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2], a[3] + scale * b[3]
