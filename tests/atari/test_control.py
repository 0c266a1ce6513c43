"""Resting rows, first-ready batches, interrupts, and what only the Python path has."""

import signal

import gymnasium
import numpy as np
import pytest
from support.compare import assert_same

import manyenv

BREAKOUT = "ALE/Breakout-v5"
SHORT = {"max_num_frames_per_episode": 40}


def solo(make, seed, steps):
    envs = make(BREAKOUT, env_kwargs=SHORT)
    return [envs.reset(seed=seed)[0][0]] + [envs.step([t % 4])[0][0] for t in range(steps)]


def test_a_resting_row_loses_nothing(make):
    envs = make(BREAKOUT, 2, require=["rest"], env_kwargs=SHORT)
    seen = [envs.reset(seed=0)[0][1]]
    for t in range(24):
        obs, reward, terminated, truncated, info = envs.step([1, 3], mask=[True, False])
        assert np.array_equal(obs[1], seen[-1])
        assert not any([reward[1], terminated[1], truncated[1], info["_lives"][1]])
        seen.append(envs.step([0, t % 4], mask=[False, True])[0][1])
    assert_same(seen, solo(make, 1, 24))


def test_first_ready_rows_play_their_own_episodes(make):
    envs = make(BREAKOUT, 3, batch_size=2, env_kwargs=SHORT)
    assert "native," in repr(envs)
    seen = [[], [], []]
    envs.async_reset(seed=0)
    while len(seen[2]) < 25:
        obs, *_, info = envs.recv()
        for row, frames in zip(info["env_id"], obs, strict=True):
            seen[row].append(frames)
        envs.send([(len(seen[row]) - 1) % 4 for row in info["env_id"]], info["env_id"])
    assert_same(seen[2], solo(make, 2, 24))


def test_lockstep_sends_to_all_rows_and_refuses_the_rest_by_name(make):
    envs = make(BREAKOUT, 2, env_kwargs=SHORT)
    assert envs.capabilities == {"seed", "masked_reset"}
    envs.async_reset(seed=0)
    envs.recv()
    with pytest.raises(ValueError, match=r"require=\['rest'\]"):
        envs.step([0, 0], mask=[True, False])
    with pytest.raises(ValueError, match=r"require=\['call'\]"):
        envs.get_attr("ale")
    with pytest.raises(ValueError, match="render_mode"):
        envs.render()
    envs.send([0, 0])
    assert np.array_equal(envs.recv()[0][1], solo(make, 1, 1)[1])


@pytest.mark.parametrize("require", [(), ["rest"]])
def test_a_reset_after_ctrl_c_is_clean(make, require):
    envs = make(BREAKOUT, 2, require=require, env_kwargs={"frameskip": 200})
    expected = envs.reset(seed=0), envs.step([0, 0])
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        with pytest.raises(KeyboardInterrupt):
            envs.step([0, 0])
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert_same((envs.reset(seed=0), envs.step([0, 0])), expected)


def test_each_row_may_play_its_own_game(make):
    games = manyenv.PerEnv(["pong", "breakout"])
    envs = make(BREAKOUT, 2, env_kwargs={"game": games, "full_action_space": True})
    assert "native," in repr(envs)
    assert envs.reset(seed=0)[1]["lives"].tolist() == [0, 5]
    with pytest.raises(ValueError, match="action"):
        make(BREAKOUT, 2, env_kwargs={"game": games})


def test_continuous_actions_in_a_game_that_forbids_some(make):
    """ale-py's own vector env looks these up in the wrong table."""
    runs = []
    for require in (), ["call"]:
        kwargs = {"continuous": True}
        envs = make("ALE/Skiing-v5", env_kwargs=kwargs, require=require, backend="inline")
        envs.reset(seed=0)
        runs.append([envs.step([[1, 0.3 * t - 3, t % 2]]) for t in range(20)])
    assert_same(*runs)


def test_wrappers_and_rendering_see_the_preprocessed_env(make):
    wrappers = [gymnasium.wrappers.FlattenObservation]
    envs = make(BREAKOUT, backend="inline", render_mode="rgb_array", wrappers=wrappers)
    assert np.array_equal(envs.reset(seed=4)[0][0], solo(make, 4, 0)[0].ravel())
    (frame,) = envs.render()
    assert frame.shape == (210, 160, 3)
    assert frame.any()
    assert envs.call("get_action_meanings") == (["NOOP", "FIRE", "RIGHT", "LEFT"],)


def test_mode_and_difficulty(make):
    envs = make(BREAKOUT, backend="inline", env_kwargs={"mode": 4, "difficulty": 1})
    assert not np.array_equal(envs.reset(seed=0)[0][0], solo(make, 0, 0)[0])
    with pytest.raises(manyenv.EnvError, match=r"no mode 3: choose from \[0, 4"):
        make(BREAKOUT, backend="inline", env_kwargs={"mode": 3})
