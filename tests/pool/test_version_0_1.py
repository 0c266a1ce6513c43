"""What users stored with version 0.1, other than snapshots, still opens."""

import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import manyenv

FOLDER = Path(__file__).parent / "version_0_1"


def test_a_pickled_normalizer(make):
    normalizer = pickle.loads((FOLDER / "normalizer.pickle").read_bytes())
    expected = [4.2593689, 0.0097954692, 0.12502055, -0.21699123]
    assert normalizer.apply(np.float32([0.1, 0, 0, -0.2])) == pytest.approx(expected)
    assert normalizer.state_dict()["return/count"].tolist() == [20.0001]
    envs = make("CartPole-v1", 2)
    manyenv.normalize(envs, like=normalizer)
    assert envs.single_observation_space.high.tolist() == [5] * 4


def test_the_json_of_a_spec():
    spec = EnvSpec.from_json((FOLDER / "spec.json").read_text())
    with gymnasium.make_vec(spec, 3) as envs:
        assert isinstance(envs, manyenv.Pool)
        assert envs.reset()[0].shape == (3, 4)
