"""MuJoCo tasks under CleanRL's usual wrappers, with `compile=True`."""

import functools

import gymnasium
import numpy as np
from contenders import started
from gymnasium import wrappers
from timing import Contender

ROWS = 64
# Each with the id that has a built-in fast path.
TASKS = {"HalfCheetah-v4": "HalfCheetah-v5", "Hopper-v5": "Hopper-v5"}


def measure(results, arguments):
    for env_id, bare in TASKS.items():
        work = f"{env_id} under seven wrappers, {ROWS} envs"
        field = {
            "manyenv": Contender("groups.mujoco_compiled.compiled", env_id, ROWS),
            f"Bare {bare}": Contender("manyenv_by_id", bare, ROWS),
            "SyncVectorEnv": Contender("groups.mujoco_compiled.sync", env_id, ROWS),
            "AsyncVectorEnv": Contender("groups.mujoco_compiled.subprocesses", env_id, ROWS),
        }
        speeds = results.race(work, field, rounds=min(arguments.rounds, 21))
        results.ratio(work, speeds, "the faster of Gymnasium's two", ("Sync", "Async"), 5)
        results.ratio(work, speeds, "our bare v5 path", "Bare", 0.9)


def wrapped(env_id):
    env = wrappers.FlattenObservation(gymnasium.make(env_id))
    env = wrappers.ClipAction(wrappers.RecordEpisodeStatistics(env))
    env = wrappers.NormalizeObservation(env)
    env = wrappers.TransformObservation(env, lambda obs: np.clip(obs, -10, 10), None)
    env = wrappers.NormalizeReward(env, gamma=0.99)
    return wrappers.TransformReward(env, lambda reward: np.clip(reward, -10, 10))


def _started(envs):
    """Without its bound `step`, whose unbounded space would give other actions than the bare's."""
    step, close = started(envs)
    return lambda actions: step(actions), close


def compiled(env_id, n):
    import manyenv

    return _started(manyenv.make(functools.partial(wrapped, env_id), n, compile=True))


def sync(env_id, n):
    return _started(gymnasium.vector.SyncVectorEnv([functools.partial(wrapped, env_id)] * n))


def subprocesses(env_id, n):
    return _started(gymnasium.vector.AsyncVectorEnv([functools.partial(wrapped, env_id)] * n))
