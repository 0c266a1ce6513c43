"""Reset options and episode seeds."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.agents import Visitors
from support.levels import CompiledLevels, Levels, draw_of

import manyenv
from manyenv.core.errors import Unsupported


@pytest.mark.parametrize("env", [CompiledLevels, Levels])
def test_options_may_differ_by_row_and_be_traced(make, env):
    sim = manyenv.to_jax(make(env, 3, backend="inline", max_episode_steps=1))
    assert sim.is_pure == (env is CompiledLevels)
    state, shown = sim.init(0, {"level": 7})
    assert shown[:, 1].tolist() == [7, 7, 7]
    state, shown = sim.reset(state, None, options={"level": manyenv.PerEnv([1, 2, 3])})
    assert shown[:, 1].tolist() == [1, 2, 3]

    @jax.jit
    def again(state, levels):
        return sim.reset(state, levels > 4, 0, {"level": levels})

    state, shown = again(state, jnp.array([5, 0, 6]))
    assert shown[:, 1].tolist() == [5, 2, 6]
    assert sim.step(state, jnp.zeros(3, int))[1].obs[:, 1].tolist() == [0, 0, 0]
    with pytest.raises(
        ValueError, match="'level' must be a number, or have an entry for each of 3"
    ):
        sim.init(0, {"level": [1, 2]})


@pytest.mark.parametrize("env", ["CartPole-v1", lambda: gymnasium.make("CartPole-v1")])
def test_floats_that_are_not_traced_keep_every_bit(make, env):
    # In float32, the two bounds would be the same number.
    options = {"low": 0.1, "high": [0.1 + 1e-9, 0.2]}
    sim, plain = manyenv.to_jax(make(env, 2, backend="inline")), gymnasium.make("CartPole-v1")
    state, shown = sim.init(3, options)
    step = sim.step(state, jnp.ones(2, int))[1]
    for row in range(2):
        first, _ = plain.reset(seed=3 + row, options={"low": 0.1, "high": options["high"][row]})
        assert shown[row].tolist() == first.tolist()
        assert step.obs[row].tolist() == plain.step(1)[0].tolist()


def test_a_pure_sim_maps_over_options_and_checks_them(make):
    sim = manyenv.to_jax(make(CompiledLevels, 2))
    shown = jax.vmap(lambda level: sim.init(0, {"level": level})[1])(jnp.arange(3))
    assert shown[..., 1].tolist() == [[0, 0], [1, 1], [2, 2]]
    with pytest.raises(ValueError, match="'level' must fit int64"):
        sim.init(0, {"level": 0.5})
    with pytest.raises(ValueError, match="'level' must fit int64"):
        jax.jit(lambda level: sim.init(0, {"level": level}))(0.5)
    with pytest.warns(UserWarning, match="ignores the reset option 'levle'"):
        sim.init(0, {"levle": 1})


def test_compiled_python_envs_take_the_options_of_the_first_init(make):
    plain = gymnasium.make("CartPole-v1")
    sim = manyenv.to_jax(make(lambda: gymnasium.make("CartPole-v1"), 2, compile=True))
    with pytest.raises(Unsupported, match="one number for each env"):
        sim.init(3, {"low": np.zeros((2, 2))})
    state, shown = sim.init(3, {"low": 0.01, "high": [0.02, 0.03]})
    assert sim.is_pure
    again = jax.jit(lambda options: sim.reset(state, np.array([False, True]), 7, options))
    later, others = again({"low": 0.125, "high": 0.25})
    assert others[0].tolist() == shown[0].tolist()
    for start, obs, seed, low, high in (
        (later, others, 8, 0.125, 0.25),
        (state, shown, 4, 0.01, 0.03),
        (*sim.init(0), 1, -0.05, 0.05),
    ):
        first, _ = plain.reset(seed=seed, options={"low": low, "high": high})
        assert obs[1].tolist() == first.tolist()
        assert sim.step(start, jnp.ones(2, int))[1].obs[1].tolist() == plain.step(1)[0].tolist()
    lanes = jax.vmap(lambda low: sim.init(0, {"low": low, "high": low})[1])(jnp.array([0.5, 1.0]))
    assert lanes[:, 0, 0].tolist() == [0.5, 1]
    with pytest.raises(Unsupported, match=r"first init\(\) \(high: float, low: float\)"):
        sim.init(0, {"low": 0.0})


def test_options_that_do_not_compile_leave_the_sim_as_it_was(make):
    class Noisy(Levels):
        def reset(self, *, seed=None, options=None):
            if options:
                self.level = np.random.randint(options["level"])
            return super().reset(seed=seed)

    sim = manyenv.to_jax(make(Noisy, 2, compile=True))
    with pytest.raises(Unsupported, match="must compile a reset with options"):
        sim.init(0, {"level": 1})
    state, _ = sim.init(5)
    for _ in range(2):
        assert sim.step(state, jnp.zeros(2, int))[1].obs[0, 2] == 1


@pytest.mark.parametrize("settings", [{"env": CompiledLevels}, {"env": Levels, "compile": True}])
def test_episode_seeds_and_kept_options(make, settings):
    envs = make(num_envs=2, episode_seeds=True, **settings)
    envs.set_reset_options({"level": 4})
    sim = manyenv.to_jax(envs)
    state, shown = sim.init(0, {"level": 1})
    _, steps = jax.lax.scan(lambda state, _: sim.step(state, jnp.zeros(2, int)), state, length=9)
    for obs, info in (steps.obs, steps.info), (steps.final_obs, steps.info["final_info"]):
        draws = np.vectorize(draw_of)(info["episode_seed"])
        assert obs[..., 0].tolist() == draws.astype(np.float32).tolist()
    assert (shown[:, 1].tolist(), steps.obs[-1, :, 1].tolist()) == ([1, 1], [4, 4])
    result = sim.evaluate(lambda obs: (obs[:, 1] == 4).astype(int), 3)
    expected = [(draw_of(seed) + 1) * n for seed, n in enumerate(result.lengths)]
    np.testing.assert_allclose(result.returns, expected)


def test_agents_have_episode_seeds():
    settings = {"backend": "inline", "episode_seeds": range(9), "env_kwargs": {"length": 1}}
    with manyenv.to_jax(manyenv.make_multi(Visitors, 2, **settings)) as sim:
        state, shown = sim.init(50)
        info = sim.step(state, {agent: jnp.zeros(2, int) for agent in shown})[1].info
        assert info["episode_seed"].tolist() == [2, 3]
        assert info["final_info"]["episode_seed"].tolist() == [50, 51]
