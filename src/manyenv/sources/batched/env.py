"""`BatchedEnv`, the base class for envs that step all their rows at once."""

from typing import Any

import numpy as np
from gymnasium import spaces


class BatchedEnv:
    """A whole batch of envs in NumPy or torch. Give the class to `manyenv.make`.

    Set `observation_space` and `action_space`, which are those of one env, and write `reset` and
    `step`. The pool adds time limits, autoreset and statistics.

    For snapshots, add `get_state()`, which returns a dict of arrays with an entry for each row, and
    `set_state(state)`, which takes one.

    Attributes:
        num_envs: The rows of this instance: the pool's, or one worker's share of them.
        max_episode_steps: Episodes are truncated at this length. None means no limit.
        device: Where the env's torch tensors are. If None, it is the device of the first tensor
            among the attributes that `__init__` sets; an env with no such tensor uses NumPy.
        metadata: As in Gymnasium.
        render_mode: What `make` was given. `render_at` may read it.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    device: Any = None
    max_episode_steps: int | None = None
    metadata: dict[str, Any] = {"render_modes": []}
    render_mode: str | None = None
    _np_random: np.random.Generator | None = None

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs

    def reset(self, mask: Any, seeds: Any) -> Any:
        """Start new episodes in the rows of `mask`, and return a batch of observations.

        `seeds` holds an int64 for each row. Only the masked rows of the result are read. Add a
        parameter `options` to get the reset options.
        """
        raise NotImplementedError(f"{type(self).__name__} must define reset()")

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Take a batch of `actions`, and return (observation, reward, terminated, truncated, info).

        Each is a batch too. Never reset here. Add a parameter `mask`, and leave the rows outside it
        unchanged, to let rows rest.
        """
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def render_at(self, i: int) -> Any:
        """Optional: a frame of this instance's row `i`."""
        raise NotImplementedError(f"{type(self).__name__} cannot render: it has no render_at()")

    def close(self) -> None:
        """Optional: release what the env holds."""

    @property
    def np_random(self) -> np.random.Generator:
        """One generator for all rows, so its draws depend on how rows are dealt to workers."""
        if self._np_random is None:
            self._np_random = np.random.default_rng()
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random = generator
