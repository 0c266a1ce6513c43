"""A compiled multi-agent pool gives exactly what the Python pool gives."""

import functools
import logging

import jax
import numpy as np
import pettingzoo
import pytest
from pettingzoo.utils.env_logger import EnvLogger
from support.agents import Knockout, Talkers, Visitors
from support.compare import assert_same
from support.dict_envs import play as play_polled
from support.unruly import FAULTS, SOUND, Habit, Unruly

import manyenv
from manyenv import PerEnv

# Each of these is compiled once, and then found in the cache.
VISITORS = {"factory": Visitors, "state": True, "max_episode_steps": 6}
KNOCKOUT = {"factory": Knockout, "state": True, "max_episode_steps": 7, "env_kwargs": {"stake": 2}}
UNRULY = {
    "factory": Unruly,
    "num_envs": len(Habit),
    "state": True,
    "env_kwargs": {"habit": PerEnv(list(Habit))},
}


def classic(name, kind="aec", **kwargs):
    return functools.partial(pettingzoo.make, kind, f"classic/{name}", **kwargs)


@pytest.fixture
def both(make_multi):
    def build(backend="inline", num_envs=5, **settings):
        compiled = make_multi(num_envs=num_envs, compile=True, backend=backend, **settings)
        assert "compiled Python" in repr(compiled)
        return compiled, make_multi(num_envs=num_envs, **settings)

    return build


def play(envs, steps, seed=0, legal=True):
    """A fifth of the envs rest at each step. Without a seed, it goes on from where they are."""
    rng = np.random.default_rng(0)
    start = {"mask": np.zeros(envs.num_envs, bool)} if seed is None else {"seed": seed}
    results = [envs.reset(**start)]
    for _ in range(steps):
        actions, masks = {}, results[-1][-1].get("action_mask", {}) if legal else {}
        for agent, space in envs.single_action_spaces.items():
            liking = rng.random((envs.num_envs, space.n)) + masks.get(agent, 0)
            actions[agent] = liking.argmax(1) + space.start
        results.append(envs.step(actions, mask=rng.random(envs.num_envs) < 0.8))
        if envs.autoreset_mode.value == "Disabled":
            results.append(envs.reset(mask=results[-1][-1]["episode_over"]))
    return results


def episodes_in(results):
    return sum(np.sum(result[-1].get("episode_over", 0)) for result in results)


@pytest.mark.parametrize("settings", [VISITORS, KNOCKOUT], ids=["visitors", "knockout"])
def test_agents_that_come_and_go(both, settings, mode):
    compiled, python = both(**settings, autoreset_mode=mode)
    expected = play(python, 60)
    assert_same(play(compiled, 60), expected)
    assert_same(compiled.state(), python.state())
    assert episodes_in(expected) > 20


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_visitors_on_workers(both, backend):
    compiled, python = both(backend, 70, **VISITORS, num_workers=2, autoreset_mode="SameStep")
    assert_same(play(compiled, 12), play(python, 12))


def test_first_ready_batches(make_multi):
    envs = make_multi(**VISITORS, num_envs=4, compile=True, batch_size=2, backend="threads")
    envs.async_reset(0)
    for _ in range(10):
        obs, *_, info = envs.recv()
        assert_same(obs["host"][:, :1], info["state"])
        envs.send(dict.fromkeys(obs, np.ones(2, int)), info["env_id"])


def test_unusual_results_and_restarts(both, mode):
    compiled, python = both(**UNRULY, on_error="restart", autoreset_mode=mode)
    expected = play(python, 7)
    assert_same(play(compiled, 7), expected)
    restarted = np.any([result[-1]["restarted"] for result in expected if len(result) == 5], 0)
    assert restarted.tolist() == [habit not in SOUND for habit in Habit]


