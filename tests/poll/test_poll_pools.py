"""Single-agent pools of every source, against a plain loop."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.batches import Climb, Climbs, RestingClimbs
from support.dict_envs import ALL, gather, play

import manyenv

AGENT = "agent0"
NOTHING = ({}, {}, {}, {}, {}, {})


def plain_turns(env, seed, policy, episodes):
    turns = []
    for episode in range(episodes):
        obs, info = env.reset(seed=None if episode else seed)
        turns.append((obs, None, False, False, info))
        while not (turns[-1][2] or turns[-1][3]):
            turns.append(env.step(policy(turns[-1][0])))
    return turns


def assert_plays_like(poller, make_env, count, policy, episodes=2, infos=True):
    played = play(poller, lambda env, agent, obs: policy(obs), episodes)
    assert sorted(played) == list(range(count))
    for env, turns in played.items():
        expected = plain_turns(make_env(), 10 + env, policy, episodes)
        for turn, (obs, reward, terminated, truncated, info) in zip(turns, expected, strict=True):
            assert list(turn[0]) == [AGENT]
            np.testing.assert_allclose(np.asarray(turn[0][AGENT]), obs, atol=1e-5)
            assert turn[1] == ({} if reward is None else {AGENT: pytest.approx(reward)})
            assert turn[2] == {AGENT: terminated, ALL: terminated}
            assert turn[3] == {AGENT: truncated, ALL: truncated}
            assert not infos or turn[4] == {AGENT: info}


def climb(obs):
    return int(obs[0]) % 2


def test_python_envs_in_every_mode(to_poll, mode):
    pool = manyenv.make(Climb, 4, backend="threads", num_workers=2, autoreset_mode=mode)
    assert_plays_like(to_poll(pool, seed=10), Climb, 4, climb)


def test_python_envs_on_processes(to_poll):
    poller = to_poll(manyenv.make(Climb, 5, num_workers=2, batch_size=2), seed=10)
    assert poller.get_sub_environments() == []
    assert_plays_like(poller, Climb, 5, climb)


@pytest.mark.parametrize("batch", [Climbs, RestingClimbs])
def test_batched_envs(to_poll, batch, mode):
    poller = to_poll(manyenv.make(batch, 4, autoreset_mode=mode, copy=False), seed=10)
    assert poller.get_sub_environments() == []
    assert_plays_like(poller, Climb, 4, climb, episodes=3)


def test_tensors(to_poll):
    import torch
    from support.tensors import TorchClimbs

    def policy(obs):
        return obs[0].long() % 2 if torch.is_tensor(obs) else climb(obs)

    poller = to_poll(manyenv.make(TorchClimbs, 4, copy=False), seed=10)
    assert_plays_like(poller, Climb, 4, policy)
    assert torch.is_tensor(poller.try_reset(1)[0][1][AGENT])
    poller.send_actions({1: {AGENT: 1}})
    assert poller.poll()[1] == {1: {AGENT: 1.0}}


def test_a_vector_env(to_poll):
    vector = gymnasium.vector.SyncVectorEnv([Climb] * 3)
    poller = to_poll(manyenv.make(vector), seed=10)
    assert poller.get_sub_environments() == vector.envs
    assert_plays_like(poller, Climb, 3, climb)


@pytest.mark.parametrize(
    ("name", "kind", "action"),
    [("CartPole-v1", "compiled", 1), ("InvertedPendulum-v5", "MuJoCo", np.float32([1.0]))],
)
def test_native_envs(to_poll, name, kind, action):
    pool = manyenv.make(name, 3)
    assert kind in repr(pool)
    poller = to_poll(pool, seed=10)
    assert repr(poller).startswith(f"to_poll(Pool({name}, {kind}")
    assert_plays_like(poller, lambda: gymnasium.make(name), 3, lambda _: action)


def test_atari_gives_what_its_pool_gives(to_poll, make):
    pool, poller = make("ALE/Pong-v5", 2), to_poll(manyenv.make("ALE/Pong-v5", 2), seed=1)
    expected = pool.reset(seed=1)[0]
    for _ in range(20):
        obs = gather(poller, [0, 1])[0]
        np.testing.assert_array_equal([obs[0][AGENT], obs[1][AGENT]], expected)
        poller.send_actions({0: {AGENT: 2}, 1: {AGENT: 3}})
        expected = pool.step([2, 3])[0]
    gather(poller, [0, 1])
    first = pool.reset(seed=[None, 7], mask=[False, True])[0]
    np.testing.assert_array_equal(poller.try_reset(1, seed=7)[0][1][AGENT], first[1])
    poller.send_actions({0: {AGENT: 2}, 1: {AGENT: 3}})
    obs = gather(poller, [0, 1])[0]
    np.testing.assert_array_equal([obs[0][AGENT], obs[1][AGENT]], pool.step([2, 3])[0])


def test_rows_that_cannot_rest_wait_for_every_action(to_poll):
    poller = to_poll(manyenv.make(Climbs, 3), seed=0)
    poller.poll()
    poller.send_actions({0: {AGENT: 1}, 2: {AGENT: 1}})
    assert poller.poll() == NOTHING
    poller.try_reset(2)  # It takes back that env's action.
    poller.send_actions({1: {AGENT: 0}, 2: {AGENT: 0}})
    assert poller.poll()[1] == {0: {AGENT: 1.0}, 1: {AGENT: 1.0}, 2: {AGENT: 0.5}}
    assert poller.try_render(0)[0, 0, 0] == 2


def test_a_pool_that_cannot_reset_one_row_is_refused(make):
    with pytest.raises(ValueError, match=r"to_poll\(\) needs the capability 'masked_reset'"):
        manyenv.to_poll(make(gymnasium.make_vec("CartPole-v1", 2)))


class Echo(gymnasium.Env):
    observation_space = action_space = spaces.Dict(
        word=spaces.Text(5),
        pair=spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 1, (2,))]),
    )

    def reset(self, *, seed=None, options=None):
        return {"word": "", "pair": (1, np.zeros(2))}, {}

    def step(self, action):
        return action, 1, False, False, {"valid": "mine", 7: [1], "count": 2}


def echo(number=2, box=(0.5, 0.25), word="hi"):
    return {AGENT: {"word": word, "pair": (number, box)}}


def test_nested_spaces_and_infos_come_through_unchanged(to_poll):
    poller = to_poll(manyenv.make(Echo, 2, backend="inline"))
    poller.poll()
    poller.send_actions({1: echo()})
    obs, _, _, _, infos, _ = poller.poll()
    np.testing.assert_equal(obs, {1: echo(box=np.float32([0.5, 0.25]))})
    assert infos == {1: {AGENT: {"valid": "mine", 7: [1], "count": 2}}}


@pytest.mark.parametrize(
    ("env", "actions", "problem"),
    [
        (1, echo(number=0), "env 1, agent 'agent0': .*out of range"),
        (1, echo(number=1.5), "env 1, agent 'agent0': .*must fit"),
        (1, echo(box=[0, np.nan]), "env 1, agent 'agent0': .*NaN"),
        (1, echo(box=[0]), "env 1, agent 'agent0': .*shape"),
        (1, echo(word=3), "env 1, agent 'agent0': .*str"),
        (1, {AGENT: 0}, "env 1, agent 'agent0': .*dict"),
        (1, {"other": 0}, "env 1, agent 'other': .*not waiting"),
        (2, echo(), "env 2, agent 'agent0': no such env"),
        (True, echo(), "env True, agent 'agent0': no such env"),
        (1, 0, "env 1: expected"),
    ],
)
def test_a_bad_action_changes_no_env(to_poll, env, actions, problem):
    poller = to_poll(manyenv.make(Echo, 2, backend="inline"))
    poller.poll()
    with pytest.raises(ValueError, match=problem):
        poller.send_actions({0: echo(), env: actions})
    assert poller.poll() == NOTHING
    poller.send_actions({0: echo(), np.int32(1): echo()})
    assert list(poller.poll()[0]) == [0, 1]


def test_statistics_and_normalisation_hold(to_poll):
    pool = manyenv.make(Climb, 2, backend="inline", episode_stats=True)
    manyenv.normalize(pool)
    turns = play(to_poll(pool, seed=0))[0]
    episode = turns[-1][4][AGENT]["episode"]
    assert (episode["r"], episode["l"]) == (10.5, 6)
    assert 0 < turns[-1][0][AGENT][0] < 3


@pytest.mark.parametrize("backend", ["inline", "threads"])
def test_sub_environments_are_the_envs_themselves(to_poll, backend):
    built = [Climb(), Climb()]
    poller = to_poll(manyenv.make([lambda env=env: env for env in built], backend=backend))
    assert poller.get_sub_environments() == built


class Brittle(Climb):
    def step(self, action):
        assert not action
        return super().step(action)


def test_after_an_error_in_a_pool_each_env_needs_a_reset(to_poll):
    poller = to_poll(manyenv.make(Brittle, 2, backend="inline"))
    poller.poll()
    poller.send_actions({1: {AGENT: 1}})
    with pytest.raises(manyenv.EnvError, match="env 1 failed in step"):
        poller.poll()
    assert poller.poll() == NOTHING
    with pytest.raises(ValueError, match=r"env 0, agent 'agent0': .*lost.*try_reset\(0\)"):
        poller.send_actions({0: {AGENT: 0}})
    poller.try_reset(0)
    poller.send_actions({0: {AGENT: 0}})
    assert poller.poll()[1] == {0: {AGENT: 0.5}}


def test_a_restart_is_a_marked_truncation(to_poll):
    poller = to_poll(manyenv.make(Brittle, 2, backend="inline", on_error="restart"), seed=0)
    poller.poll()
    poller.send_actions({0: {AGENT: 0}, 1: {AGENT: 1}})
    _, rewards, _, truncateds, infos, _ = poller.poll()
    assert rewards == {0: {AGENT: 0.5}, 1: {AGENT: 0.0}}
    assert (truncateds[0][ALL], truncateds[1][ALL]) == (False, True)
    assert infos == {0: {AGENT: {"height": 1}}, 1: {AGENT: {"restarted": True, "valid": False}}}
