"""A pool gives what PettingZoo's own loops give."""

import functools

import numpy as np
import pettingzoo
import pytest
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from support.agents import Knockout, PlainLoop, Visitors

from manyenv.core.layout import Layout


def classic(name):
    return functools.partial(pettingzoo.make, "aec", f"classic/{name}")


def row_of(batch, i):
    return {k: row_of(v, i) for k, v in batch.items()} if isinstance(batch, dict) else batch[i]


def assert_shows(envs, agent, got, expected):
    layout = Layout(envs.single_observation_space(agent), "observation")
    for one, other in zip(layout.split(got), layout.split(expected), strict=True):
        np.testing.assert_array_equal(one, other)


def assert_reports(info, agent, i, expected):
    for key, value in expected.items():
        assert info[agent][f"_{key}"][i]
        np.testing.assert_array_equal(info[agent][key][i], value)


def choose(envs, info, rng):
    """Legal actions for the active agents, and nonsense for the others."""
    actions = {}
    for agent, space in envs.single_action_spaces.items():
        masks = info.get("action_mask", {}).get(agent, [None] * envs.num_envs)
        space.seed(int(rng.integers(2**30)))
        actions[agent] = np.array([space.sample(mask) for mask in masks])
        actions[agent][~info["active"][agent]] = -77
    return actions


def compare(envs, factory, steps):
    """Returns how many episodes ended. A fifth of the envs rest at each step."""
    rng, mode = np.random.default_rng(0), envs.autoreset_mode.value
    loops = [PlainLoop(factory()) for _ in range(envs.num_envs)]
    obs, info = envs.reset(seed=5)
    seen = [loop.reset(5 + i) for i, loop in enumerate(loops)]
    episodes = 0
    for _ in range(steps):
        for i, loop in enumerate(loops):
            assert {a for a in envs.possible_agents if info["active"][a][i]} == set(loop.acting)
            for agent, turn in seen[i].items():
                assert_shows(envs, agent, row_of(obs[agent], i), turn[0])
        actions, moving = choose(envs, info, rng), rng.random(len(loops)) < 0.8
        obs, rewards, terminated, truncated, info = envs.step(actions, mask=moving)
        for i, loop in enumerate(loops):
            turns, stepped = {}, moving[i] and bool(loop.acting)
            if stepped:
                seen[i] = turns = loop.step({a: actions[a][i] for a in loop.acting})
            elif moving[i]:
                seen[i] = loop.reset()
            over = stepped and not loop.acting
            assert info["episode_over"][i] == over
            episodes += over
            for agent in envs.possible_agents:
                turn = turns.get(agent, (None, 0, False, False, {}))
                got = rewards[agent][i], terminated[agent][i], truncated[agent][i]
                assert got == turn[1:4]
                assert info["valid"][agent][i] == (agent in turns and agent in loop.acted)
                if agent in turns:
                    loop.acted.discard(agent)
                if mode == "SameStep" and any(turn[2:4]):
                    assert info["_final_obs"][agent][i]
                    assert_shows(envs, agent, info["final_obs"][agent][i], turn[0])
                    assert_reports(info["final_info"], agent, i, turn[4])
                else:
                    assert "final_obs" not in info or not info["_final_obs"][agent][i]
                    assert_reports(info, agent, i, turn[4])
            if over and mode == "SameStep":
                turns, seen[i] = {}, loop.reset()
            present = {a for a in envs.possible_agents if info["present"][a][i]}
            assert present == {*loop.env.agents, *turns}
            if over and mode == "Disabled":
                for agent, turn in turns.items():
                    assert_shows(envs, agent, row_of(obs[agent], i), turn[0])
                seen[i] = loop.reset()
        if mode == "Disabled":
            obs, info = envs.reset(mask=info["episode_over"])
    return episodes


@pytest.mark.parametrize("factory", [Visitors, Knockout])
def test_agents_that_come_and_go(make_multi, factory, mode):
    assert compare(make_multi(factory, 4, autoreset_mode=mode), factory, 60) > 15


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_mpe_on_workers(make_multi, backend):
    factory = functools.partial(simple_spread_v4.parallel_env, max_cycles=6)
    envs = make_multi(factory, 3, backend=backend, num_workers=2, autoreset_mode="SameStep")
    assert compare(envs, factory, 20) > 3


@pytest.mark.parametrize("form", ["parallel_env", "env"])
def test_mpe_with_unlike_agents(make_multi, form, mode):
    build = getattr(simple_speaker_listener_v4, form)
    factory = functools.partial(build, max_cycles=4, continuous_actions=mode == "SameStep")
    envs = make_multi(factory, 2, autoreset_mode=mode)
    assert envs.turn_based == (form == "env")
    assert compare(envs, factory, 30) > 2


@pytest.mark.parametrize("name", ["tictactoe_v3", "connect_four_v3"])
def test_board_games(make_multi, name, mode):
    assert compare(make_multi(classic(name), 2, autoreset_mode=mode), classic(name), 70) > 1


def test_mpe_with_noise_cannot_be_saved(make_multi):
    def noisy(env):
        env.unwrapped.world.agents[0].u_noise = 0.1
        return env

    envs = make_multi(simple_spread_v4.parallel_env, wrappers=[noisy])
    envs.step(choose(envs, envs.reset(seed=0)[1], np.random.default_rng(0)))
    with pytest.raises(ValueError, match=r"np\.random"):
        envs.snapshot()


def test_chess(make_multi):
    assert compare(make_multi(classic("chess_v6"), 2), classic("chess_v6"), 15) == 0


@pytest.mark.parametrize("factory", [simple_spread_v4.parallel_env, classic("tictactoe_v3")])
def test_a_snapshot_of_a_real_env_repeats_its_future(make_multi, factory):
    def play(envs):
        rng, history = np.random.default_rng(1), []
        _, info = envs.reset(mask=[False, False])
        for _ in range(30):
            *results, info = envs.step(choose(envs, info, rng))
            history.append(results)
        return history

    envs, others = make_multi(factory, 2), make_multi(factory, 2)
    _, info = envs.reset(seed=0)
    obs, *_ = envs.step(choose(envs, info, np.random.default_rng(0)))
    snapshot, future = envs.snapshot(), play(envs)
    for pool in envs, others:
        np.testing.assert_equal(pool.restore(snapshot), obs)
        np.testing.assert_equal(play(pool), future)
