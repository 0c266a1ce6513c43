"""A multi-agent sim gives what the pool itself gives."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pettingzoo
import pytest
from mpe2 import simple_speaker_listener_v4
from support.agents import Knockout, Talkers, Visitors

import manyenv
from manyenv import PerEnv

TICTACTOE = functools.partial(pettingzoo.make, "aec", "classic/tictactoe_v3")
UNLIKE = functools.partial(simple_speaker_listener_v4.parallel_env, max_cycles=4)
FAULTY = {"env_kwargs": {"fault": PerEnv([None, "raise", None])}, "on_error": "restart"}


def policy(obs):
    """For NumPy and JAX alike."""

    def act(batch):
        if isinstance(batch, dict):
            return batch["action_mask"].argmax(1)
        return (batch[:, 0] > 1) + 1 * (batch[:, -1] > 0.5)

    return {agent: act(batch) for agent, batch in obs.items()}


def assert_close(got, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-6), got, expected)


@pytest.mark.parametrize(
    ("factory", "settings"),
    [
        (Visitors, {"state": True, "episode_stats": True}),
        (Visitors, FAULTY),
        (Knockout, {"episode_stats": True}),
        (TICTACTOE, {}),
        (UNLIKE, {"state": True}),
    ],
)
def test_a_scan_equals_the_pool(make_multi, factory, settings):
    envs = make_multi(factory, 3, autoreset_mode="SameStep", **settings)
    sim = manyenv.to_jax(make_multi(factory, 3, **settings))

    def turn(carry, _):
        state, ts = sim.step(carry[0], policy(carry[1]))
        return (state, ts.obs), ts

    steps = jax.jit(lambda seed: jax.lax.scan(turn, sim.init(seed), length=14)[1])(3)
    steps, (obs, _) = jax.device_get(steps), envs.reset(seed=3)
    for t in range(14):
        ts = jax.tree.map(lambda array: array[t], steps)  # noqa: B023
        obs, *outcomes, info = envs.step(policy(obs))
        assert_close([*ts[:4], ts.valid], [obs, *outcomes, info["valid"]])
        for key in {"present", "active", "episode_over", "action_mask", "state", "restarted"}:
            if key in info:
                assert_close(ts.info[key], info[key])
        for agent in envs.possible_agents:
            for row in (outcomes[1][agent] | outcomes[2][agent]).nonzero()[0]:
                last = jax.tree.map(lambda array: array[row], ts.final_obs[agent])  # noqa: B023
                assert_close(last, info["final_obs"][agent][row])
            if "episode" in info:
                del info["episode"][agent]["t"]
        if "episode" in info:
            assert_close(*([i["episode"], i["_episode"]] for i in (ts.info, info)))
        for row in info.get("_final_state", np.zeros(0)).nonzero()[0]:
            assert_close(ts.info["final_state"][row], info["final_state"][row])
    assert steps.info["episode_over"].any(0).all()


def test_declared_infos_masks_and_resets(make_multi):
    envs = make_multi(Visitors, 2, env_kwargs={"length": 3})
    sim = manyenv.to_jax(envs, info={"guest": {"t": np.int32}, "host": {"t": np.int32}})
    state, obs = sim.init(0)
    for mask in [True, True], [True, False], [True, True]:
        state, ts = sim.step(state, policy(obs), jnp.array(mask))
    assert ts.info["host"]["t"].tolist() == [0, 2]
    assert ts.info["final_info"]["host"]["t"].tolist() == [3, 2]
    assert ts.info["final_info"]["guest"]["_t"].tolist() == [False, True]
    state, obs = sim.reset(state, jnp.array([False, True]))
    assert obs["host"][:, 0].tolist() == [0, 0]


def test_first_ready_and_disabled(make_multi):
    sim = manyenv.to_jax(
        make_multi(Visitors, 4, batch_size=2, env_kwargs={"length": 1}), "Disabled"
    )
    state, obs = sim.init(0)
    state, ts = sim.recv(sim.send(state, jax.tree.map(lambda a: a[:2], policy(obs)), [3, 1]))
    assert ts.env_id.tolist() == [3, 1]
    assert ts.info["episode_over"].all()
    assert ts.final_obs["host"][:, 0].tolist() == [1, 1]


@pytest.mark.parametrize("factory", [Visitors, Knockout, TICTACTOE])
def test_evaluate_equals_the_pools(make_multi, factory):
    expected = manyenv.evaluate(make_multi(factory, 2), policy, 7, 5, progress=False)
    sim = manyenv.to_jax(make_multi(factory, 3))
    got, traced = sim.evaluate(policy, 7, 5), jax.jit(lambda s: sim.evaluate(policy, 7, s))(5)
    for agent, result in expected.items():
        np.testing.assert_equal(vars(got[agent]), vars(result))
        assert_close(traced[agent].returns, result.returns)


def test_what_is_refused(make_multi):
    with pytest.raises(TypeError, match="leave out flatten"):
        manyenv.to_jax(make_multi(Visitors).flatten())
    with pytest.raises(ValueError, match=r"cannot hold observation\['host'\]\['word'\]"):
        manyenv.to_jax(make_multi(Talkers))
    with pytest.raises(ValueError, match="must all be strings"):
        manyenv.to_jax(make_multi(Knockout), info={0: {"id": int}})
