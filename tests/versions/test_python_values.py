"""NumPy 1 prints, converts and pickles some values more loosely than NumPy 2."""

import collections

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import manyenv
from manyenv.state import blobs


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


@pytest.mark.parametrize("other", [np.random.Generator, np.random.RandomState])
def test_saved_generators_go_on_sharing_their_bits(other):
    bits = np.random.PCG64(0)
    live = [np.random.RandomState(bits), other(bits)]
    live[0].standard_normal()  # It keeps the second of a pair.
    saved = blobs.unpack(blobs.pack(live)[0])
    draws = [[each.standard_normal() for each in pair * 3] for pair in (live, saved)]
    assert draws[0] == draws[1]


def test_a_saved_ordered_dict_keeps_its_attributes():
    live = collections.OrderedDict(a=1)
    live.limit = 5
    assert blobs.unpack(blobs.pack(live)[0]).limit == 5
