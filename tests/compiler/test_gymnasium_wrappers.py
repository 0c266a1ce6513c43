"""Every stock wrapper that does not render gives the same episodes compiled as in Python."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from support.episodes import assert_same_episodes, compiled_pool


class Drift(gym.Env):
    observation_space = spaces.Box(-5, 5, (4,), np.float32)
    action_space = spaces.Box(-2, 2, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 4)
        return self.observe(), {}

    def step(self, action):
        self.position[:2] += action
        self.position = np.clip(self.position + self.np_random.normal(size=4), -5, 5)
        return self.observe(), float(self.position[0]), bool(self.position[1] > 3), False, {}

    def observe(self):
        return self.position.astype(np.float32)


class Parts(Drift):
    observation_space = spaces.Dict(
        position=Drift.observation_space,
        side=spaces.Discrete(2),
        cell=spaces.Tuple([spaces.MultiDiscrete([6, 6]), spaces.MultiBinary(4)]),
    )

    def observe(self):
        cell = np.abs(self.position[:2]).astype(np.int64), (self.position > 0).astype(np.int8)
        return {"position": super().observe(), "side": int(self.position[0] > 0), "cell": cell}


class Picture(Drift):
    observation_space = spaces.Box(0, 255, (6, 8, 3), np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=(6, 8, 3), dtype=np.uint8)


def wrap(cls, *args, **kwargs):
    return cls, args, kwargs


# Innermost first. One compile checks several wrappers.
STACKS = {
    "bookkeeping": (
        Drift,
        wrap("PassiveEnvChecker"),
        wrap("OrderEnforcing"),
        wrap("TimeLimit", 15),
        wrap("RecordEpisodeStatistics"),
        wrap("Autoreset"),
        wrap("TimeAwareObservation"),
    ),
    "normalizing": (
        Drift,
        wrap("ClipAction"),
        wrap("NormalizeObservation"),
        wrap("TransformObservation", lambda observation: np.clip(observation, -2, 2), None),
        wrap("NormalizeReward"),
        wrap("TransformReward", lambda reward: 0.5 * reward),
        wrap("ClipReward", -0.4, 0.4),
    ),
    "rescaling": (
        Drift,
        wrap("RescaleAction", np.float32(0), np.float32(1)),
        wrap("TransformAction", lambda action: 1 - action, None),
        wrap("StickyAction", 0.3),
        wrap("RescaleObservation", np.float32(0), np.float32(1)),
        wrap("ReshapeObservation", (2, 2)),
        wrap("DtypeObservation", np.float64),
    ),
    "history": (
        Drift,
        wrap("MaxAndSkipObservation", 3),
        wrap("DelayObservation", 2),
        wrap("FrameStackObservation", 3),
        wrap("FrameStackObservation", 2, padding_type="zero"),
    ),
    "nested history": (Parts, wrap("DelayObservation", 1), wrap("FrameStackObservation", 3)),
    "flattening": (
        Parts,
        wrap("TimeLimit", 9),
        wrap("TimeAwareObservation", flatten=False, normalize_time=True),
        wrap("FilterObservation", ["cell", "side", "time"]),
        wrap("FlattenObservation"),
    ),
    "discrete": (Drift, wrap("DiscretizeAction", 3), wrap("DiscretizeObservation", 4)),
    "multi-discrete": (
        Drift,
        wrap("DiscretizeAction", (2, 5), multidiscrete=True),
        wrap("DiscretizeObservation", 4, multidiscrete=True),
    ),
    "repeating": (Drift, wrap("RepeatAction", 3)),
    "gray": (Picture, wrap("GrayscaleObservation", keep_dim=True)),
    "resized": (Picture, wrap("ResizeObservation", (3, 4))),
}
# These render, drive an emulator, or convert the arrays of another framework.
OUT_OF_SCOPE = {
    *("AddRenderObservation", "AddWhiteNoise", "HumanRendering", "ObstructView", "RecordVideo"),
    *("RenderCollection", "AtariPreprocessing", "vector"),
    *("ArrayConversion", "JaxToNumpy", "JaxToTorch", "NumpyToTorch"),
}


def test_no_wrapper_is_left_out():
    tested = {name for _, *layers in STACKS.values() for name, _, _ in layers}
    assert set(wrappers.__all__) - OUT_OF_SCOPE <= tested


@pytest.mark.parametrize("name", STACKS)
def test_wrappers(name):
    base, *layers = STACKS[name]
    if not all(hasattr(wrappers, layer) for layer, _, _ in layers):
        assert gym.__version__ < "1.4"
        pytest.skip("this version of Gymnasium lacks the wrapper")

    def factory():
        env = base()
        for layer, args, kwargs in layers:
            env = getattr(wrappers, layer)(env, *args, **kwargs)
        return env

    with compiled_pool(factory) as envs:
        assert_same_episodes(envs, factory, steps=80)
