"""The timed loops."""

import copy
import itertools
import time
from collections.abc import Iterator
from typing import Any

from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from manyenv.core.action_masks import MASK_METHOD
from manyenv.pool.current_info import current_info
from manyenv.pool.legal_actions import LegalActions
from manyenv.pool.pool import Pool, engine_of

# A prime, so that the cycle of actions does not fall in with an episode's length.
_MOST_BATCHES = 61
_SAMPLING_SECONDS = 0.2
_USER = "manyenv bench"


class Stepper:
    """Steps all envs together, with actions that were sampled beforehand."""

    def __init__(self, envs: VectorEnv, seed: int) -> None:
        self._envs = envs
        self._actions = _sample_actions(envs, envs.num_envs, seed)
        self._shown = envs.reset(seed=seed)
        self._legal = _legal_actions(envs, seed, self._shown)

    def speed(self, seconds: float) -> float:
        """Env steps a second, over at least one step and this long."""
        if self._legal:
            return self._speed_with_masks(self._legal, seconds)
        step, actions, calls = self._envs.step, self._actions, 0
        began = time.perf_counter()
        while True:
            step(next(actions))
            calls += 1
            if (elapsed := time.perf_counter() - began) >= seconds:
                return calls * self._envs.num_envs / elapsed

    def _speed_with_masks(self, legal: LegalActions, seconds: float) -> float:
        """Only the steps are timed, since keeping to the masks can take longer than they do."""
        calls, stepping, deadline = 0, 0.0, time.perf_counter() + seconds
        while not calls or time.perf_counter() < deadline:
            actions = legal(next(self._actions), *self._shown)
            began = time.perf_counter()
            results = self._envs.step(actions)
            stepping += time.perf_counter() - began
            self._shown, calls = (results[0], results[4]), calls + 1
        return calls * self._envs.num_envs / stepping


class FirstReadyStepper:
    """Answers whichever envs are ready. None is left in flight, to run in another's round."""

    def __init__(self, envs: Pool, seed: int) -> None:
        self._envs = envs
        self._for_all = _sample_actions(envs, envs.num_envs, seed)
        self._actions = _sample_actions(envs, envs.batch_size, seed)
        self._legal = _legal_actions(envs, seed, envs.reset(seed=seed))

    def speed(self, seconds: float) -> float:
        envs, legal, actions = self._envs, self._legal, next(self._for_all)
        if legal:
            engine = engine_of(envs, _USER)
            actions = legal(actions, engine.observations(), current_info(engine, _USER))
        began = time.perf_counter()
        envs.send(actions)
        sent = in_flight = envs.num_envs
        while time.perf_counter() - began < seconds:
            observations, _, _, _, info = envs.recv()
            rows, actions = info["env_id"], next(self._actions)
            envs.send(legal(actions, observations, info, rows) if legal else actions, rows)
            sent += envs.batch_size
        while in_flight:
            in_flight -= len(envs.recv()[4]["env_id"])
        return sent / (time.perf_counter() - began)


def _legal_actions(envs: Any, seed: int, shown: tuple[Any, Any]) -> LegalActions | None:
    """None unless the envs, whose reset has given `shown`, have action masks."""
    if isinstance(envs, Pool):
        legal = LegalActions.of_engine(engine_of(envs, _USER), seed)
    elif all(envs.call("has_wrapper_attr", MASK_METHOD)):
        legal = LegalActions(envs.single_action_space, seed, lambda _: envs.call(MASK_METHOD))
    else:
        legal = LegalActions(envs.single_action_space, seed)
    return legal if legal.has_masks(*shown) else None


def _sample_actions(envs: VectorEnv, count: int, seed: int) -> Iterator[Any]:
    """Batches of `count` actions, in a cycle. It is shorter where they are large."""
    space = batch_space(copy.deepcopy(envs.single_action_space), count)
    space.seed(seed)
    batches, deadline = [space.sample()], time.perf_counter() + _SAMPLING_SECONDS
    while len(batches) < 3 or (len(batches) < _MOST_BATCHES and time.perf_counter() < deadline):
        batches.append(space.sample())
    return itertools.cycle(batches)
