"""What dict-style envs deliver, and which of their dicts are refused."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support.dict_envs import ALL, Counter, Scripted, play

import manyenv

GOING, OVER = {ALL: False}, {ALL: True}


def turns_of(first, steps, **attributes):
    with manyenv.to_poll([lambda: Scripted(first, steps, **attributes)], backend="inline") as envs:
        return play(envs)[0], envs.get_sub_environments()[0].log


def true_keys(flags):
    return {agent for agent, flag in flags.items() if flag}


@pytest.mark.parametrize("marks_all", [True, False])
def test_an_agent_leaves_and_returns_and_a_stranger_ends_at_once(marks_all):
    def step(t, rewards, ending=""):
        flags = {agent: agent in ending for agent in rewards}
        whole = {ALL: t == 5} if marks_all else {}
        return (
            {a: f"{a}{t}" for a in rewards},
            rewards,
            flags | whole,
            dict.fromkeys(rewards, False),
        )

    steps = [
        step(1, {"a": 1, "b": 2}),
        step(2, {"a": 4, "b": 8}, ending="b"),
        step(3, {"a": 16, "x": 32}, ending="x"),
        step(4, {"a": 64, "b": 128}),
        step(5, {"a": 256, "b": 512}, ending="ab"),
    ]
    turns, actions = turns_of({"a": "a0", "b": "b0"}, steps)
    assert [turn[0] for turn in turns[1:]] == [step[0] for step in steps]
    assert [turn[1] for turn in turns] == [
        {},
        {"a": 1, "b": 2},
        {"a": 4, "b": 8},
        {"a": 16, "x": 32},
        {"a": 64},  # This is the first observation of b's second life.
        {"a": 256, "b": 640},
    ]
    ends = [true_keys(turn[2]) for turn in turns]
    assert ends == [set(), set(), {"b"}, {"x"}, set(), {"a", "b", ALL}]
    assert ["".join(each) for each in actions] == ["ab", "ab", "a", "a", "ab"]


def test_a_reward_waits_for_its_agents_turn():
    steps = [
        ({"b": 1}, {"a": 1, "c": 2}, GOING),
        ({}, {"a": 4}, GOING),  # Nobody is to act.
        ({"a": 3}, {"a": 8, "b": 16}, GOING),
        ({"a": 4}, {"a": 32, "b": 64}, {}, OVER),
    ]
    turns, actions = turns_of({"a": 0}, steps, possible_agents=["a", "b", "c"])
    assert [turn[1] for turn in turns] == [{}, {}, {}, {"a": 13}, {"a": 32, "b": 80, "c": 2}]
    assert actions == [{"a": 0}, {"b": 0}, {}, {"a": 0}]
    obs, _, terminated, truncated, infos = turns[-1]
    assert obs == {"a": 4, "b": 1}
    assert (true_keys(terminated), true_keys(truncated)) == (set(), {"a", "b", ALL})
    assert infos == {"a": {}, "b": {"valid": False}}


SOME = st.sets(st.sampled_from("abcd")).map(sorted)


@given(SOME, st.lists(st.tuples(SOME, SOME, SOME), min_size=1, max_size=8))
def test_each_reward_comes_once_and_each_life_ends_on_its_own_observation(first, plan):
    steps = [
        (
            {agent: (agent, t) for agent in seen},
            dict.fromkeys(paid, 2**t),
            dict.fromkeys(ending, True) | {ALL: t == len(plan)},
        )
        for t, (seen, paid, ending) in enumerate(plan, 1)
    ]
    turns, _ = turns_of({agent: (agent, 0) for agent in first}, steps, possible_agents=list("abcd"))
    assert len(turns) == len(steps) + 1
    for agent in "abcd":
        assert sum(t[1].get(agent, 0) for t in turns) == sum(s[1].get(agent, 0) for s in steps)
        alive, latest = False, (agent, 0)
        for (obs, rewards, terminated, *_), step in zip(turns, [({},), *steps], strict=True):
            latest = step[0].get(agent, latest)
            if agent in obs:
                assert obs[agent] == latest
                assert (agent in rewards) == (alive or terminated[agent])
                alive = not terminated[agent]
        assert not alive


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (({"a": 1}, {"ghost": 1}, GOING), "'ghost' has a reward"),
        (({"a": 1}, {}, {"ghost": True, **GOING}), "'ghost' has an end"),
        (({"a": 1}, {}, GOING, {}, {"ghost": {}}), "'ghost' has an info"),
        (({}, {}, GOING, {}, {"a": {}}), "'a' has an info, but no observation"),
        (({"a": 1}, {"a": "much"}, GOING), "'a' has an unfit value: reward"),
        (({"a": 1}, {}, {"a": [1, 0], **GOING}), "'a' has an unfit value: terminated"),
        (({ALL: 1}, {}, GOING), "'__all__' has an observation"),
        (({"a": 1}, {}, {"a": False}, {"a": False}), "'a' is missing from the rewards"),
        (({}, {"a": 1}, {"a": True}, {"a": False}), "'a' is missing from the observations"),
    ],
)
def test_dicts_that_disagree_stop_that_env_alone(to_poll, step, problem):
    poller = to_poll([Counter, lambda: Scripted({"a": 0}, [step])], backend="inline")
    poller.poll()
    poller.send_actions({0: {"a": 1, "b": 2}, 1: {"a": 0}})
    with pytest.raises(ValueError, match=f"env 1: agent {problem}") as caught:
        poller.poll()
    assert isinstance(caught.value, manyenv.EnvError)
    assert caught.value.env_id == 1
    assert poller.poll()[1] == {0: {"a": 1, "b": 2}}
    with pytest.raises(ValueError, match=r"env 1, agent 'a': .*try_reset\(1\)"):
        poller.send_actions({1: {"a": 0}})
    assert poller.try_reset(1) == ({1: {"a": 0}}, {1: {"a": {}}})


def test_values_are_copied_both_ways(to_poll):
    reused, action = np.zeros(1), np.ones(1)
    steps = [({"a": reused}, {}, OVER)]
    poller = to_poll([lambda: Scripted({"a": reused, "b": reused}, steps)], backend="inline")
    first = poller.poll()[0][0]
    first["b"] += 5
    reused += 1
    poller.send_actions({0: {"a": action}})
    action += 1
    poller.send_actions({0: {"b": 0}})
    assert first["a"] == 0
    assert poller.poll()[0] == {0: {"a": 1, "b": 0}}
    assert poller.get_sub_environments()[0].log == [{"a": 1, "b": 0}]


def test_actions_are_checked_where_the_env_states_a_space(to_poll):
    known = {"a": spaces.Discrete(2)}
    poller = to_poll(
        [lambda: Scripted({"a": 0, "b": 0}, [], action_spaces=known)], backend="inline"
    )
    poller.poll()
    with pytest.raises(ValueError, match="env 0, agent 'a': action 2 is out of range"):
        poller.send_actions({0: {"b": "anything", "a": 2}})
    poller.send_actions({0: {"b": "anything"}})


def test_what_is_no_dict_env_is_refused(to_poll):
    from pettingzoo.classic import tictactoe_v3
    from support.batches import Climb

    with pytest.raises(manyenv.EnvError, match=r"to_poll\(make\(factories\)\)"):
        to_poll([Climb], backend="inline").poll()
    with pytest.raises(manyenv.EnvError, match="make_multi"):
        to_poll([tictactoe_v3.env], backend="inline")
