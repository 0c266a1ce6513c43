import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.jax_envs import Depot, python_depot

import manyenv


def shopkeeper(obs):
    """Works on NumPy's arrays and on JAX's, with no arithmetic that could round differently."""
    order = (obs["stock"] < 1) * 1
    return {"order": order, "price": (obs["clock"][0] % 3 + 1) * 0.25}


def assert_same(found, expected, dtype=np.float64):
    assert found.returns.dtype == dtype
    np.testing.assert_array_equal(found.returns, expected.returns.astype(dtype))
    for name in "lengths", "seeds", "capped":
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize(
    ("env", "rows", "episodes", "cap"),
    [(Depot, 4, 25, None), (Depot, 4, 3, 2), (python_depot, 3, 25, 4)],
)
def test_it_equals_the_numpy_form_to_the_last_bit(make, make_sim, env, rows, episodes, cap):
    seed, settings = 2**64 - 2, {"max_episode_steps": cap}
    reference = make(env, 2, backend="inline")
    expected = manyenv.evaluate(reference, shopkeeper, episodes, seed, progress=False, **settings)
    sim = make_sim(env, rows)
    found = sim.evaluate(shopkeeper, episodes, seed, **settings)
    assert_same(found, expected)
    assert found.capped.any() == bool(cap)
    assert found.confidence_interval == expected.confidence_interval


def test_inside_jit_and_vmap(make, make_sim):
    sim = make_sim(Depot, 4)

    @jax.jit
    @jax.vmap
    def evaluate(seed):
        result = sim.evaluate(shopkeeper, 9, seed)
        return result, result.mean

    results, means = evaluate(jnp.array([0, 2**31 - 1]))
    expected = manyenv.evaluate(make(Depot, 1), shopkeeper, 9, 2**31 - 1, progress=False)
    assert_same(jax.tree.map(lambda x: x[1], results), expected, np.float32)
    assert means[1] == pytest.approx(expected.mean)


def test_a_recurrent_policy_and_the_sim_afterwards(make, make_sim, fails):
    def zigzag(obs, count, starts):
        count = count * ~starts + 1
        return count // 3 % 2, count

    memory = np.zeros(3, np.int32)
    sim = make_sim(lambda: gymnasium.make("CartPole-v1"), 3)
    before, _ = sim.init(0)
    found = jax.jit(lambda memory: sim.evaluate(zigzag, 10, 5, state=memory))(memory)
    envs = make("CartPole-v1", 3)
    assert_same(found, manyenv.evaluate(envs, zigzag, 10, 5, state=memory), np.float32)
    fails("stale", sim.step, before, [0, 0, 0])
    _, ts = jax.lax.scan(sim.step, sim.init(0)[0], np.zeros((25, 3), np.int32))
    assert (ts.terminated.sum(0) >= 2).all()


def test_envs_that_cannot_rest(make):
    def build():
        factories = [lambda: gymnasium.make("CartPole-v1")] * 3
        return make(gymnasium.vector.SyncVectorEnv(factories, autoreset_mode="Disabled"))

    def policy(obs):
        return obs[:, 2] > 0

    envs = build()
    assert "rest" not in envs.capabilities
    assert_same(manyenv.to_jax(envs).evaluate(policy, 7), manyenv.evaluate(build(), policy, 7))


def test_bad_arguments(make_sim):
    sim = make_sim(Depot, 4)
    with pytest.raises(ValueError, match="episodes must be at least 1"):
        sim.evaluate(shopkeeper, 0)
    with pytest.raises(ValueError, match="seeds must be at least 0"):
        sim.evaluate(shopkeeper, 1, -1)
    with pytest.raises(ValueError, match="inside jit, the seeds must fit uint32"):
        jax.jit(lambda: sim.evaluate(shopkeeper, 2, 2**32 - 1))()


def test_it_traces_under_strict_promotion(make_sim):
    sim = make_sim("CartPole-v1", 2)
    with jax.numpy_dtype_promotion("strict"):
        found = jax.eval_shape(lambda: sim.evaluate(lambda obs: obs[:, 2] > 0, 3))
    assert found.returns.shape == (3,)
