"""First-ready batches beside our own `step`, on envs whose steps take uneven times."""

import copy
import itertools
import random

import gymnasium
from contenders import started
from timing import Contender

ODDS, SLOWDOWN = 50, 100


def measure(results, arguments):
    n = 64
    for env_id in "Acrobot-v1", "CartPole-v1":
        work = f"Uneven Python {env_id.partition('-')[0]}, {n} envs"
        field = {
            "manyenv": Contender("groups.first_ready.first_ready", env_id, n, batch_size=n // 2),
            "step": Contender("groups.first_ready.in_step", env_id, n),
        }
        results.ratio(work, results.race(work, field), "our own step", "step", 1.2)


class Uneven(gymnasium.Wrapper):
    """One step in `ODDS`, at random, does the work of `SLOWDOWN`. It computes, and never sleeps."""

    def __init__(self, env_id):
        super().__init__(gymnasium.make(env_id))
        self._spare = copy.deepcopy(self.env)
        self._spare.reset(seed=0)
        self._random = random.Random()

    def step(self, action):
        if self._random.random() < 1 / ODDS:
            for _ in range(SLOWDOWN - 1):
                if any(self._spare.step(action)[2:4]):
                    self._spare.reset()
        return self.env.step(action)


def in_step(env_id, n):
    import manyenv

    return started(manyenv.make(lambda: Uneven(env_id), n))


def first_ready(env_id, n, batch_size):
    import manyenv

    envs = manyenv.make(lambda: Uneven(env_id), n, batch_size=batch_size)
    envs.async_reset(seed=0)
    batches = itertools.cycle([envs.action_space.sample()[:batch_size] for _ in range(61)])

    def advance():
        envs.send(next(batches), envs.recv()[4]["env_id"])

    advance.steps = batch_size / n
    return advance, envs.close
