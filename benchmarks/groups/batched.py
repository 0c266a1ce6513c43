"""What the pool adds to an env that is batched already."""

import numpy as np
from contenders import example, started
from timing import Contender


def measure(results, arguments):
    work = "NumPy BatchedEnv, 4096 envs"
    field = {
        "manyenv": Contender("groups.batched.pooled", "Homing", 4096),
        "called directly": Contender("groups.batched.direct", "Homing", 4096),
    }
    results.ratio(work, results.race(work, field), "calling it directly", "called", 0.8)


def pooled(name, n):
    import manyenv

    return started(manyenv.make(example("batched", name), n))


def direct(name, n):
    """The least that a user must write: a step, then a reset of the rows that ended."""
    env, seeds = example("batched", name)(n), np.arange(n)
    env.reset(np.ones(n, bool), seeds)

    def step(actions):
        observations, rewards, terminated, truncated, info = env.step(actions)
        ended = terminated | truncated
        if ended.any():
            observations = env.reset(ended, seeds)
        return observations, rewards, terminated, truncated, info

    step.action_space = env.action_space
    return step, env.close
