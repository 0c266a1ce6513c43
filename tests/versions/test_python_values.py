"""NumPy 1 prints and converts some numbers more loosely than NumPy 2."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import manyenv


class Shows(gymnasium.Env):
    observation_space = spaces.Box(0, 255, (), np.uint8)
    action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return options.get("observation", 0), {"x": float(options.get("x", 0))}


def test_an_integer_that_the_observation_cannot_hold_is_refused(make):
    with pytest.raises(manyenv.EnvError, match="uint8"):
        make(Shows, backend="inline").reset(options={"observation": 300})


def test_options_that_print_alike_stay_apart(make):
    options = {"x": manyenv.PerEnv([0.1, np.float32(0.1)])}
    info = make(Shows, 2, backend="inline").reset(options=options)[1]
    assert info["x"].tolist() == [0.1, float(np.float32(0.1))]
