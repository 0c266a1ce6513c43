"""Everything that is timed, each as a function that builds it and returns its `step`.

Peers are imported on use: PufferLib runs under another interpreter, which has no manyenv.
"""

import functools
import importlib
import sys
import warnings
from pathlib import Path

import gymnasium
import numpy as np


def factory(env_id):
    return functools.partial(gymnasium.make, env_id)


def example(module, name):
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    return getattr(importlib.import_module(module), name)


def started(envs):
    envs.reset(seed=0)
    return envs.step, envs.close


def manyenv_by_id(env_id, n):
    import manyenv

    return started(manyenv.make(env_id, n))


def manyenv_by_factory(env_id, n):
    import manyenv

    return started(manyenv.make(factory(env_id), n))


def gymnasium_sync(env_id, n):
    return started(gymnasium.vector.SyncVectorEnv([factory(env_id)] * n))


def gymnasium_async(env_id, n):
    return started(gymnasium.vector.AsyncVectorEnv([factory(env_id)] * n))


def gymnasium_numpy(env_id, n):
    return started(gymnasium.make_vec(env_id, n, vectorization_mode="vector_entry_point"))


def envpool(env_id, n, threads):
    import envpool

    warnings.filterwarnings("ignore", message=".*precision lowered")
    envs = envpool.make(env_id, env_type="gymnasium", num_envs=n, num_threads=threads)
    envs.reset()
    return envs.step, envs.close


def pufferlib(env_id, n, workers):
    import pufferlib.emulation
    import pufferlib.vector

    def creator(buf=None, seed=None):
        return pufferlib.emulation.GymnasiumPufferEnv(env=gymnasium.make(env_id), buf=buf)

    if workers:
        backend = pufferlib.vector.Multiprocessing
        settings = {"backend": backend, "num_workers": workers, "overwork": True}
    else:
        settings = {"backend": pufferlib.vector.Serial}
    envs = pufferlib.vector.make(creator, num_envs=n, **settings)
    envs.reset(seed=0)

    def step(actions):
        # It returns views that the next step overwrites; everyone else's results are fresh.
        *arrays, info = envs.step(actions)
        return *map(np.copy, arrays), info

    return step, envs.close


def plain_loop(env_id, n):
    """Envs stepped with no batching at all. One for each core, run at once, is the ceiling."""
    envs = [gymnasium.make(env_id) for _ in range(n)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    ended = [False] * n

    def step(actions):
        for i, action in enumerate(actions):
            if ended[i]:
                envs[i].reset()
                ended[i] = False
            else:
                _, _, terminated, truncated, _ = envs[i].step(action)
                ended[i] = terminated or truncated

    return step, lambda: None
