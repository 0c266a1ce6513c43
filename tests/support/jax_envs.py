import numpy as np
from gymnasium import spaces

import manyenv


class Depot(manyenv.CompiledEnv):
    """Has some of everything: nested spaces, tables, infos, draws, and ways to go wrong."""

    observation_space = spaces.Dict(
        stock=spaces.Box(-np.inf, np.inf, (2,), np.float64),
        clock=spaces.Tuple((spaces.Discrete(2**62), spaces.Discrete(2))),
    )
    action_space = spaces.Dict(
        order=spaces.MultiDiscrete([3, 5], start=[-1, 0]), price=spaces.Box(0, 1, ())
    )
    max_episode_steps = 6

    risk: float = 0.2
    tick: int = 1
    trace: float = 1.0
    rates: np.ndarray = np.array([0.5, 2.0])
    day: int
    stock: np.ndarray = manyenv.array(2)

    def start(self):
        self.day = 0
        self.stock[0] = self.np_random.random()
        self.stock[1] = self.np_random.integers(10)

    def advance(self, action):
        if action["price"] > 100:
            raise ValueError("too dear")
        self.day += self.tick
        self.trace *= 0.5
        self.stock += self.rates * action["order"]
        return self.stock[0] * action["price"], self.np_random.random() < self.risk

    def observe(self):
        return {"stock": self.stock, "clock": (self.day, int(self.trace > 0))}

    def info(self):
        return {"day": self.day, "books": {"worth": self.stock[0] + self.trace}}


def python_depot(**parameters):
    return Depot(**parameters)


DEPOT_INFO = {"day": np.int64, "books": {"worth": float}}


def depot_actions(*shape):
    random = np.random.default_rng(0)
    return {
        "order": random.integers([-1, 0], [2, 5], (*shape, 2)),
        "price": random.random(shape, np.float32),
    }
