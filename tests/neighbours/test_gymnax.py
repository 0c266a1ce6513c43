"""gymnax's vector env resets within a step, and calls the last observation `final_observation`."""

import gymnax
import numpy as np
from gymnax.wrappers.gym import GymnaxToVectorGymWrapper


def test_its_last_observations_come_through(make):
    ours, theirs = (GymnaxToVectorGymWrapper(gymnax.make("CartPole-v1")[0], 3) for _ in "12")
    ours.metadata = {"autoreset_mode": "SameStep"}
    envs, endings = make(ours, autoreset_mode="SameStep"), 0
    np.testing.assert_array_equal(envs.reset(seed=1)[0], theirs.reset(seed=1)[0])
    for _ in range(15):
        got, expected = (each.step(np.ones(3, int)) for each in (envs, theirs))
        np.testing.assert_array_equal(got[0], expected[0])
        for row in np.flatnonzero(got[2]):
            endings += 1
            np.testing.assert_array_equal(
                got[4]["final_obs"][row], expected[4]["final_observation"][row]
            )
    assert endings >= 3
