"""`make(external, n)`."""

import gc

import numpy as np
import pytest
from gymnasium import spaces
from support.simulators import COUNTS, NUMBER, WAIT, background, count, same

import manyenv
from manyenv import External

LENGTHS = (2, 3, 5)


def counting(make, num_envs=3, **settings):
    external = External(COUNTS, NUMBER)
    for name, length in enumerate(LENGTHS):
        background(count, external, name, length)
    return make(external, num_envs, timeout=WAIT, **settings)


def check(before, action, reward, after, terminated, truncated):
    name, number, t, _ = before
    over = t + 1 == LENGTHS[name]
    assert after.tolist() == [name, number, t + 1, action]
    assert reward == action + 0.5
    assert (terminated, truncated) == (over and name % 2 == 0, over and name % 2 == 1)


@pytest.mark.parametrize("rows", [2, 3])
def test_each_mode_gives_the_real_transitions(make, mode, rows):
    envs = counting(make, rows, autoreset_mode=mode, episode_stats=True)
    obs, _ = envs.reset()
    ended, returns, names = np.zeros(rows, bool), np.zeros(rows), set()
    for step in range(30):
        actions = np.arange(rows) + 10 * step
        after, rewards, terminated, truncated, info = envs.step(actions)
        assert info["valid"].tolist() == (~ended | (mode != "NextStep")).tolist()
        ended, returns = terminated | truncated, returns + rewards
        for i in np.flatnonzero(info["valid"]):
            moved = mode == "SameStep" and ended[i]
            last = info["final_obs"][i] if moved else after[i]
            check(obs[i], actions[i], rewards[i], last, terminated[i], truncated[i])
            assert (info["final_info"] if moved else info)["t"][i] == last[2]
            if ended[i]:
                assert (info["episode"]["r"][i], info["episode"]["l"][i]) == (returns[i], last[2])
                returns[i] = 0
                names.add(last[0])
        obs = envs.reset(mask=ended)[0] if mode == "Disabled" else after
    assert names == {0, 1, 2}, "a simulator beyond the rows gets its turn"


def test_collect(make, mode):
    envs, random = counting(make, autoreset_mode=mode), np.random.default_rng(0)
    for _ in range(2):
        r = manyenv.collect(envs, lambda obs: random.integers(100, size=3), 11)
        assert r.valid.all()
        for at in np.ndindex(11, 3):
            check(
                *(x[at] for x in (r.obs, r.action, r.reward, r.next_obs, r.terminated, r.truncated))
            )


def test_first_ready_rows_do_not_wait_for_a_silent_simulator(make):
    external = External(COUNTS, NUMBER)
    envs = make(external, 3, batch_size=1, timeout=WAIT)
    silent = background(lambda: external.get_action(external.start_episode(), [0, 0, 0, 0]))
    envs.async_reset()
    row = envs.recv()[4]["env_id"]
    envs.send([1], row)
    assert silent.result(WAIT) == 1
    for name in (1, 2):
        background(count, external, name, LENGTHS[name])
    sent, real = {}, 0
    for step in range(40):
        (obs,), (reward,), (terminated,), (truncated,), info = envs.recv()
        (i,) = info["env_id"]
        assert i != row
        if info["valid"][0]:
            check(*sent[i], reward, obs, terminated, truncated)
            real += 1
        sent[i] = obs, step
        envs.send([step], [i])
    assert real >= 25


def test_rows_rest_and_a_reset_joins_an_episode_under_way(make):
    envs = counting(make)
    first, info = envs.reset()
    assert "resumed" not in info
    obs, rewards, *_ = envs.step([7, 7, 7], mask=[True, False, True])
    assert (obs[:, 2].tolist(), rewards.tolist()) == ([1, 0, 1], [7.5, 0, 7.5])
    with pytest.warns(UserWarning, match="seed may not reach"):
        again, info = envs.reset(seed=0)
    assert np.array_equal(again, obs)
    assert info["_resumed"].tolist() == [True, False, True]
    assert (
        envs.step([1, 1, 1])[0][:, :3].tolist()
        == (first[:, :3] + [[0, 0, 2], [0, 0, 1], [0, 0, 2]]).tolist()
    )


def quit_after_two_actions(external):
    episode = external.start_episode()
    for observation in (1, 2):
        external.get_action(episode, observation)
        external.log_returns(episode, 3)
    return episode


