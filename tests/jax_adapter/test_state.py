"""Compiled envs are pure. Other pools take each state once."""

import gc
import pickle
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from support.envs import Counter, Echo, Scripted, sleep_for
from support.jax_envs import Depot, depot_actions

import manyenv


def assert_equal(one, other):
    jax.tree.map(np.testing.assert_array_equal, one, other)


def rollout(sim, state, steps=20):
    return jax.lax.scan(sim.step, state, depot_actions(steps, sim.num_envs))


def test_an_old_state_gives_the_same_again(make_sim):
    sim, actions = make_sim(Depot, 3), depot_actions(3)
    state, _ = sim.init(0)
    saved = pickle.dumps(jax.device_get(state))
    first = sim.step(state, actions)
    rollout(sim, state)
    assert_equal(sim.step(state, actions), first)
    assert [leaf.dtype for leaf in jax.tree.leaves(state)] == [np.uint32]
    assert_equal(make_sim(Depot, 3).step(pickle.loads(saved), actions), first)

    @jax.jit
    def branch(state):
        moved, _ = sim.step(state, actions)
        return sim.step(moved, actions), sim.reset(moved, None), sim.step(state, actions)

    assert_equal(branch(state)[2], first)
    assert_equal(jax.jit(sim.step, donate_argnums=0)(state, actions), first)


def test_the_program_has_no_python_and_outlives_its_pool():
    with manyenv.to_jax(manyenv.make(Depot, 3)) as sim:
        lowered = jax.jit(lambda seed: rollout(sim, sim.init(seed)[0])[1]).lower(0)
        assert "callback" not in lowered.as_text()
        assert "manyenv_host" not in lowered.as_text()
        program = lowered.compile()
        expected = jax.device_get(program(4))
    sim = None
    gc.collect()
    assert_equal(program(4), expected)


def test_vmap_over_seeds_and_over_actions(make_sim, fails):
    sim = make_sim(Depot, 3)
    play = jax.jit(lambda seed: rollout(sim, sim.init(seed)[0]))
    mapped = jax.vmap(jax.vmap(play))(jnp.array([[0, 10, 20], [30, 40, 50]]))
    for index, seed in ((0, 0), 0), ((1, 1), 40), ((1, 2), 50):
        assert_equal(jax.tree.map(lambda x, i=index: np.asarray(x)[i], mapped), play(seed))

    state, plans = sim.init(0)[0], depot_actions(4, 3)
    try_each = jax.jit(jax.vmap(sim.step, (None, 0)))
    last = jax.tree.map(lambda x: np.asarray(x)[3], (plans, try_each(state, plans)))
    assert_equal(last[1], sim.step(state, last[0]))
    plans["price"][2, 1] = np.nan
    fails("env 1: .* is NaN", try_each, state, plans)


def test_long_steps_are_shared_between_threads(make, fails):
    rows = 30_001
    envs, reference = (
        make(Depot, rows, backend="threads", num_workers=3, autoreset_mode="SameStep") for _ in "ab"
    )
    envs.set_attr("trace", 2.0**-1060)
    sim = manyenv.to_jax(envs)
    actions = depot_actions(8, rows)
    state, ts = jax.lax.scan(sim.step, sim.init(0)[0], actions)
    reference.reset(seed=0)
    for t in range(8):
        obs, *_ = reference.step({key: value[t] for key, value in actions.items()})
        assert_equal(np.asarray(ts.obs["stock"])[t], obs["stock"].astype(np.float32))
    assert ts.obs["clock"][1].all()
    actions = depot_actions(rows)
    actions["price"][29_000] = 101
    fails("env 29000 failed", sim.step, state, actions)


def test_a_sims_threads_end_with_it_and_its_jitted_functions_still_run(make):
    def helpers():
        return {thread for thread in threading.enumerate() if thread.name == "manyenv-kernel"}

    before = helpers()
    sim = manyenv.to_jax(make(Depot, 5000, num_workers=7))
    state, roll = sim.init(0)[0], jax.jit(lambda state: rollout(sim, state))
    shared = jax.block_until_ready(roll(state))
    assert len(helpers() - before) == 6
    sim.close()
    assert helpers() <= before
    assert_equal(roll(state), shared)


def test_the_pool_no_longer_reaches_pure_envs(make):
    envs = make(Depot, 3)
    manyenv.to_jax(envs)
    with pytest.raises(ValueError, match=r"Set attributes before to_jax\(\)"):
        envs.set_attr("risk", 1.0)


