"""Episode boundaries, spelt out. Observations are (episode, step); rewards 10 * step + action."""

import gymnasium
import numpy as np
import pytest
from support.envs import CompiledCounter, Counter, lengths

T, F = True, False


@pytest.fixture(params=[Counter, CompiledCounter])
def counters(request, make, backend):
    """Two envs, with episodes of 2 and of 3 steps."""
    return lambda **settings: make(
        request.param, 2, backend=backend, env_kwargs=lengths(2, 3), **settings
    )


def step(envs, actions=(1, 1), mask=None):
    *values, info = envs.step(list(actions), mask)
    return [value.tolist() for value in (*values, info["valid"])]


def test_next_step(counters):
    envs = counters()
    assert envs.reset()[0].tolist() == [[1, 0], [1, 0]]
    assert step(envs) == [[[1, 1], [1, 1]], [11, 11], [F, F], [F, F], [T, T]]
    assert step(envs) == [[[1, 2], [1, 2]], [21, 21], [T, F], [F, F], [T, T]]
    assert step(envs) == [[[2, 0], [1, 3]], [0, 31], [F, T], [F, F], [F, T]]
    assert step(envs) == [[[2, 1], [2, 0]], [11, 0], [F, F], [F, F], [T, F]]


def test_same_step_keeps_the_values_from_before_the_reset(counters):
    envs = counters(autoreset_mode="SameStep")
    envs.reset()
    assert "final_obs" not in envs.step([1, 1])[4]
    observations, rewards, terminated, _, info = envs.step([1, 1])
    envs.step([1, 1])
    assert observations.tolist() == [[2, 0], [1, 2]]
    assert (rewards.tolist(), terminated.tolist()) == ([21, 21], [T, F])
    assert (info["final_obs"][0].tolist(), info["final_obs"][1]) == ([1, 2], None)
    assert info["final_info"]["step"].tolist() == [2, 0]
    for mask in info["_final_obs"], info["_final_info"], info["final_info"]["_step"]:
        assert mask.tolist() == [T, F]
    assert (info["step"].tolist(), info["valid"].tolist()) == ([0, 2], [T, T])


def test_every_mode_holds_the_same_transitions_and_statistics(counters, mode):
    envs = counters(autoreset_mode=mode, episode_stats=True)
    observations, _ = envs.reset()
    transitions, episodes = [[], []], [[], []]
    for _ in range(12):
        following, rewards, terminated, _, info = envs.step([1, 1])
        for row in np.flatnonzero(info["valid"]):
            last = info["final_obs"] if mode == "SameStep" and terminated[row] else following
            transitions[row].append((observations[row, 1], rewards[row], last[row][1]))
            if terminated[row]:
                episodes[row].append((info["episode"]["r"][row], info["episode"]["l"][row]))
        assert info.get("_episode", np.zeros(2, bool)).tolist() == terminated.tolist()
        observations = envs.reset(mask=terminated)[0] if mode == "Disabled" else following
    assert transitions[0][:8] == [(0, 11, 1), (1, 21, 2)] * 4
    assert transitions[1][:9] == [(0, 11, 1), (1, 21, 2), (2, 31, 3)] * 3
    assert (episodes[0][:4], episodes[1][:3]) == ([(32, 2)] * 4, [(63, 3)] * 3)


def test_a_reset_by_hand_cancels_the_automatic_one(counters):
    envs = counters()
    envs.reset()
    step(envs), step(envs)
    assert envs.reset(mask=[T, F])[0].tolist() == [[2, 0], [1, 2]]
    assert step(envs)[:2] == [[[2, 1], [1, 3]], [11, 31]]


def test_terminating_at_the_time_limit_sets_both_flags(counters, mode):
    envs = counters(autoreset_mode=mode, max_episode_steps=2)
    envs.reset()
    step(envs)
    assert step(envs)[2:4] == [[T, F], [T, T]]


def test_an_options_dict_with_a_mask_can_be_used_twice(counters):
    envs = counters(episode_stats=True)
    envs.reset()
    step(envs)
    mask = np.array([T, F])
    options = {"reset_mask": mask}
    for episode in 2, 3:
        observations, info = envs.reset(options=options)
        assert observations.tolist() == [[episode, 0], [1, 1]]
        assert info["_step"].tolist() == [T, F]
    assert list(options) == ["reset_mask"]
    assert options["reset_mask"] is mask
    assert mask.tolist() == [T, F]
    step(envs)
    episode = envs.step([1, 1])[4]["episode"]
    assert (episode["r"].tolist(), episode["l"].tolist()) == ([32, 63], [2, 3])


def test_a_resting_row_keeps_its_observation_its_statistics_and_its_pending_reset(counters):
    envs = counters(episode_stats=True)
    envs.reset()
    assert step(envs, (1, 99), [T, F]) == [[[1, 1], [1, 0]], [11, 0], [F, F], [F, F], [T, F]]
    assert step(envs, mask=[T, T])[2] == [T, F]
    assert step(envs, mask=[F, T]) == [[[1, 2], [1, 2]], [0, 21], [F, F], [F, F], [F, T]]
    assert step(envs, mask=[F, F]) == [[[1, 2], [1, 2]], [0, 0], [F, F], [F, F], [F, F]]
    observations, *_, info = envs.step([1, 1])
    assert observations.tolist() == [[2, 0], [1, 3]]
    assert (info["episode"]["r"].tolist(), info["episode"]["l"].tolist()) == ([0, 63], [0, 3])


def test_an_all_false_reset_mask_does_nothing(counters):
    envs = counters()
    envs.reset()
    step(envs), step(envs)
    assert envs.reset(seed=1, mask=[F, F])[0].tolist() == [[1, 2], [1, 2]]
    assert step(envs)[4] == [F, T]


def test_a_row_with_no_episode_cannot_step(counters):
    envs = counters(autoreset_mode="Disabled")
    with pytest.raises(gymnasium.error.ResetNeeded, match="env 0 has not been reset"):
        step(envs)
    envs.reset(mask=[T, F])
    with pytest.raises(RuntimeError, match="env 1 has not been reset"):
        step(envs)
    step(envs, mask=[T, F]), step(envs, mask=[T, F])
    envs.reset(mask=[F, T])
    with pytest.raises(RuntimeError, match=r"env 0 has finished.*Disabled"):
        step(envs)
    assert step(envs, mask=[F, T])[0] == [[1, 2], [1, 1]]


def test_results_belong_to_the_caller(counters, mode):
    envs = counters(autoreset_mode=mode)
    first, first_info = envs.reset()
    observations, rewards, terminated, truncated, info = envs.step([0, 1])
    assert (first.tolist(), first_info["step"].tolist()) == ([[1, 0], [1, 0]], [0, 0])
    for array in observations, rewards, terminated, truncated, info["valid"], info["_valid"]:
        array[...] = 1
    assert step(envs, mask=[F, T]) == [[[1, 1], [1, 2]], [0, 21], [F, F], [F, F], [F, T]]
    assert rewards.tolist() == [1, 1]


def test_without_copies_observations_are_views_that_outlive_the_pool(counters):
    envs = counters(copy=False)
    first, _ = envs.reset()
    assert np.shares_memory(first, envs.step([0, 0])[0])
    envs.close()
    assert first.tolist() == [[1, 1], [1, 1]]
