import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from support.batches import Climb
from support.compare import assert_same, play


class Greeter(Climb):
    def reset(self, **kwargs):
        return super().reset(**kwargs)[0], {"hello": self.episode}


class Forgetful(Greeter):
    """Resets leave no trace, so it does not matter how many there are."""

    def reset(self, **kwargs):
        self.episode = 0
        return super().reset(**kwargs)


@pytest.mark.parametrize("own_mode", AutoresetMode)
@pytest.mark.parametrize("limit", [None, 3])
@pytest.mark.parametrize("copy", [True, False])
def test_every_mode_over_every_mode(make, own_mode, mode, limit, copy):
    # To stand in for a rest, NextStep steps a finished row and resets it once more.
    env = Forgetful if mode == "NextStep" != own_mode.value else Greeter
    inner = SyncVectorEnv([env] * 4, autoreset_mode=own_mode, copy=copy)
    settings = {"autoreset_mode": mode, "max_episode_steps": limit}
    expected = play(make(env, 4, backend="inline", **settings), 40)
    assert_same(play(make(inner, **settings), 40), expected)


def test_an_async_vector_env_and_its_attributes(make):
    inner = AsyncVectorEnv([Climb] * 2, context="spawn")
    envs = make(inner, autoreset_mode="SameStep")
    expected = play(make(Climb, 2, backend="inline", autoreset_mode="SameStep"), 20)
    assert_same(play(envs, 20), expected)
    envs.set_attr("top", [3, 4], env_ids=[1, 0])
    assert envs.get_attr("top") == (4, 3)
    with pytest.raises(ValueError, match="all its envs at once"):
        envs.get_attr("top", env_ids=[0])
    envs.close()
    assert inner.closed


def test_a_vector_env_that_ignores_masks_is_never_given_one(make):
    def numpy_cartpole():
        return gymnasium.make_vec("CartPole-v1", 8, vectorization_mode="vector_entry_point")

    envs = make(numpy_cartpole(), episode_stats=True)
    for ours, theirs in zip(play(envs, 80), play(numpy_cartpole(), 80), strict=True):
        for got, expected in zip(ours[:-1], theirs[:-1], strict=True):
            np.testing.assert_array_equal(got, expected)
    with pytest.raises(ValueError, match="capability 'masked_reset'"):
        envs.reset(mask=np.arange(8) < 2)
    with pytest.raises(ValueError, match="capability 'rest'"):
        envs.step(np.zeros(8, int), mask=np.arange(8) < 2)
    with pytest.raises(ValueError, match="capability 'seed'"):
        envs.reset(seed=[3] * 8)
    for settings in {"autoreset_mode": "SameStep"}, {"max_episode_steps": 5}:
        with pytest.raises(ValueError, match="only with autoreset_mode='NextStep'"):
            make(numpy_cartpole(), **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_envs": 3}, "the vector env has 2"),
        ({"backend": "processes"}, "cannot run on backend 'processes'"),
        ({"env_kwargs": {"top": 1}}, "already built"),
    ],
)
def test_mistakes_are_named(make, settings, message):
    with pytest.raises(ValueError, match=message):
        make(SyncVectorEnv([Climb] * 2), **settings)
