"""`evaluate`, `collect` and `to_sb3` on a pool under Gymnasium's vector wrappers."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import vector
from support.compare import assert_same
from support.levels import CompiledLevels, draw_of

import manyenv
from manyenv.core.errors import Unsupported


def policy(obs):
    return obs[:, 2] > 0


def doubled(envs):
    envs = vector.TransformReward(vector.RecordEpisodeStatistics(envs), lambda reward: 2 * reward)
    if envs.unwrapped.autoreset_mode.value != "SameStep":  # Gymnasium refuses that.
        envs = vector.TransformObservation(envs, lambda obs: 2 * obs)
    return vector.RecordEpisodeStatistics(envs, stats_key="doubled")


class Counting(gymnasium.vector.VectorWrapper):
    """It takes any reset for one of all its rows."""

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, actions):
        observations, rewards, *others = super().step(actions)
        self.steps += 1
        return observations, rewards * self.steps, *others


def test_evaluate(make, mode):
    expected = manyenv.evaluate(make("CartPole-v1", 3), policy, 8, progress=False)
    envs = doubled(make("CartPole-v1", 3, autoreset_mode=mode))
    result = manyenv.evaluate(vector.DictInfoToList(envs), policy, 8, progress=False)
    assert_same(result.returns, 2 * expected.returns)
    assert set(result.returns) <= set(envs.return_queue)
    assert envs.unwrapped.autoreset_mode.value == mode
    envs.reset()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_evaluate_resets_all_rows_together_for_an_unknown_wrapper(make, mode):
    lengths = manyenv.evaluate(make("CartPole-v1", 3), policy, 8, progress=False).lengths
    envs = Counting(make("CartPole-v1", 3, autoreset_mode=mode))
    result = manyenv.evaluate(envs, policy, 8, progress=False)
    assert result.returns.tolist() == (lengths * (lengths + 1) / 2).tolist()
    with pytest.raises(Unsupported, match="vector wrapper Counting"):
        manyenv.collect(envs, policy, 3)


def test_collect_goes_on_from_where_the_wrappers_are(make, mode):
    plain, envs = (make("CartPole-v1", 3, autoreset_mode=mode, max_episode_steps=5) for _ in "ab")
    envs, scale = doubled(envs), 1 if mode == "SameStep" else 2
    for each in (plain, envs):
        each.reset(seed=0)
        for _ in range(5):
            each.step(np.array([0, 1, 0]))
    for _ in range(2):
        expected, got = (manyenv.collect(each, policy, 12) for each in (plain, envs))
        for name, factor in ("obs", scale), ("next_obs", scale), ("reward", 2):
            assert_same(getattr(got, name), factor * getattr(expected, name))
        assert_same((got.truncated, got.valid), (expected.truncated, expected.valid))
    assert list(envs.return_queue) == [10] * 15


def test_seeds_options_and_infos_pass_through(make):
    def policy(obs, info):
        assert obs[:, 0].tolist() == [2 * draw_of(seed) for seed in info["episode_seed"]]
        assert (2 * info["count"]).tolist() == obs[:, 2].tolist()
        return np.zeros(2, int)

    pool = make(CompiledLevels, 2, episode_seeds=range(99))
    pool.set_reset_options({"level": 3})
    envs = doubled(pool)
    envs.reset()
    rollout = manyenv.collect(envs, policy, 12, with_info=True, info_keys=["episode_seed"])
    seeds = list(dict.fromkeys(rollout.infos["episode_seed"][:, 1].tolist()))
    assert seeds == list(range(1, 99, 2))[: len(seeds)]
    assert rollout.obs[[0, -1], :, 1].tolist() == [[0, 0], [6, 6]]


def test_normalizers_count_each_observation_once_and_learn_nothing_from_an_evaluation(make):
    observed = vector.NormalizeObservation(make("CartPole-v1", 3, max_episode_steps=4))
    envs = vector.NormalizeReward(observed, gamma=1.0)
    envs.reset(seed=0)
    rollout = manyenv.collect(envs, policy, 10)
    assert round(observed.obs_rms.count) == 3 + rollout.valid.sum() + rollout.truncated.sum()
    assert envs.accumulated_reward.tolist() == [2] * 3
    before = observed.obs_rms.count, envs.return_rms.count
    manyenv.evaluate(envs, policy, 5, progress=False)
    assert (observed.obs_rms.count, envs.return_rms.count) == before
    assert observed.update_running_mean


def test_sb3(make, mode):
    pool = make("CartPole-v1", 3, autoreset_mode=mode)
    plain, envs = manyenv.to_sb3(make("CartPole-v1", 3)), manyenv.to_sb3(doubled(pool))
    scale, ends = 1 if mode == "SameStep" else 2, 0
    for each in (plain, envs):
        each.seed(0)
        each.set_options([{"low": 0.0, "high": 0.01 * (1 + row)} for row in range(3)])
    assert_same(envs.reset(), scale * plain.reset())
    for _ in range(30):
        (obs, rewards, dones, infos), got = (each.step(np.ones(3, int)) for each in (plain, envs))
        assert_same(got[:3], (scale * obs, 2 * rewards, dones))
        for row in np.flatnonzero(dones):
            ours, theirs, ends = got[3][row], infos[row], ends + 1
            assert_same(ours["terminal_observation"], scale * theirs["terminal_observation"])
            assert ours["episode"]["l"] == theirs["episode"]["l"] == ours["doubled"]["r"] / 2
    assert ends > 5
    envs.set_attr("gravity", 1.0, indices=[1])
    assert envs.get_attr("gravity") == [9.8, 1.0, 9.8]
    envs.close()
    assert pool.closed


def test_refusals(make):
    with pytest.raises(Unsupported, match="vector wrapper Counting"):
        manyenv.to_sb3(Counting(make("CartPole-v1", 2)))
    with pytest.raises(Unsupported, match="on_error='restart' under vector wrappers"):
        manyenv.evaluate(doubled(make("CartPole-v1", 2, on_error="restart")), policy, 1)
