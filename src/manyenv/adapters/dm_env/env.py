"""A pool as a `dm_env.Environment`. dm_env's way to reset is the pool's NextStep."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from dm_env import Environment, StepType, TimeStep, specs
from gymnasium.vector import AutoresetMode

from manyenv.adapters.dm_env.nests import Nest
from manyenv.adapters.restarts import refuse_restarts
from manyenv.core.copies import own_copy
from manyenv.core.guard import Guard, guarded
from manyenv.pool.arguments import Seed, read_seeds
from manyenv.pool.pool import Pool, engine_of

_MID, _LAST = int(StepType.MID), int(StepType.LAST)


class PoolEnvironment(Environment):
    """Build one with `manyenv.to_dm_env`.

    Each field of a time step has an entry for each row. An array cannot hold None, so a FIRST row
    has reward 0 and discount 1.

    Attributes:
        pool: The pool, for `render`, `call` and the like. Step and reset through this env only.
        num_envs: The length of every batch.
    """

    def __init__(
        self, envs: Pool, seed: Seed, leave_out: Iterable[str], allow_restarts: bool
    ) -> None:
        engine = engine_of(envs, "to_dm_env()")
        refuse_restarts(engine, "to_dm_env()", allow_restarts)
        read_seeds(seed, envs.num_envs)
        self.pool, self._engine = envs, engine
        self.num_envs = envs.num_envs
        self._batch = (envs.num_envs,)
        self._ops = engine.ops
        self._observation = Nest(engine.observation_layout, leave_out)
        self._action = Nest(engine.description.action)
        self._seed = own_copy(seed)
        self._is_new = True
        self._guard = Guard()
        # Last, so that a refusal leaves the pool as it was.
        engine.claim("to_dm_env()", AutoresetMode.NEXT_STEP)

    @guarded
    def reset(self) -> TimeStep:
        """Start a new episode in every row."""
        return self._reset()

    def _reset(self) -> TimeStep:
        observations, _ = self._engine.reset(seed=self._seed)
        self._seed, self._is_new = None, False
        nobody = self._ops.zeros(self._batch, np.bool_)
        rewards = self._ops.zeros(self.reward_spec().shape, np.float64)
        return self._time_step(observations, rewards, ~nobody, nobody, nobody)

    @guarded
    def step(self, action: Any) -> TimeStep:
        """Step every row. One that was LAST starts a new episode instead, as all do at first."""
        if self._is_new:
            return self._reset()
        observations, rewards, terminated, truncated, info = self._engine.step(action)
        ended = terminated | truncated
        # A step lost to a fault is not valid either, but it ends its episode.
        return self._time_step(observations, rewards, ~info["valid"] & ~ended, ended, terminated)

    def _time_step(
        self, observations: Any, rewards: Any, first: Any, last: Any, terminated: Any
    ) -> TimeStep:
        ops = self._ops
        step_types = ops.zeros(self._batch, np.int32)
        step_types += ~first * _MID + last * (_LAST - _MID)
        discounts = ops.zeros(self._batch, np.float64)
        discounts += ~terminated
        return TimeStep(step_types, rewards, discounts, self._observation.copy(observations, ops))

    def observation_spec(self) -> Any:
        """The spec of a batch of observations."""
        return self._observation.spec(self._batch)

    def action_spec(self) -> Any:
        """The spec of a batch of actions."""
        return self._action.spec(self._batch)

    def single_observation_spec(self) -> Any:
        """The spec of one row's observation."""
        return self._observation.spec(())

    def single_action_spec(self) -> Any:
        """The spec of one row's action. Only here can a Discrete be a `DiscreteArray`."""
        return self._action.spec(())

    def reward_spec(self) -> specs.Array:
        shape = (*self._batch, *self._engine.description.reward_shape)
        return specs.Array(shape, np.float64, "reward")

    def discount_spec(self) -> specs.BoundedArray:
        return specs.BoundedArray(self._batch, np.float64, 0.0, 1.0, "discount")

    def close(self) -> None:
        """Close the pool. It is safe to call twice."""
        self.pool.close()
