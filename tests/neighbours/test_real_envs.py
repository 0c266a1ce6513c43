"""Other people's envs give what they give under `SyncVectorEnv`."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from support.compare import assert_same, play

import manyenv

IDS = [
    "LunarLander-v3",
    "minigrid:BabyAI-GoToLocal-v0",
    "minigrid:MiniGrid-Fetch-5x5-N2-v0",
    "popgym:popgym-AutoencodeEasy-v0",
    "popgym:popgym-BattleshipEasy-v0",
    "popgym:popgym-CountRecallEasy-v0",
]


@pytest.mark.parametrize("env_id", IDS)
def test_results_equal_sync_vector_envs(make, env_id):
    factory = functools.partial(gymnasium.make, env_id, max_episode_steps=25)
    envs = make(env_id, 3, max_episode_steps=25)
    assert envs.backend == "processes"
    assert_same(play(envs, 80), play(SyncVectorEnv([factory] * 3), 80))


@pytest.mark.parametrize("env_id", IDS[2:4])
def test_check_passes(env_id):
    assert manyenv.check(env_id, steps=40) is None


def test_a_factory_sees_ids_that_only_the_trainer_imported(make):
    import minigrid  # noqa: F401

    envs = make(lambda: gymnasium.make("MiniGrid-Empty-5x5-v0"), 2)
    assert envs.reset()[0]["mission"] == ("get to the green goal square",) * 2


@pytest.mark.parametrize("env_id", ["MountainCar-v0", "Blackjack-v1"])
def test_an_env_from_old_gym(make, env_id):
    import gym

    envs = make(lambda: gym.make(env_id), 1, autoreset_mode="Disabled")
    plain = gym.make(env_id)
    assert envs.single_observation_space == gymnasium.make(env_id).observation_space
    np.testing.assert_array_equal(np.ravel(envs.reset(seed=3)[0]), plain.reset(seed=3))
    done = False
    while not done:
        expected, reward, done, info = plain.step(1)
        observations, rewards, terminated, truncated, _ = envs.step([1])
        np.testing.assert_array_equal(np.ravel(observations), expected)
        assert (rewards[0], terminated[0] or truncated[0]) == (reward, done)
    assert truncated[0] == (env_id == "MountainCar-v0") == ("TimeLimit.truncated" in info)
