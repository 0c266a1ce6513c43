"""The timed loops."""

import copy
import itertools
import time
from collections.abc import Iterator
from typing import Any

from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from manyenv.cli.agents import legal_moves
from manyenv.pool.pool import Pool

# A prime, so that the cycle of actions does not fall in with an episode's length.
_MOST_BATCHES = 61
_SAMPLING_SECONDS = 0.2


class Stepper:
    """Steps all envs together, with actions that were sampled beforehand."""

    def __init__(self, envs: VectorEnv, seed: int) -> None:
        self._envs = envs
        self._actions = _sample_actions(envs, envs.num_envs, seed)
        if legal := legal_moves(envs, seed):
            self._actions = map(legal, self._actions)
        envs.reset(seed=seed)

    def speed(self, seconds: float) -> float:
        """Env steps a second, over at least one step and this long."""
        step, actions, calls = self._envs.step, self._actions, 0
        began = time.perf_counter()
        while True:
            step(next(actions))
            calls += 1
            if (elapsed := time.perf_counter() - began) >= seconds:
                return calls * self._envs.num_envs / elapsed


class FirstReadyStepper:
    """Answers whichever envs are ready. None is left in flight, to run in another's round."""

    def __init__(self, envs: Pool, seed: int) -> None:
        self._envs = envs
        self._for_all = _sample_actions(envs, envs.num_envs, seed)
        self._actions = _sample_actions(envs, envs.batch_size, seed)
        self._legal = legal_moves(envs, seed) or (lambda actions, rows=...: actions)
        envs.reset(seed=seed)

    def speed(self, seconds: float) -> float:
        envs = self._envs
        began = time.perf_counter()
        envs.send(self._legal(next(self._for_all)))
        sent = in_flight = envs.num_envs
        while time.perf_counter() - began < seconds:
            rows = envs.recv()[4]["env_id"]
            envs.send(self._legal(next(self._actions), rows), rows)
            sent += envs.batch_size
        while in_flight:
            in_flight -= len(envs.recv()[4]["env_id"])
        return sent / (time.perf_counter() - began)


def _sample_actions(envs: VectorEnv, count: int, seed: int) -> Iterator[Any]:
    """Batches of `count` actions, in a cycle. It is shorter where they are large."""
    space = batch_space(copy.deepcopy(envs.single_action_space), count)
    space.seed(seed)
    batches, deadline = [space.sample()], time.perf_counter() + _SAMPLING_SECONDS
    while len(batches) < 3 or (len(batches) < _MOST_BATCHES and time.perf_counter() < deadline):
        batches.append(space.sample())
    return itertools.cycle(batches)
