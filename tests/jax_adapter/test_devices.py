"""Programs on several devices, and on other platforms than the CPU."""

import threading
import time

import jax
import numpy as np
import pytest
from support.envs import Counter


def test_two_devices_give_what_one_does(run_script):
    script = """
    import gymnasium, jax, jax.numpy as jnp, numpy as np
    import manyenv
    from jax.sharding import AxisType, NamedSharding, PartitionSpec

    def play(sim, seed, actions):
        def turn(state, _):
            state, ts = sim.step(state, actions)
            return state, ts.obs

        return jax.lax.scan(turn, sim.init(seed)[0], length=12)[1]

    pure = manyenv.to_jax(manyenv.make("CartPole-v1", 4))
    host = manyenv.to_jax(manyenv.make(lambda: gymnasium.make("CartPole-v1"), 4, backend="inline"))
    seeds, actions = jnp.arange(0, 40, 10), jnp.array([0, 1, 1, 0])
    runs = [
        (jax.jit(lambda a: play(host, 3, a)), actions),
        (jax.vmap(pure.init), seeds),
        (jax.jit(jax.vmap(lambda seed: play(pure, seed, actions))), seeds),
    ]
    for function, argument in runs:
        expected = jax.device_get(function(argument))
        for kinds in (AxisType.Auto,), None:  # Newer JAX makes axes explicit by default.
            mesh = jax.make_mesh((2,), ("d",), axis_types=kinds)
            got = function(jax.device_put(argument, NamedSharding(mesh, PartitionSpec("d"))))
            np.testing.assert_equal(jax.device_get(got), expected)
    print(AxisType.Auto in mesh.axis_types or len(got.addressable_shards[0].data) == 2)
    """
    assert run_script(script, XLA_FLAGS="--xla_force_host_platform_device_count=2") == "True"


@pytest.mark.parametrize("env", ["CartPole-v1", Counter])
def test_each_platform_gets_its_own_kind_of_call(make_sim, env):
    traced = jax.jit(make_sim(env, 2).init).trace(0)
    text = traced.lower(lowering_platforms=("cpu",)).as_text()
    assert ("custom_call @manyenv_" in text, "callback" in text) == (True, False)
    # JAX gets as far as a callback, which it can write only for a device that it has.
    with pytest.raises(ValueError, match="platform") as caught:
        traced.lower(lowering_platforms=("cuda",))
    assert "emit_python_callback" in [entry.name for entry in caught.traceback]


def test_close_waits_for_the_program_of_another_thread(make_sim):
    started, results = threading.Event(), []

    class Slow(Counter):
        def step(self, action):
            started.set()
            time.sleep(0.002)
            return super().step(action)

    sim = make_sim(Slow, 1)

    def turn(state, _):
        state, ts = sim.step(state, np.zeros(1, int))
        return state, ts.valid

    loop = jax.jit(lambda: jax.lax.scan(turn, sim.init(0)[0], length=200)[1].sum())
    thread = threading.Thread(target=lambda: results.append(int(loop())))
    thread.start()
    assert started.wait(60)
    sim.close()
    thread.join()
    assert results == [200]
