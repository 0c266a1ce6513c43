"""`collect` and `evaluate` give what PettingZoo's own loops give."""

import functools

import numpy as np
import pettingzoo
import pytest
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from support.agents import Knockout, PlainLoop, Talkers, Visitors
from support.compare import assert_same

import manyenv
from manyenv import PerEnv

FACTORIES = {
    "visitors": Visitors,
    "knockout": Knockout,
    "tictactoe": functools.partial(pettingzoo.make, "aec", "classic/tictactoe_v3"),
    "spread": functools.partial(simple_spread_v4.parallel_env, max_cycles=5),
    "unlike_in_turns": functools.partial(simple_speaker_listener_v4.env, max_cycles=4),
}


def act(obs):
    """On one observation or a batch. A board game's move is its last legal one."""
    if isinstance(obs, dict):
        mask = obs["action_mask"]
        return (mask * np.arange(1, mask.shape[-1] + 1)).argmax(-1)
    return (np.abs(obs[..., -1] + obs[..., 0]) * 97).astype(int) % 3


def policy(obs):
    return {agent: act(batch) for agent, batch in obs.items()}


def plain_steps(factory, seed):
    """For each step without end: every agent's transition that it completes, and all rewards."""
    loop, pending = PlainLoop(factory()), {}
    turns = loop.reset(seed)
    while True:
        pending |= {agent: (turns[agent][0], act(turns[agent][0])) for agent in loop.acting}
        turns = loop.step({agent: pending[agent][1] for agent in loop.acting})
        done = {a: (*pending.pop(a), *turns[a][:4]) for a in turns if a in pending}
        yield done, {agent: turn[1] for agent, turn in turns.items()}, not loop.acting
        if not loop.acting:
            turns = loop.reset()


def entry(tree, t, row):
    return (
        {k: entry(v, t, row) for k, v in tree.items()} if isinstance(tree, dict) else tree[t, row]
    )


@pytest.mark.parametrize("name", FACTORIES)
def test_the_valid_entries_are_each_agents_transitions(make_multi, name, mode):
    envs = make_multi(FACTORIES[name], 3, autoreset_mode=mode)
    envs.reset(seed=4)
    expected = [plain_steps(FACTORIES[name], 4 + row) for row in range(3)]
    # A move's outcome may come in a later call.
    for steps in 1, 1, 7, 16:
        got = manyenv.collect(envs, policy, steps)
        fields = got.obs, got.action, got.next_obs, got.reward, got.terminated, got.truncated
        for t, row in np.ndindex(steps, 3):
            done, rewards, _ = next(expected[row])
            assert {agent for agent, valid in got.valid.items() if valid[t, row]} == set(done)
            for agent in envs.possible_agents:
                assert got.reward[agent][t, row] == rewards.get(agent, 0)
            for agent, transition in done.items():
                np.testing.assert_equal([entry(f[agent], t, row) for f in fields], transition)
    assert envs.autoreset_mode.value == mode


def test_a_move_made_before_a_snapshot_keeps_its_outcome(make_multi):
    envs, others = make_multi(Knockout, 2), make_multi(Knockout, 2, backend="threads")
    envs.reset(seed=0)
    envs.step({2: [1, 0]})
    others.restore(envs.snapshot())
    got = manyenv.collect(others, lambda obs: dict.fromkeys(obs, (0, 0)), 2)
    assert got.valid[2].tolist() == [[False, False], [True, True]]
    assert got.action[2][1].tolist() == [1, 0]


@pytest.mark.parametrize("name", ["visitors", "tictactoe"])
def test_a_flattened_pool_has_a_row_for_each_agent(make_multi, name):
    envs, flat = make_multi(FACTORIES[name], 2), make_multi(FACTORIES[name], 2).flatten()
    envs.reset(seed=0)
    flat.reset(seed=0)
    by_agent, rows = manyenv.collect(envs, policy, 12), manyenv.collect(flat, act, 12)
    count = len(envs.possible_agents)
    for field, tree in vars(by_agent).items():
        for number, agent in enumerate(envs.possible_agents):
            got = entry(vars(rows)[field], ..., slice(None))
            pick = lambda a: a[:, number::count]  # noqa: B023, E731
            got = {k: pick(v) for k, v in got.items()} if isinstance(got, dict) else pick(got)
            assert_same(got, tree[agent])


def test_leaves_of_variable_size_and_a_lost_step(make_multi):
    faults = {"length": 6, "fault": PerEnv([None, "raise"])}
    envs = make_multi(Talkers, 2, env_kwargs=faults, on_error="restart")
    got = manyenv.collect(envs, lambda obs: dict.fromkeys(obs, (("a", "bb"), [5, 6])), 4)
    assert got.next_obs["host"]["word"].T.tolist() == [
        ["host1", "host2", "host3", "host4"],
        ["host1", "host2", "host2", "host1"],
    ]
    assert got.action["guest"][0][:, 0].tolist() == ["a", "a", "", ""]
    assert got.valid["host"][:, 1].tolist() == [True, True, False, True]
    assert got.truncated["host"][:, 1].tolist() == [False, False, True, False]


@pytest.mark.parametrize("name", FACTORIES)
@pytest.mark.parametrize("count", [1, 3])
def test_each_agent_gets_an_evaluation(make_multi, name, count):
    envs = make_multi(FACTORIES[name], count)
    results = manyenv.evaluate(envs, policy, 5, seed=9, progress=False)
    assert list(results) == envs.possible_agents
    for k in range(5):
        steps = []
        for _, rewards, over in plain_steps(FACTORIES[name], 9 + k):
            steps.append(rewards)
            if over:
                break
        for agent, result in results.items():
            assert result.returns[k] == sum(rewards.get(agent, 0) for rewards in steps)
            assert (result.lengths[k], result.seeds[k]) == (len(steps), 9 + k)


def test_a_recurrent_policy_on_a_flattened_pool(make_multi):
    def counting(obs, steps, starts):
        steps = np.where(starts, 0, steps + 1)
        return steps % 3, steps

    def by_agent(obs, steps, starts):
        actions, steps = counting(obs, steps, starts)
        return dict.fromkeys(obs, actions), steps

    envs = make_multi(Visitors, 2)
    expected = manyenv.evaluate(envs, by_agent, 5, state=np.zeros(2, int), progress=False)
    got = manyenv.evaluate(envs.flatten(), counting, 5, state=np.zeros(6, int), progress=False)
    assert_same(*({a: vars(r) for a, r in side.items()} for side in (got, expected)))


def test_a_policy_may_ask_the_pool_for_its_masks(make_multi):
    envs = make_multi(Visitors, 2, env_kwargs={"length": 2})

    def last_allowed(obs):
        masks = envs.reset(mask=[False, False])[1]["action_mask"]
        return {agent: mask.sum(1) - 1 for agent, mask in masks.items()}

    assert manyenv.collect(envs, last_allowed, 4).action["host"][:, 0].tolist() == [1, 2, 1, 2]
    assert manyenv.evaluate(envs, last_allowed, 3, progress=False)["host"].mean == 11 + 22