def test_a_fault_is_told_in_the_same_words(both):
    def error_of(envs, habit):
        envs.reset(seed=0, options={"t": 1})
        actions = dict.fromkeys(envs.possible_agents, np.ones(len(Habit), int))
        with pytest.raises(manyenv.EnvError) as caught:
            envs.step(actions, mask=[each is habit for each in Habit])
        return str(caught.value).partition("\n")[0], caught.value.env_id

    compiled, python = both(**UNRULY)
    for habit in FAULTS:
        assert error_of(compiled, habit) == error_of(python, habit)


@pytest.mark.parametrize("settings", [VISITORS, KNOCKOUT], ids=["visitors", "knockout"])
def test_either_kind_of_pool_loads_the_snapshots_of_the_other(both, settings):
    pools = both(**settings)
    for source, target in pools, pools[::-1]:
        play(source, 5, seed=3)
        play(target, 2)
        snapshot, expected = source.snapshot(), play(source, 20, None)
        target.restore(snapshot)
        assert_same(play(target, 20, None), expected)
    assert "Compiles since then" not in pools[0].explain()


def test_sb3_over_the_flattened_pool(both):
    def run(pool):
        envs = manyenv.to_sb3(pool.flatten())
        envs.seed(7)
        results = [envs.reset(), *(envs.step(np.ones(envs.num_envs, int)) for _ in range(12))]
        for info in (info for *_, infos in results[1:] for info in infos):
            info.get("episode", {}).pop("t", None)
        return results

    np.testing.assert_equal(*map(run, both(**VISITORS)))


def test_poll(both):
    def run(pool):
        with manyenv.to_poll(pool, seed=0) as poller:
            return play_polled(poller, lambda env, agent, obs: int(obs[1] * 99) % 3, episodes=2)

    np.testing.assert_equal(*map(run, both(**KNOCKOUT)))


def test_jax(both):
    def run(pool):
        sim = manyenv.to_jax(pool)

        def turn(carry, _):
            state, ts = sim.step(carry[0], jax.tree.map(lambda o: 1 * (o[:, 2] > 0.5), carry[1]))
            return (state, ts.obs), (ts.obs, ts.reward, ts.final_obs, ts.valid, ts.info)

        return jax.tree.map(np.asarray, jax.lax.scan(turn, sim.init(0), length=20)[1])

    np.testing.assert_equal(*map(run, both(**VISITORS)))


def test_a_board_game_with_legal_moves_and_illegal_ones(both, caplog):
    compiled, python = both(factory=classic("connect_four_v3"), autoreset_mode="SameStep")
    for legal in True, False:
        logs = []
        for envs in compiled, python:
            EnvLogger.flush()
            logs.append((play(envs, 90, legal=legal), list(EnvLogger.mqueue)))
        assert_same(*logs)
        assert episodes_in(logs[0][0]) > 5
        assert bool(logs[0][1]) != legal
    assert "In a trial it was equal to Python" in compiled.explain()


def test_a_converted_env_that_makes_a_surface_at_each_reset(both):
    factory = classic("rps_v2", "parallel", max_cycles=4, screen_height=56)
    compiled, python = both(factory=factory, num_envs=2, render_mode="rgb_array")
    for _ in range(2):
        assert_same(play(compiled, 9), play(python, 9))
        assert_same(compiled.render(), python.render())
    assert "Compiles since then" not in compiled.explain()


def test_fast_math(make_multi):
    """Nothing in this env rounds otherwise."""
    fast = make_multi(**VISITORS, num_envs=5, compile=True, fast_math=True)
    assert_same(play(fast, 12), play(make_multi(**VISITORS, num_envs=5), 12))


def test_spaces_of_variable_size_stay_in_python(make_multi, caplog):
    with pytest.raises(manyenv.CompileError, match=r"action\['host'\]\[0\] is Text"):
        make_multi(Talkers, compile=True)
    with caplog.at_level(logging.WARNING, "manyenv"):
        assert "left it in Python" in make_multi(Talkers, compile="auto").explain()
    assert "Talkers runs in Python" in caplog.text
