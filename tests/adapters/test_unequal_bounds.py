"""Trainers get spaces that hold every row's, and each row's actions are still checked."""

import jax
import numpy as np
import pytest
from gymnasium import spaces
from support.shelves import UNEQUAL, CompiledShelf, Shelf

import manyenv


@pytest.mark.parametrize("env", [Shelf, CompiledShelf])
def test_jax(make, env):
    sim = manyenv.to_jax(make(env, 4, **UNEQUAL, backend="inline"))
    assert sim.single_action_space == sim.single_observation_space["slot"] == spaces.Discrete(5)
    state, result = sim.step(sim.init(0)[0], np.array([2, 4, 1, 3]))
    assert result.obs["slot"].tolist() == [2, 4, 1, 3]
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=r"env 2: action"):
        jax.block_until_ready(sim.step(state, np.array([0, 0, 2, 0])))


def test_sb3_and_torchrl(make):
    sb3 = manyenv.to_sb3(make(Shelf, 4, **UNEQUAL, backend="inline"))
    assert sb3.action_space == sb3.observation_space["slot"] == spaces.Discrete(5)
    assert manyenv.to_torchrl(make(Shelf, 4, **UNEQUAL, backend="inline")).action_spec.n == 5
