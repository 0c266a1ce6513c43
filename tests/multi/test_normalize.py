"""A normalised pool beside a raw one, whose results are standardised here by hand."""

import functools

import numpy as np
import pytest
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from support.agents import Knockout, Visitors
from support.compare import assert_same

import manyenv
from manyenv import PerEnv

PRIOR = 1e-4
SPREAD = functools.partial(simple_spread_v4.parallel_env, max_cycles=4)
UNLIKE = functools.partial(simple_speaker_listener_v4.env, max_cycles=3)


def moments(values):
    """With the first guess, of mean 0 and variance 1."""
    values = np.array(values, np.float64)
    count = len(values) + PRIOR
    mean = values.sum(0) / count
    return mean, ((values**2).sum(0) + PRIOR) / count - mean**2


def standardize(value, seen):
    mean, variance = moments(seen)
    return np.clip((value - mean) / np.sqrt(variance + 1e-8), -10, 10)


def actions_at(envs, t):
    return dict.fromkeys(envs.possible_agents, (np.arange(envs.num_envs) + t) % 3)


@pytest.mark.parametrize(
    ("factory", "shared"),
    [(Visitors, False), (Visitors, True), (Knockout, False), (SPREAD, True), (UNLIKE, False)],
)
def test_only_new_observations_and_real_transitions_count(make_multi, factory, shared, mode):
    raw, envs = (make_multi(factory, 3, autoreset_mode=mode) for _ in range(2))
    normalizer = manyenv.normalize(envs.flatten() if shared else envs, gamma=0.9)
    agents, rng = envs.possible_agents, np.random.default_rng(0)
    everyones = []
    seen = {agent: everyones if shared else [] for agent in agents}
    returns, all_returns, latest = np.zeros((len(agents), 3)), [], {}

    def check(results, shown, info, moved, ended):
        new = [(a, i) for a in agents for i in moved.nonzero()[0]]
        finals = [(a, i) for a, i in new if mode == "SameStep" and ended[a][i]]
        over = [(a, i) for a, i in finals if info["episode_over"][i]]
        new = [
            (a, i) for a, i in new if info["active"][a][i] or (ended[a][i] and (a, i) not in over)
        ]
        for agent, i in new:
            seen[agent].append(results[agent][i])
        for agent, i in over:
            seen[agent].append(info["final_obs"][agent][i])
        latest.update({(a, i): standardize(results[a][i], seen[a]) for a, i in new})
        for agent in agents:
            for i in range(3):
                is_blank = (agent, i) not in new and not results[agent][i].any()
                expected = 0 if is_blank else latest[agent, i]
                np.testing.assert_allclose(shown[0][agent][i], expected, 1e-3, 2e-3)
        for agent, i in finals:
            expected = standardize(info["final_obs"][agent][i], seen[agent])
            np.testing.assert_allclose(shown[-1]["final_obs"][agent][i], expected, 1e-3, 2e-3)

    nobody = dict.fromkeys(agents, np.zeros(3, bool))
    obs, info = raw.reset(seed=0)
    check(obs, envs.reset(seed=0), info, np.ones(3, bool), nobody)
    for t in range(25):
        mask = rng.random(3) < 0.8
        obs, rewards, terminated, truncated, info = raw.step(actions_at(raw, t), mask)
        shown = envs.step(actions_at(raw, t), mask)
        ended = {agent: terminated[agent] | truncated[agent] for agent in agents}
        check(obs, shown, info, mask, ended)
        table, valid = np.array([*rewards.values()]), np.array([*info["valid"].values()])
        returns = np.where(valid, 0.9 * returns + table, returns)
        all_returns += returns[valid].tolist()
        if all_returns:
            expected = np.clip(table / np.sqrt(moments(all_returns)[1] + 1e-8), -10, 10)
            np.testing.assert_allclose([*shown[1].values()], expected, 1e-6)
        returns[np.array([*ended.values()])] = 0
        if mode == "Disabled":
            mask = info["episode_over"]
            obs, info = raw.reset(mask=mask)
            check(obs, envs.reset(mask=mask), info, mask, nobody)
    name = "observation/count" if shared else f"observation/{agents[1]}/count"
    assert normalizer.state_dict()[name] == pytest.approx(len(seen[agents[1]]) + PRIOR)


def test_every_view_of_the_pool_has_the_new_spaces(make_multi):
    envs = make_multi(Visitors, 2)
    flat = envs.flatten()
    assert flat.observation_space.low.min() == envs.observation_space("late").low.min() == 0
    normalizer = manyenv.normalize(flat, clip=4)
    for space in flat.observation_space, envs.observation_space("late"):
        assert space.low.min() == -4
    assert envs.flatten().single_observation_space == flat.single_observation_space
    other = make_multi(Visitors, 2).flatten()
    manyenv.normalize(other, like=normalizer)
    first = flat.reset(seed=0)[0]
    assert_same(other.reset(seed=0)[0], first)
    raw = make_multi(Visitors, 2).reset(seed=0)[0]
    assert_same(normalizer.apply(raw["host"]), first[::3])
    with pytest.raises(ValueError, match="another space"):
        manyenv.normalize(make_multi(Visitors), like=normalizer)


def test_a_lost_step_shows_the_living_as_they_were_and_counts_nothing(make_multi, mode):
    faults = {"length": 6, "fault": PerEnv([None, "raise"])}
    envs = make_multi(Visitors, 2, env_kwargs=faults, on_error="restart", autoreset_mode=mode)
    normalizer = manyenv.normalize(envs)
    envs.reset(seed=0)
    _, before, lost = (envs.step(actions_at(envs, t)) for t in range(3))
    last = lost[4]["final_obs"] if mode == "SameStep" else lost[0]
    assert_same(last["host"][1], before[0]["host"][1])
    assert before[0]["guest"][1].any()
    assert mode == "SameStep" or not lost[0]["guest"][1].any()
    count = normalizer.state_dict()["observation/host/count"]
    assert count == pytest.approx(7 + (mode == "SameStep") + PRIOR)


def test_first_ready_snapshots_and_statistics(make_multi):
    def play(envs):
        envs.send(actions_at(envs, 0))
        return [envs.recv(), *(envs.step(actions_at(envs, t)) for t in range(12))]

    raw, envs, others = (make_multi(Knockout, 3, episode_stats=True) for _ in range(3))
    for pool in envs, others:
        manyenv.normalize(pool)
    for pool in raw, envs:
        pool.reset(seed=0)
        play(pool)
    others.restore(envs.snapshot())
    played = [play(pool) for pool in (raw, envs, others)]
    assert_same(*([step[:4] for step in steps] for steps in played[1:]))
    logs = [[s[4]["episode"][0]["r"] for s in steps if "episode" in s[4]] for steps in played]
    assert logs[0]
    assert_same(logs[1], logs[0])
    assert_same(logs[2], logs[0])


def test_a_reward_that_is_not_finite_names_its_env(make_multi):
    class Broke(Visitors):
        def step(self, actions):
            results = super().step(actions)
            results[1]["guest"] = np.inf
            return results

    envs = make_multi([Visitors, Broke])
    manyenv.normalize(envs)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="env 1: the reward is not finite"):
        envs.step(actions_at(envs, 0))
