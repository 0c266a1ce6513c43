"""Rows in vector loops, whose stages draw and look up, against the env's Python form."""

import math

import numpy as np
from gymnasium import spaces

import manyenv

DIGITS = np.arange(40).reshape(4, 10) ** 2 % 7


class Wheel(manyenv.CompiledEnv):
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(4, start=-2)

    doubles: bool = False
    drift: float = 0.0
    prizes: np.ndarray = np.arange(9.0) / 4

    place: int
    total: float

    def start(self):
        self.place, self.total = 0, 0.0

    def advance(self, action):
        # Nearly half of these draws are rejected, and such a row leaves the vectors.
        draw = int(self.np_random.integers(2**31 + 1))
        self.place = (self.place + draw) % 10 - 5
        if self.doubles:
            self.place = self.place // 2 + int(self.np_random.integers(2))
        if self.drift > 0:
            self.total += math.exp(self.drift * self.np_random.random())
        digit = DIGITS[action, self.place]
        return float(self.prizes[digit - 3]), bool(digit == 0)

    def observe(self):
        return self.place, self.total


def test_switches_and_tables_may_change_between_steps():
    rows, rng = 19, np.random.default_rng(0)
    with (
        manyenv.make(Wheel, rows) as ours,
        manyenv.make(lambda: Wheel(), rows, backend="inline") as theirs,
    ):
        np.testing.assert_array_equal(ours.reset(seed=1)[0], theirs.reset(seed=1)[0])
        own_prizes = list(rng.random((rows, 9)))
        for name, value in (
            ("drift", 0.0),
            ("doubles", True),
            ("drift", 0.5),
            ("prizes", own_prizes),
        ):
            ours.set_attr(name, value)
            theirs.set_attr(name, value)
            for actions in rng.integers(-2, 2, (15, rows)):
                for got, expected in zip(
                    ours.step(actions)[:4], theirs.step(actions), strict=False
                ):
                    np.testing.assert_array_equal(got, expected)
