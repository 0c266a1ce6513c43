"""A jitted scan over steps, beside gymnax, EnvPool's `xla()` and our own NumPy interface."""

import warnings

import gymnasium
import numpy as np
from contenders import started
from timing import CORES, Contender

CARTPOLE, CHEETAH = "CartPole-v1", "HalfCheetah-v5"


def measure(results, arguments):
    for n, over_gymnax, over_envpool, over_numpy in (4096, 3, 30, 0.8), (64, 2, 5, 0):
        work = f"Jitted CartPole, {n} envs"
        field = _ours(CARTPOLE, n, steps=128)
        for keys in "threefry2x32", "unsafe_rbg":
            field[f"gymnax ({keys})"] = Contender("groups.jax.gymnax", CARTPOLE, n, keys=keys)
        for threads in sorted({1, CORES}):
            field[f"EnvPool xla ({threads} threads)"] = Contender(
                "groups.jax.envpool", CARTPOLE, n, threads=threads, steps=min(128, 65536 // n)
            )
        speeds = results.race(work, field)
        results.ratio(work, speeds, "gymnax", "gymnax", over_gymnax)
        results.ratio(work, speeds, "EnvPool's xla()", "EnvPool", over_envpool)
        results.ratio(work, speeds, "our NumPy interface", "NumPy", over_numpy)
    work = "Jitted CartPole under compile=True, 1024 envs"
    field = {
        "manyenv": Contender("groups.jax.unchanged", CARTPOLE, 1024, steps=32, compile=True),
        "Python under jit": Contender("groups.jax.unchanged", CARTPOLE, 1024, steps=2),
    }
    results.ratio(work, results.race(work, field), "the same envs in Python", "Python", 0)
    for n in 4096, 64:
        work = f"Jitted CartPole under compile=True, {n} envs"
        field = {
            "manyenv": Contender("groups.jax.unchanged", CARTPOLE, n, steps=128, compile=True),
            "NumPy interface": Contender("groups.jax.unchanged_pool", CARTPOLE, n),
        }
        results.ratio(work, results.race(work, field), "our NumPy interface", "NumPy", 0)
    work = "Jitted HalfCheetah, 16 envs"
    speeds = results.race(work, _ours(CHEETAH, 16, steps=64))
    results.ratio(work, speeds, "our NumPy interface", "NumPy", 0.9)


def _ours(env_id, n, steps):
    return {
        "manyenv": Contender("groups.jax.manyenv", env_id, n, steps=steps),
        "NumPy interface": Contender("manyenv_by_id", env_id, n),
    }


def _scanned(step, state, env_id, n, steps):
    """`step(state, actions) -> state, results`, as a call that makes `steps` of them.

    The results are carried through the loop and out of it, so XLA must make them at every step.
    """
    import jax

    space = gymnasium.vector.utils.batch_space(gymnasium.make(env_id).action_space, n)
    space.seed(0)
    actions = jax.numpy.asarray(np.stack([space.sample() for _ in range(steps)]))

    @jax.jit
    def scan(carry, actions):
        return jax.lax.scan(lambda carry, a: (step(carry[0], a), None), carry, actions)[0]

    carry = jax.jit(step)(state, actions[0])

    def advance():
        nonlocal carry
        carry = jax.block_until_ready(scan(carry, actions))

    advance.steps = steps
    return advance


def unchanged(env_id, n, steps, **settings):
    import manyenv

    return _sim(manyenv.make(lambda: gymnasium.make(env_id), n, **settings), env_id, n, steps)


def unchanged_pool(env_id, n):
    import manyenv

    return started(manyenv.make(lambda: gymnasium.make(env_id), n, compile=True))


def manyenv(env_id, n, steps):
    import manyenv

    return _sim(manyenv.make(env_id, n), env_id, n, steps)


def _sim(envs, env_id, n, steps):
    import manyenv

    sim = manyenv.to_jax(envs)

    def step(state, actions):
        state, ts = sim.step(state, actions)
        return state, (ts.obs, ts.reward, ts.terminated, ts.truncated)

    return _scanned(step, sim.init(0)[0], env_id, n, steps), sim.close


def gymnax(env_id, n, keys, steps=128):
    import gymnax
    import jax

    env, parameters = gymnax.make(env_id)

    def step(carry, actions):
        key, state = carry
        key, drawn = jax.random.split(key)
        obs, state, *outcome, _ = jax.vmap(env.step, (0, 0, 0, None))(
            jax.random.split(drawn, n), state, actions, parameters
        )
        return (key, state), (obs, *outcome)

    key = jax.random.key(0, impl=keys)
    _, state = jax.vmap(env.reset, (0, None))(jax.random.split(key, n), parameters)
    return _scanned(step, (key, state), env_id, n, steps), lambda: None


def envpool(env_id, n, threads, steps):
    import envpool

    warnings.filterwarnings("ignore", message=".*precision lowered")
    envs = envpool.make(env_id, env_type="gymnasium", num_envs=n, num_threads=threads)
    envs.reset()
    handle, _, _, xla_step = envs.xla()

    def step(handle, actions):
        handle, (*results, _) = xla_step(handle, actions)
        return handle, results

    return _scanned(step, handle, env_id, n, steps), envs.close
