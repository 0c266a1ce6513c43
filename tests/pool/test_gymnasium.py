"""A pool stands in for `SyncVectorEnv`."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import vector
from support.compare import assert_same, play

PLACES = [("inline", 1), ("threads", 2), ("processes", 1), ("processes", 3)]


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_results_equal_sync_vector_envs(make, env_id, mode):
    factory = functools.partial(gymnasium.make, env_id, max_episode_steps=15)
    theirs = SyncVectorEnv([factory] * 5, autoreset_mode=mode)
    expected = play(theirs, 60)
    for backend, workers in PLACES:
        envs = make(factory, 5, backend=backend, num_workers=workers, autoreset_mode=mode)
        got = play(envs, 60)
        if env_id == "FrozenLake-v1":
            # Gymnasium cuts a probability of 1/3 to 0 when an earlier row has just reported 1.
            for *_, info in (*got, *expected):
                info.clear()
        assert_same(got, expected)


def test_it_has_a_vector_envs_attributes(make, backend):
    envs = make("Pendulum-v1", 3, backend=backend, env_kwargs={"g": 3.0}, autoreset_mode="SameStep")
    theirs = gymnasium.make_vec("Pendulum-v1", 3, "sync")
    assert isinstance(envs, VectorEnv)
    for name in ("observation_space", "action_space", "single_observation_space", "num_envs"):
        assert getattr(envs, name) == getattr(theirs, name)
    assert envs.metadata["autoreset_mode"] is envs.autoreset_mode is AutoresetMode.SAME_STEP
    assert envs.metadata["render_fps"] == theirs.metadata["render_fps"]
    assert (envs.spec.id, envs.spec.kwargs) == ("Pendulum-v1", {"g": 3.0})
    assert envs.unwrapped is envs
    envs.reset(seed=4)
    assert envs.np_random_seed == (4, 5, 6)


def test_pools_do_not_share_metadata(make):
    first, second = (make("CartPole-v1", autoreset_mode=m) for m in ("Disabled", "SameStep"))
    assert first.metadata["autoreset_mode"] is not second.metadata["autoreset_mode"]
    assert "autoreset_mode" not in VectorEnv.metadata


@pytest.mark.parametrize(
    "wrap",
    [
        vector.NormalizeObservation,
        vector.NormalizeReward,
        vector.FlattenObservation,
        vector.ClipAction,
        lambda envs: vector.RescaleAction(envs, -1.0, 1.0),
        lambda envs: vector.ClipReward(envs, -1.0, 0.0),
        lambda envs: vector.DtypeObservation(envs, np.float64),
    ],
)
def test_vector_wrappers_work_on_top(make, wrap):
    ours = make(lambda: gymnasium.make("Pendulum-v1"), 3, max_episode_steps=9, backend="inline")
    theirs = gymnasium.make_vec("Pendulum-v1", 3, "sync", max_episode_steps=9)
    assert_same(play(wrap(ours), 30), play(wrap(theirs), 30))


def test_dict_info_to_list(make):
    envs = vector.DictInfoToList(make("CartPole-v1", 2, max_episode_steps=1, episode_stats=True))
    envs.reset(seed=0)
    first, _ = envs.step([0, 1])[4]
    assert (first["valid"], first["episode"]["r"], first["episode"]["l"]) == (True, 1.0, 1)


def test_episode_statistics_equal_the_wrappers(make):
    ours = play(make("CartPole-v1", 4, episode_stats=True), 100)
    theirs = play(vector.RecordEpisodeStatistics(make("CartPole-v1", 4)), 100)
    for run in ours, theirs:
        for *_, info in run:
            if "episode" in info:
                assert ((info["episode"].pop("t") > 0) == info["_episode"]).all()
    assert sum("episode" in info for *_, info in ours) > 5
    assert_same(ours, theirs)


def test_wrappers_go_around_each_env_in_order(make, backend):
    wrappers = [
        lambda env: gymnasium.wrappers.TransformReward(env, lambda reward: reward + 1),
        lambda env: gymnasium.wrappers.TransformReward(env, lambda reward: reward * 10),
        gymnasium.wrappers.TimeAwareObservation,
    ]
    envs = make("CartPole-v1", 2, backend=backend, wrappers=wrappers)
    envs.reset(seed=0)
    observations, rewards, *_ = envs.step([0, 1])
    assert (observations[:, 4].tolist(), rewards.tolist()) == ([1, 1], [20, 20])
