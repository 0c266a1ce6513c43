import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics, TransformReward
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


@pytest.mark.parametrize("own_mode", AutoresetMode)
def test_a_wrapper_with_state_is_never_given_a_mask(make, own_mode):
    def counted():
        return RecordEpisodeStatistics(SyncVectorEnv([Climb] * 2, autoreset_mode=own_mode))

    with pytest.raises(ValueError, match="wrapper RecordEpisodeStatistics"):
        make(counted(), autoreset_mode=own_mode, max_episode_steps=3)
    with pytest.raises(ValueError, match="capability 'masked_reset'"):
        make(counted(), autoreset_mode=own_mode).reset(mask=[True, False])


def test_a_wrapper_that_only_maps_keeps_every_mode(make, mode):
    inner = TransformReward(SyncVectorEnv([Climb] * 2), lambda rewards: rewards)
    expected = play(make(Climb, 2, backend="inline", autoreset_mode=mode), 20)
    assert_same(play(make(inner, autoreset_mode=mode), 20), expected)


@pytest.mark.parametrize("by_call", [False, True])
def test_a_change_reaches_the_next_episode(make, by_call):
    class Announcer(Climb):
        def reset(self, **kwargs):
            return super().reset(**kwargs)[0], {"top": self.top}

        def set_top(self, top):
            self.top = top

    inner = SyncVectorEnv([lambda: Announcer(1)], autoreset_mode="SameStep")
    envs = make(inner, autoreset_mode="Disabled")
    envs.reset()
    ended = envs.step([0])[2]
    envs.call("set_top", 9) if by_call else envs.set_attr("top", 9)
    assert envs.reset(mask=ended)[1]["top"] == [9]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"life_loss_info": True}, "no reset step"), ({"batch_size": 1}, "1 of its 2 envs")],
)
def test_irregular_atari_vector_envs_are_refused(make, settings, message):
    with pytest.raises(ValueError, match=message):
        make(gymnasium.make_vec("ale_py:ALE/Breakout-v5", 2, **settings))


def test_a_vector_env_resets_itself_even_when_every_row_has_ended(make):
    # Its autoreset keeps the last options, and its `reset()` would drop them.
    envs = make(gymnasium.make_vec("CartPole-v1", 2, "vector_entry_point", max_episode_steps=1))
    first, _ = envs.reset(options={"low": 0.1, "high": 0.1})
    assert envs.step([0, 0])[3].all()
    again, rewards, _, truncated, info = envs.step([0, 0])
    np.testing.assert_array_equal(again, first)
    assert not np.any([rewards, truncated, info["valid"]])
