"""PettingZoo's envs, through factories and through multi-agent pools, against plain loops."""

import functools

import numpy as np
import pytest
from gymnasium import spaces
from mpe2 import simple_adversary_v3
from pettingzoo.classic import tictactoe_v3
from support.dict_envs import ALL, play

import manyenv

adversary = functools.partial(simple_adversary_v3.parallel_env, max_cycles=4)


def move(env, agent, obs):
    return int(abs(obs[0]) * 1000) % 5


@pytest.mark.parametrize("pooled", [False, True])
def test_a_parallel_env(to_poll, pooled):
    if pooled:
        pool = manyenv.make_multi(adversary, 3, backend="threads", autoreset_mode="SameStep")
        poller = to_poll(pool, seed=4)
    else:
        poller = to_poll([adversary] * 3, num_workers=1, seed=4)
    played = play(poller, move, episodes=2)
    for row in range(3):
        env, expected = adversary(), []
        for seed in (4 + row, None):
            obs, infos = env.reset(seed=seed)
            flags = dict.fromkeys([*obs, ALL], False)
            expected.append((obs, {}, flags, flags, infos))
            while env.agents:
                actions = {agent: move(row, agent, obs[agent]) for agent in env.agents}
                obs, rewards, terminated, truncated, infos = env.step(actions)
                flags = terminated | {ALL: False}, truncated | {ALL: not env.agents}
                expected.append((obs, dict(rewards), *flags, infos))
        np.testing.assert_equal(played[row], expected)
    poller.try_reset(0)
    with pytest.raises(ValueError, match="env 0, agent 'agent_1': action 5 is out of range"):
        poller.send_actions({0: {"agent_1": 5}})


def test_a_turn_based_env(to_poll):
    def choose(env, agent, obs):
        return int(obs["action_mask"].nonzero()[0][-env])

    pool = manyenv.make_multi(tictactoe_v3.env, 2, backend="inline", episode_stats=True)
    poller = to_poll(pool, seed=0)
    assert poller.get_sub_environments()[1].possible_agents == ["player_1", "player_2"]
    for row, turns in play(poller, choose).items():
        env, expected = tictactoe_v3.env(), {}
        env.reset(seed=row)
        for agent in env.agent_iter():
            obs, reward, terminated, _, _ = env.last()
            first = agent not in expected
            expected.setdefault(agent, []).append((obs, None if first else reward, terminated))
            env.step(None if terminated else choose(row, agent, obs))
        for agent, own in expected.items():
            got = [(t[0][agent], t[1].get(agent), t[2][agent]) for t in turns if agent in t[0]]
            np.testing.assert_equal(got, own)
            assert turns[-1][4][agent]["episode"]["r"] == own[-1][1] != 0
        assert [turn[2][ALL] for turn in turns] == [False] * (len(turns) - 1) + [True]


class Comings:
    """Agent 1 leaves at step 2 and returns at step 4."""

    possible_agents = (0, 1)

    def __init__(self, fails_at=None):
        self.fails_at = fails_at

    def observation_space(self, agent):
        return spaces.Text(9) if agent else spaces.Discrete(9)

    def action_space(self, agent):
        return spaces.Discrete(2, start=agent)

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, [0, 1]
        return {0: 0, 1: "0"}, {}

    def step(self, actions):
        assert actions == {agent: agent for agent in self.agents}
        self.t = t = self.t + 1
        assert t != self.fails_at
        obs = {0: t} if t == 3 else {0: t, 1: str(t)}
        ends = {agent: t == 5 or (agent, t) == (1, 2) for agent in obs}
        self.agents = [agent for agent in obs if not ends[agent]]
        infos = {agent: {"t": t} for agent in obs}
        return obs, dict.fromkeys(obs, 2**t), ends, dict.fromkeys(obs, False), infos


@pytest.mark.parametrize(("fails_at", "total"), [(None, 54), (5, 22)])
def test_a_pool_and_factories_agree_on_an_agent_that_returns(to_poll, fails_at, total):
    arguments = {"backend": "inline", "on_error": "restart", "env_kwargs": {"fails_at": fails_at}}
    pooled, listed = (
        play(poller, lambda env, agent, obs: agent)[0]
        for poller in (
            to_poll(manyenv.make_multi(Comings, **arguments)),
            to_poll([Comings], **arguments),
        )
    )
    assert pooled == listed
    assert [turn[0].get(1) for turn in pooled[:5]] == ["0", "1", "2", None, "4"]
    assert sum(turn[1].get(1, 0) for turn in pooled) == total
