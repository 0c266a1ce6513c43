"""A sim gives the episodes of the NumPy interface, on either path."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from support.envs import NESTED, Counter, Echo, lengths
from support.jax_envs import DEPOT_INFO, Depot, depot_actions, python_depot

import manyenv
from manyenv.adapters.jax import ffi
from manyenv.adapters.jax.c_header import Header

ROWS, STEPS = 5, 30
PARAMETERS = {"risk": manyenv.PerEnv([0.0, 0.1, 0.2, 0.3, 0.9])}


def assert_same(found, expected):
    def compare(got, wanted):
        narrowed = jnp.asarray(wanted)
        assert got.dtype == narrowed.dtype
        np.testing.assert_array_equal(got, narrowed)

    jax.tree.map(compare, found, expected)


def at(tree, index):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index], tree)


def play_both(make, env, mode, backend="inline"):
    """Masked steps and masked resets, some with seeds, in a scan and in a Python loop."""
    reference, envs = (
        make(env, ROWS, env_kwargs=PARAMETERS, episode_stats=True, **settings)
        for settings in ({"backend": "inline", "autoreset_mode": mode}, {"backend": backend})
    )
    for pool in reference, envs:
        pool.set_attr("rates", np.array([3.0, -1.0]), env_ids=[1])
        pool.set_attr("max_episode_steps", 4, env_ids=[0])
        # It halves at each step, through the subnormal floats that XLA would take for zero.
        pool.set_attr("trace", 2.0**-1060)
    sim = manyenv.to_jax(envs, mode, info=DEPOT_INFO)
    assert sim.is_pure == (env is Depot)
    random = np.random.default_rng(1)
    moving, cut = random.random((STEPS, ROWS)) < 0.8, random.random((2, STEPS, ROWS)) < 0.06
    script = depot_actions(STEPS, ROWS), moving, *cut, random.integers(2**31, size=(STEPS, ROWS))

    def turn(state, line):
        actions, moving, cut, seeded, seeds = line
        state, ts = sim.step(state, actions, moving)
        state, _ = sim.reset(state, cut | (mode == "Disabled") & (ts.terminated | ts.truncated))
        state, obs = sim.reset(state, seeded, seeds)
        return state, (ts, obs)

    state, first = sim.init(2**70)
    assert_same(first, reference.reset(seed=2**70)[0])
    _, record = jax.lax.scan(turn, state, script)
    for t in range(STEPS):
        actions, moving, cut, seeded, seeds = at(script, t)
        ts, after_resets = at(record, t)
        obs, reward, terminated, truncated, info = reference.step(actions, moving)
        ended = terminated | truncated
        assert_same(ts[:4], (obs, reward, terminated, truncated))
        assert_same((ts.valid, ts.env_id), (moving, np.arange(ROWS, dtype=np.int32)))
        assert_same(ts.info["day"], info["day"])
        assert_same(ts.info["books"]["worth"], info["books"]["worth"])
        episode = info.get("episode", {"r": np.zeros(ROWS), "l": np.zeros(ROWS, int)})
        assert_same(ts.info["episode"], {"r": episode["r"], "l": episode["l"]})
        for row in range(ROWS):
            was_reset = mode == "SameStep" and ended[row]
            assert_same(
                at(ts.final_obs, row), info["final_obs"][row] if was_reset else at(obs, row)
            )
            if mode == "SameStep":
                day = (info["final_info"] if was_reset else info)["day"][row]
                assert ts.info["final_info"]["day"][row] == day
        reference.reset(mask=cut | (mode == "Disabled") & ended)
        assert_same(after_resets, reference.reset(seed=seeds, mask=seeded)[0])
    ts, _ = record
    assert ts.terminated.any()
    assert (ts.truncated & ~ts.terminated).any()
    assert np.unique(ts.obs["clock"][1]).tolist() == [0, 1]


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
@pytest.mark.parametrize("env", [Depot, python_depot])
def test_a_scan_equals_the_numpy_interface(make, env, mode):
    play_both(make, env, mode)


@pytest.mark.parametrize("env", [Depot, python_depot])
def test_with_x64_and_on_processes(make, x64, env):
    play_both(make, env, "SameStep", backend="processes")


@pytest.mark.parametrize("env", [Depot, python_depot])
def test_an_unknown_ffi_falls_back_with_a_warning(make, monkeypatch, env):
    monkeypatch.setattr(ffi, "installed_header", lambda: Header(""))
    with pytest.warns(UserWarning, match="falls back to Python callbacks"):
        play_both(make, env, "SameStep")


def test_the_fallback_maps_and_refuses_too(make_sim, monkeypatch, fails):
    fast, plans = make_sim(Depot, 3), depot_actions(2, 3)
    state, _ = fast.init(0)
    expected = jax.block_until_ready(jax.vmap(fast.step, (None, 0))(state, plans))
    monkeypatch.setattr(ffi, "installed_header", lambda: Header(""))
    with pytest.warns(UserWarning, match="falls back"):
        try_each = jax.jit(jax.vmap(make_sim(Depot, 3).step, (None, 0)))
    jax.tree.map(np.testing.assert_array_equal, try_each(state, plans), expected)
    plans["price"][1, 2] = np.nan
    fails("env 2: .* is NaN", try_each, state, plans)


def test_every_form_of_seed(make, make_sim):
    sim, reference = make_sim("CartPole-v1", 3), make("CartPole-v1", 3)
    for seed in 2**32 - 2, 2**64 - 1, [5, 2**100, 0], np.random.SeedSequence(4):
        assert_same(sim.init(seed)[1], reference.reset(seed=seed)[0])
    for seed in np.uint32(2**32 - 2), np.array([9, 1, 9], np.int32):
        assert_same(jax.jit(sim.init)(seed)[1], reference.reset(seed=seed)[0])
    one, same, other = (sim.init(jax.random.key(k))[1] for k in (0, 0, 1))
    assert_same(one, same)
    assert len(np.unique(np.stack([one, other]))) == 24


def test_a_traced_seed_of_64_bits(make, make_sim, x64):
    _, obs = jax.jit(make_sim("CartPole-v1", 3).init)(2**40 - 1)
    assert_same(obs, make("CartPole-v1", 3).reset(seed=2**40 - 1)[0])


def test_nested_spaces_of_python_envs(make, make_sim):
    sim, reference = (
        make_sim(lambda: Echo(NESTED), 3, mode="Disabled"),
        make(lambda: Echo(NESTED), 3),
    )
    state, obs = sim.init(0)
    assert_same(obs, reference.reset(seed=0)[0])
    actions = reference.action_space.sample()
    assert_same(sim.step(state, actions)[1].obs, actions)


def test_an_info_that_only_some_rows_give(make_sim):
    class Sparse(Counter):
        def step(self, action):
            *outcome, _ = super().step(action)
            return *outcome, {"pair": [1, 2], "episode": 7} if action else {"text": "no"}

    wanted = {"pair": jax.ShapeDtypeStruct((2,), np.int8), "episode": int}
    sim = make_sim(Sparse, 2, info=wanted, episode_stats=True)
    with pytest.warns(UserWarning, match="clashes"):
        info = jax.device_get(sim.step(sim.init(0)[0], [0, 1])[1].info)
    assert info["pair"].tolist() == [[0, 0], [1, 2]]
    assert info["_pair"].tolist() == info["_env_episode"].tolist() == [False, True]
    assert info["env_episode"].tolist() == [0, 7]


@pytest.mark.parametrize(
    ("env", "rows"),
    [("HalfCheetah-v5", 3), ("ALE/Pong-v5", 2), ("batched", 130), ("vector", 2)],
)
def test_other_sources(make, env, rows):
    def build():
        if env == "batched":
            from batched import Homing

            return make(Homing, rows, autoreset_mode="SameStep")
        if env == "vector":
            factories = [lambda: gymnasium.make("CartPole-v1")] * rows
            vector = gymnasium.vector.SyncVectorEnv(factories, autoreset_mode="SameStep")
            return make(vector, autoreset_mode="SameStep")
        return make(env, rows, autoreset_mode="SameStep", max_episode_steps=5)

    sim, reference = manyenv.to_jax(build()), build()
    reference.action_space.seed(0)
    actions = np.stack([reference.action_space.sample() for _ in range(12)])
    state, first = sim.init(3)
    assert_same(first, reference.reset(seed=3)[0])
    _, record = jax.lax.scan(sim.step, state, actions)
    for t in range(12):
        assert_same(at(record, t)[:4], reference.step(actions[t])[:4])


def test_first_ready_batches(make_sim, fails):
    sim = make_sim(Counter, 4, batch_size=2, backend="threads", env_kwargs=lengths(2, 3, 4, 5))
    state, _ = sim.init(0)
    fails("batch_size=2 rows, but 0 are in flight", sim.recv, state)

    def turn(state, _):
        state, ts = sim.recv(state)
        return sim.send(state, jnp.zeros(2, int), ts.env_id), ts

    state, ts = jax.lax.scan(turn, sim.send(state, jnp.zeros(4, int)), length=40)
    ts = jax.device_get(ts)
    for row in range(4):
        mine = ts.env_id == row
        steps = np.arange(mine.sum()) % (row + 2) + 1
        assert len(steps)
        assert ts.final_obs[mine][:, 1].tolist() == steps.tolist()
        assert ts.terminated[mine].tolist() == (steps == row + 2).tolist()
    fails("already in flight", sim.send, state, [0], [0])
    state, _ = sim.init(0)
    assert sim.step(state, [0] * 4)[1].valid.all()


def test_compiled_envs_with_a_batch_size_keep_their_state_outside(make, make_sim):
    sim, reference = make_sim("CartPole-v1", 4, batch_size=2), make("CartPole-v1", 4)
    assert not sim.is_pure
    _, ts = sim.recv(sim.send(sim.init(0)[0], [1, 1], [3, 1]))
    reference.reset(seed=0)
    assert sorted(ts.env_id.tolist()) == [1, 3]
    assert_same(ts.obs, reference.step([1] * 4)[0][np.asarray(ts.env_id)])


def test_booleans_as_observations_and_actions(make_sim):
    sim = make_sim(lambda: Echo(spaces.Box(0, 1, (2,), np.bool_)), 1, mode="Disabled")
    assert sim.step(sim.init(0)[0], [[1, 0]])[1].obs.tolist() == [[True, False]]
