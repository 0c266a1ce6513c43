"""Snapshots of envs over a real physics server, and over a real table."""

import gymnasium
import numpy as np
import pandas as pd
import pybullet
import pytest
from pybullet_utils.bullet_client import BulletClient
from support.compare import assert_same
from support.snapshots import Drift, assert_resumes, future, under_way

from manyenv.state import code


class Ball(gymnasium.Env):
    """Its only attributes are two ints, which name a server and a body in it."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.server = pybullet.connect(pybullet.DIRECT)
        self.body = self.ask("createMultiBody", 1.0)

    def ask(self, name, *arguments):
        return getattr(pybullet, name)(*arguments, physicsClientId=self.server)

    def position(self):
        return self.ask("getBasePositionAndOrientation", self.body)[0]

    def put(self, position, velocity):
        self.ask("resetBasePositionAndOrientation", self.body, position, (0, 0, 0, 1))
        self.ask("resetBaseVelocity", self.body, velocity, (0, 0, 0))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.put(self.np_random.random(3), (0, 0, 0))
        return np.array(self.position()), {}

    def step(self, action):
        self.ask(
            "applyExternalForce", self.body, -1, (action, 0, 0), (0, 0, 0), pybullet.LINK_FRAME
        )
        self.ask("stepSimulation")
        return np.array(self.position()), 0.0, False, False, {}

    def close(self):
        self.ask("disconnect")


class ClientBall(Ball):
    """A copy of its client would disconnect the server as it is collected."""

    def __init__(self):
        self.client = BulletClient(pybullet.DIRECT)
        self.body = self.ask("createMultiBody", 1.0)

    def ask(self, name, *arguments):
        return getattr(self.client, name)(*arguments)


class SavedById(Ball):
    """The number means nothing to another server."""

    def get_state(self):
        return self.ask("saveState")

    def set_state(self, state):
        self.ask("restoreState", state)


class SavedByValue(Ball):
    def get_state(self):
        return self.position(), self.ask("getBaseVelocity", self.body)[0]

    def set_state(self, state):
        self.put(*state)


@pytest.mark.parametrize(
    ("env", "backend"),
    [(Ball, "inline"), (Ball, "processes"), (ClientBall, "inline"), (SavedById, "inline")],
)
def test_a_pybullet_env_is_refused_by_name_and_goes_on(make, env, backend):
    envs, twin = (under_way(make(env, 2, backend=backend, num_workers=1)) for _ in "12")
    with pytest.raises(ValueError, match=f"{env.__name__} cannot be saved exactly.*pybullet"):
        envs.snapshot()
    assert_same(future(envs), future(twin))


def test_a_pybullet_env_that_gives_its_state_is_exact(make):
    envs, other = (make(SavedByValue, 2, backend="inline", require=["snapshot"]) for _ in "12")
    assert_resumes(under_way(envs), other)


class Market(Drift):
    def __init__(self):
        super().__init__()
        self.prices, self.day = pd.DataFrame({"price": np.arange(50.0)}), 0

    def step(self, action):
        self.day = (self.day + 1) % 50
        return super().step(action * self.prices["price"].iloc[self.day])


def test_an_env_that_holds_a_data_frame_is_saved_without_reading_pandas(make):
    assert_resumes(under_way(make(Market, 2, backend="inline")))
    read = code.functions_behind(code.classes_around([Market()]))
    assert {function.__qualname__ for function in read} == {
        "Drift.reset",
        "Drift.step",
        "Market.step",
    }
