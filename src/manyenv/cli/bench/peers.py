"""Gymnasium's two vector envs, over the env that a row of our pool is."""

import functools
import multiprocessing
import time
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from manyenv.cli.bench.workload import Workload
from manyenv.core.machine import resident_memory, usable_memory
from manyenv.frontend.families.atari import as_preprocessed

# About what a forked interpreter comes to own, as it writes to the pages that it shares.
_FORK_BYTES = 2**24
_FEW_ENVS, _SAMPLE_ENVS, _SAMPLE_SECONDS = 16, 256, 0.1


class TooManyEnvs(Exception):
    """So many single envs would take too long to build, or too much memory."""


def vector_env(name: str, workload: Workload, seconds: float) -> VectorEnv:
    """Raises `TooManyEnvs` rather than take more than about `seconds`, or half the free memory."""
    count = workload.num_envs
    build = _row_builder(workload)
    each_seconds, each_bytes = _cost_of_one(build, count)
    if name == "AsyncVectorEnv":
        forks = multiprocessing.get_start_method() == "fork"
        each_bytes += _FORK_BYTES if forks else resident_memory()
    if count * each_seconds > seconds:
        raise TooManyEnvs(f"Its envs would take {count * each_seconds:,.0f} s to build.")
    if count * each_bytes > usable_memory() / 2:
        raise TooManyEnvs(f"It would need {count * each_bytes / 2**30:,.1f} GiB of memory.")
    return getattr(gymnasium.vector, name)([functools.partial(build, row) for row in range(count)])


def _row_builder(workload: Workload) -> Callable[[int], gymnasium.Env]:
    recipe = workload.recipe()
    if not isinstance(recipe, EnvSpec):
        source: Any = workload.source()
        return source.make_env
    spec, limit = as_preprocessed(recipe), workload.max_episode_steps
    # Our pools run without the checker too.
    return lambda row: gymnasium.make(spec, limit, disable_env_checker=True, **workload.env_kwargs)


def _cost_of_one(build: Callable[[int], gymnasium.Env], count: int) -> tuple[float, float]:
    """Seconds and bytes. The first env is left out, as it pays for the imports."""
    if count <= _FEW_ENVS:
        return 0.0, 0.0
    build(0).close()
    envs, resident, began = list[gymnasium.Env](), resident_memory(), time.perf_counter()
    try:
        while len(envs) < min(count, _SAMPLE_ENVS):
            envs.append(build(len(envs)))
            if (elapsed := time.perf_counter() - began) > _SAMPLE_SECONDS:
                break
        return elapsed / len(envs), max(resident_memory() - resident, 0) / len(envs)
    finally:
        for env in envs:
            env.close()
