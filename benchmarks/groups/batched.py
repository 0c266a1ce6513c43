"""What the pool adds to an env that is batched already."""

import runpy
from pathlib import Path

import numpy as np
from timing import Contender


def measure(results, arguments):
    work = "NumPy BatchedEnv, 4096 envs"
    field = {
        "manyenv": Contender("groups.batched.pooled", "Homing", 4096),
        "called directly": Contender("groups.batched.direct", "Homing", 4096),
    }
    results.ratio(work, results.race(work, field), "calling it directly", "called", 0.8)


def _example(name):
    return runpy.run_path(Path(__file__).parents[2] / "examples/batched.py")[name]


def pooled(name, n):
    import manyenv

    envs = manyenv.make(_example(name), n)
    envs.reset(seed=0)

    def step(actions):
        return envs.step(actions)

    step.action_space = envs.single_action_space
    return step, envs.close


def direct(name, n):
    """The least that a user must write: a step, then a reset of the rows that ended."""
    env, seeds = _example(name)(n), np.arange(n)
    env.reset(np.ones(n, bool), seeds)

    def step(actions):
        observations, rewards, terminated, truncated, info = env.step(actions)
        ended = terminated | truncated
        if ended.any():
            observations = env.reset(ended, seeds)
        return observations, rewards, terminated, truncated, info

    step.action_space = env.action_space
    return step, env.close