def test_a_state_of_other_envs_is_refused(make_sim, fails):
    sim = make_sim(Depot, 3)
    state, _ = sim.init(0)
    fails("does not come from a sim of these envs", sim.step, 0 * state, depot_actions(3))
    with pytest.raises(ValueError, match="the state must be what init"):
        sim.step(state[1:], depot_actions(3))


def test_a_stale_state_is_an_error(make_sim, fails):
    sim, actions = make_sim(Counter, 2, env_kwargs={"length": 9}), np.zeros(2, np.int32)
    old, _ = sim.init(0)
    new, _ = sim.step(old, actions)
    fails("stale", sim.step, old, actions)
    fails("stale", make_sim(Counter, 2).step, new, actions)
    new, ts = sim.step(new, actions)
    assert ts.obs[:, 1].tolist() == [2, 2]
    # The same call twice must not be merged into one that passes.
    fails("stale", jax.jit(lambda s: (sim.step(s, actions), sim.step(s, actions))), new)
    with pytest.raises(ValueError, match="vmap needs a state that JAX can copy"):
        jax.vmap(sim.init)(jnp.arange(2))


def test_calls_whose_results_are_unused_still_happen(make):
    envs = make(Counter, 2, backend="inline", env_kwargs={"length": 99})
    sim = manyenv.to_jax(envs)

    @jax.jit
    def run():
        jax.lax.fori_loop(0, 7, lambda _, state: sim.step(state, [0, 1])[0], sim.init(0)[0])

    run()
    assert envs.get_attr("counts")[0].tolist() == [1, 7]


def test_closing_waits_for_a_program_in_the_background(make_sim, fails):
    closed = []
    hooks = {"on_step": sleep_for(0.01), "on_close": lambda: closed.append(time.time())}
    sim = make_sim(lambda: Scripted(**hooks), 1)
    state, ts = jax.lax.scan(sim.step, sim.init(0)[0], jnp.zeros((10, 1), int))
    sim.close()
    assert closed
    assert ts.valid.all()
    fails("the pool is closed", sim.step, state, [0])


def test_ctrl_c_stops_a_program_and_a_script_may_end_while_one_runs(run_script):
    script = """
        import os, signal, sys, threading
        import gymnasium
        import manyenv
        assert "jax" not in sys.modules
        import jax
        import numpy as np

        envs = manyenv.make(lambda: gymnasium.make("CartPole-v1"), 2, backend="inline")
        sim = manyenv.to_jax(envs)

        def turn(_, carry):
            # The signal will most likely come between two calls, while this runs.
            x = jax.lax.fori_loop(0, 100_000, lambda _, x: jax.numpy.sin(x), carry[1])
            return sim.step(carry[0], jax.numpy.full(2, x > 0))[0], x

        run = jax.jit(lambda state, turns: jax.lax.fori_loop(0, turns, turn, (state, 1.0)))
        state, _ = jax.block_until_ready(run(sim.init(0)[0], 1))
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            jax.block_until_ready(run(state, 200))
        except (KeyboardInterrupt, jax.errors.JaxRuntimeError, ValueError) as error:
            print("KeyboardInterrupt" in repr(error))
        jax.lax.scan(sim.step, sim.init(0)[0], np.zeros((2000, 2), np.int32))
    """
    assert run_script(script) == "True"


def test_a_sim_keeps_its_mode_when_another_is_built_on_its_pool(make):
    envs = make(Counter, 1, backend="inline", env_kwargs={"length": 2})
    sim = manyenv.to_jax(envs)
    state, _ = jax.block_until_ready(sim.step(sim.init(0)[0], [0]))
    manyenv.to_jax(envs, "Disabled")
    _, ts = sim.step(state, [0])
    assert (ts.final_obs[0, 1], ts.obs[0, 1]) == (2, 0)


def test_a_sim_gets_its_infos_though_another_on_its_pool_reads_none(make):
    envs = make(Scripted, 1, backend="inline", env_kwargs={"info": {"lives": 3}})
    reader, other = manyenv.to_jax(envs, info={"lives": int}), manyenv.to_jax(envs)
    state, _ = other.step(other.init(0)[0], [0])
    assert reader.step(state, [0])[1].info["lives"].tolist() == [3]


def test_a_call_with_very_many_arrays(make_sim):
    space = spaces.Tuple([spaces.Discrete(100)] * 70)
    sim, actions = make_sim(lambda: Echo(space), 1), tuple(np.arange(70)[:, None])
    assert_equal(sim.step(sim.init(0)[0], actions)[1].final_obs, actions)