def test_an_expired_episode_is_truncated_and_not_valid(make, mode):
    external = External(NUMBER, NUMBER, idle_timeout=1)
    envs = make(external, 1, timeout=WAIT, autoreset_mode=mode, episode_stats=True)
    background(quit_after_two_actions, external)
    envs.reset()
    assert envs.step([0])[1] == 3
    background(lambda: external.get_action(external.start_episode(), 9))
    obs, reward, terminated, truncated, info = envs.step([0])
    assert (reward, terminated, truncated, info["valid"]) == (0, False, True, False)
    assert "episode" not in info
    if mode == "SameStep":
        assert obs == 9
        obs, info = info["final_obs"], info["final_info"]
    assert (obs[0], info["expired"], info["expired_reward"]) == (2, True, 3)


def test_an_action_that_came_too_late_is_no_transition(make):
    external = External(NUMBER, NUMBER, timeout=1)
    envs = make(external, 1, timeout=WAIT)
    playing = background(quit_after_two_actions, external)
    envs.reset()
    assert isinstance(playing.exception(WAIT), TimeoutError)
    obs, _, _, truncated, info = envs.step([0])
    assert (obs, truncated, info["valid"]) == (1, True, False)


def test_the_timeout_says_how_many_are_missing_and_the_pool_recovers(make):
    external = External(NUMBER, NUMBER)
    envs = make(external, 2, timeout=1)
    players = [background(quit_after_two_actions, external)]
    with pytest.raises(manyenv.EnvError, match="1 of 2 simulators are missing after timeout=1 s"):
        envs.reset()
    players.append(background(quit_after_two_actions, external))
    assert envs.reset()[0].tolist() == [1, 1]
    envs.step([0, 0])
    with pytest.raises(TimeoutError, match="2 fell silent"):
        envs.step([0, 0])
    with pytest.raises(External.Expired, match="held up the pool"):
        external.get_action(players[0].result(WAIT), 3)
    for _ in range(2):
        background(quit_after_two_actions, external)
    assert envs.reset()[0].tolist() == [1, 1]


def test_nested_spaces_and_episodes_without_a_step(make):
    space = spaces.Tuple([spaces.Dict(a=spaces.Box(0, 1, (2,))), spaces.Text(3)])
    external = External(space, space)
    external.end_episode(external.start_episode(), space.sample())
    envs = make(external, 1, timeout=WAIT)

    def echo():
        episode = external.start_episode()
        external.end_episode(episode, external.get_action(episode, ({"a": [0, 1]}, "x")))

    external.end_episode(external.start_episode(), space.sample())
    background(echo)
    assert same(envs.reset()[0], ({"a": np.float32([[0, 1]])}, ("x",)))
    action = ({"a": np.float32([[1, 0.5]])}, ("yz",))
    assert same(envs.step(action)[0], action)


def test_what_cannot_be_done_is_refused(make):
    external = External(NUMBER, NUMBER, max_episodes=4)
    for settings, message in [
        ({"timeout": None}, "waits for 2 simulators, so it needs timeout="),
        ({"num_envs": 5}, "max_episodes=4"),
        ({"backend": "processes"}, "cannot run on backend"),
        ({"on_error": "restart"}, "cannot rebuild a simulator"),
        ({"max_episode_steps": 3}, "max_episode_steps"),
        ({"require": ["seed"]}, "lacks"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(external, **{"num_envs": 2, "timeout": 1} | settings)
    envs = make(external, 2, timeout=1)
    assert envs.capabilities == {"rest", "masked_reset", "first_ready"}
    with pytest.raises(ValueError, match="cannot take log_action"):
        external.log_action(external.start_episode(), 0, 0)
    with pytest.raises(RuntimeError, match="has a learner already"):
        make(external, 2, timeout=1)
    with pytest.raises(ValueError, match="'seed'"):
        manyenv.evaluate(envs, lambda obs: obs, 1)
    with pytest.raises(ValueError, match="no reset options"):
        envs.reset(options={"level": 2})
    with pytest.raises(ValueError, match="to_poll"):
        make(External(NUMBER, NUMBER, multi_agent=True), 1, timeout=1)
    early = External(NUMBER, NUMBER)
    early.log_action(early.start_episode(), 0, 0)
    with pytest.raises(ValueError, match=r"called log_action\(\) already"):
        make(early, 1, timeout=1)


@pytest.mark.parametrize("closed", [True, False])
def test_a_closed_or_collected_pool_wakes_its_simulators(closed):
    external = External(COUNTS, NUMBER)
    envs = manyenv.make(external, 1, timeout=WAIT)
    players = [background(count, external, name, 5) for name in range(3)]
    envs.reset()
    if closed:
        envs.close()
    else:
        del envs
        gc.collect()
    assert [player.result(WAIT) for player in players] == [0, 0, 0]
