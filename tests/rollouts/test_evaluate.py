import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support.batches import Lottery

import manyenv


class ShortOrLong(gymnasium.Env):
    """Episodes last 1 or 100 steps at random. The reward is the action plus some noise."""

    observation_space = spaces.Box(0, 1, (1,), np.float64)
    action_space = spaces.Discrete(1000)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice([1, 100])
        return self.np_random.random(1), {}

    def step(self, action):
        self.left -= 1
        noise = self.np_random.random(1)
        return noise, action + noise[0], self.left == 0, False, {}


def policy(observations):
    return (observations[:, 0] > 0.5).astype(int)


def plain_loop(env, act, seeds, cap=None):
    returns, lengths = [], []
    for seed in seeds:
        (observation, _), total, length, over = env.reset(seed=seed), 0.0, 0, False
        while not over and length != cap:
            observation, reward, *flags, _ = env.step(act(observation[None], length)[0])
            total, length, over = total + reward, length + 1, any(flags)
        returns.append(total)
        lengths.append(length)
    return returns, lengths


@given(
    st.integers(1, 9),
    st.integers(1, 9),
    st.sampled_from([0, 17, 2**63 - 3, 2**100]),
    st.sampled_from(["NextStep", "SameStep", "Disabled"]),
    st.sampled_from([None, 1, 30, 100]),
)
def test_the_result_is_a_plain_loops(num_envs, episodes, seed, mode, cap):
    with manyenv.make(ShortOrLong, num_envs, backend="inline", autoreset_mode=mode) as envs:
        result = manyenv.evaluate(envs, policy, episodes, seed, max_episode_steps=cap)
        assert envs.metadata["autoreset_mode"].value == mode
    seeds = range(seed, seed + episodes)
    returns, lengths = plain_loop(ShortOrLong(), lambda obs, _: policy(obs), seeds, cap)
    assert result.seeds.tolist() == list(seeds)
    assert (result.returns.tolist(), result.lengths.tolist()) == (returns, lengths)
    uncapped = plain_loop(ShortOrLong(), lambda obs, _: policy(obs), seeds)[1]
    assert result.capped.tolist() == [a < b for a, b in zip(lengths, uncapped, strict=True)]


def test_long_episodes_finish_on_every_backend(make, backend):
    envs = make(ShortOrLong, 8, backend=backend, batch_size=2)
    envs.async_reset()
    result = manyenv.evaluate(envs, policy, 8)
    assert set(result.lengths) == {1, 100}
    expected, _ = plain_loop(ShortOrLong(), lambda obs, _: policy(obs), range(8))
    assert result.returns.tolist() == expected


def test_a_compiled_env_scores_as_gymnasiums_does(make):
    def lean(observations, _=None):
        return (observations[:, 2] > 0).astype(int)

    result = manyenv.evaluate(make("CartPole-v1", 16), lean, 40, seed=3)
    expected, _ = plain_loop(gymnasium.make("CartPole-v1"), lean, range(3, 43))
    assert result.returns.tolist() == expected


def test_a_recurrent_policy_is_told_where_episodes_start(make):
    def count(observations, state, starts):
        state = np.where(starts, 0, state + 1)
        return state, state

    envs = make(ShortOrLong, 3, backend="inline")
    result = manyenv.evaluate(envs, count, 10, state=np.full(3, 500))
    assert result.returns.tolist() == plain_loop(ShortOrLong(), lambda _, t: [t], range(10))[0]


@pytest.mark.parametrize("num_envs", [1, 3, 9])
def test_rows_that_cannot_rest(make, num_envs):
    result = manyenv.evaluate(make(Lottery, num_envs), lambda _: [0] * num_envs, 7, seed=2)
    assert result.returns.tolist() == [4, 6, 8, 10, 12, 0, 2]


@pytest.mark.parametrize(("episodes", "t"), [(2, 12.7062), (6, 2.5706), (31, 2.0423)])
def test_the_confidence_interval_is_students(make, episodes, t):
    result = manyenv.evaluate(make(Lottery, 4), lambda _: [0] * 4, episodes)
    margin = t * result.returns.std(ddof=1) / episodes**0.5
    assert result.mean == result.returns.mean()
    assert result.confidence_interval == pytest.approx(
        (result.mean - margin, result.mean + margin), abs=1e-3
    )


def test_progress_can_be_hidden(make, capsys):
    envs = make(Lottery)
    manyenv.evaluate(envs, lambda _: [0], 3)
    assert "/3" in capsys.readouterr().err
    result = manyenv.evaluate(envs, lambda _: [0], 1, progress=False)
    assert not capsys.readouterr().err
    assert repr(result) == "Evaluation(1 episodes, mean return 0, 95% interval -inf to inf)"


def test_mistakes_are_named(make):
    envs = make(Lottery)
    with pytest.raises(ValueError, match="episodes must be at least 1"):
        manyenv.evaluate(envs, policy, 0)
    with pytest.raises(ValueError, match="at least 0"):
        manyenv.evaluate(envs, policy, 1, seed=-1)
    with pytest.raises(TypeError, match=r"must return \(actions, state\)"):
        manyenv.evaluate(envs, lambda obs, state, starts: np.zeros(1, int), 1, state=0)
    inner = gymnasium.make_vec("CartPole-v1", 2, vectorization_mode="vector_entry_point")
    with pytest.raises(ValueError, match=r"evaluate\(\) needs the capability 'masked_reset'"):
        manyenv.evaluate(make(inner), policy, 1)


@pytest.mark.parametrize("episodes", [10**13, 2**70])
def test_too_many_episodes_are_named_as_the_cause(make, episodes):
    with pytest.raises(MemoryError, match=r"episodes=[\d,]+ needs"):
        manyenv.evaluate(make("CartPole-v1"), lambda obs: [0], episodes)
