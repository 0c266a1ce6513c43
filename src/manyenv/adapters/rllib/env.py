"""A NextStep pool with the seeds, spaces and arrays that an RLlib env runner needs."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from manyenv.core.device import NumpyOps
from manyenv.core.layout import Layout
from manyenv.core.naming import array_leaves
from manyenv.spaces import flat_space
from manyenv.spaces import flatten as to_vectors

USER = "register_rllib()"
# Small enough for an env that passes its seed to `np.random.seed`, and for ALE.
_SEED_LIMIT = 2**31
# That limit over the golden ratio, whose multiples lie as far apart as any can.
_STRIDE = 1_327_217_885


def row_seeds(seed: int, num_envs: int) -> list[int]:
    """Runners get consecutive seeds, so `seed + row` would give them the same episodes."""
    first = seed * _STRIDE
    return [(first + row) % _SEED_LIMIT for row in range(num_envs)]


class RunnerEnv(VectorWrapper):
    """`unwrapped`, which RLlib hands to callbacks, is the pool."""

    def __init__(
        self, envs: VectorEnv, ops: NumpyOps, flatten: bool | None, leave_out: tuple[str, ...]
    ) -> None:
        super().__init__(envs)
        self._ops, self._leave_out = ops, leave_out
        space = envs.single_observation_space
        self._observations = layout = Layout(space, "observation")
        self._kept = array_leaves(layout, USER, leave_out)
        self._flatten = not _suits_default_models(space) if flatten is None else flatten
        if self._flatten:
            space = flat_space(space, leave_out)
        elif leave_out:
            space = spaces.Dict({name: layout.leaves[i].space for name, i in self._kept.items()})
        self.single_observation_space = space
        self.observation_space = batch_space(space, envs.num_envs)

        self._actions = actions = Layout(envs.single_action_space, "action")
        array_leaves(actions, USER)
        # RLlib's distributions count from 0, whatever a space's `start` says.
        self._starts = [getattr(leaf.space, "start", 0) for leaf in actions.leaves]
        self._shifts = any(map(np.any, self._starts))
        if self._shifts:
            self.single_action_space = _from_zero(envs.single_action_space)
            self.action_space = batch_space(self.single_action_space, envs.num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if isinstance(seed, int | np.integer):
            seed = row_seeds(int(seed), self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)
        return self._shown(observations), self._fetch(info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._shifts:
            pairs = zip(self._actions.split(actions), self._starts, strict=True)
            actions = self._actions.join([np.add(part, start) for part, start in pairs])
        observations, *others = self.env.step(actions)
        rewards, terminated, truncated, info = map(self._fetch, others)
        return self._shown(observations), rewards, terminated, truncated, info

    def _shown(self, observations: Any) -> Any:
        layout = self._observations
        parts = layout.split(observations)
        for i in self._kept.values():
            # A wrapper from `prepare` may reuse its arrays, and episodes keep their rows.
            parts[i] = np.array(self._fetch(parts[i]))
        if self._flatten:
            return to_vectors(
                self.env.single_observation_space, layout.join(parts), self._leave_out
            )
        if self._leave_out:
            return {name: parts[i] for name, i in self._kept.items()}
        return layout.join(parts)

    def _fetch(self, value: Any) -> Any:
        """Arrays in place of tensors."""
        if isinstance(value, dict):
            return {key: self._fetch(part) for key, part in value.items()}
        return value if isinstance(value, np.ndarray) else self._ops.fetch(value)


def _suits_default_models(space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Box):
        return False
    return len(space.shape) == 3 or (
        len(space.shape) == 1 and np.issubdtype(space.dtype, np.floating)
    )


def _from_zero(space: spaces.Space) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _from_zero(part)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_from_zero, space))
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n)
    return spaces.MultiDiscrete(space.nvec) if isinstance(space, spaces.MultiDiscrete) else space
