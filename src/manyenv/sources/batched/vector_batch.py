"""Drives a Gymnasium `VectorEnv`, whose own autoreset is hidden from the pool."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from manyenv.core.buffers import ShardSpec, join_seed
from manyenv.core.copies import own_copy
from manyenv.core.errors import Unsupported
from manyenv.core.infos import Info, overlay
from manyenv.core.row_spaces import of_vector_env
from manyenv.core.shard import Assign, Call
from manyenv.core.values import batch_values, unbatch_values
from manyenv.sources.batched.batch import GivenSeeds
from manyenv.sources.batched.vector_traits import (
    capabilities_of,
    forgets_resets,
    mode_of,
    reward_shape_of,
)

# Before 1.1, Gymnasium said "final_observation", and other libraries still do.
_FINAL_OBS = ("final_obs", "final_observation")
_FINAL_KEYS = {mark + key for key in (*_FINAL_OBS, "final_info") for mark in ("", "_")}


class VectorBatch:
    """Keeps back the episodes that the vector env starts by itself, until the pool resets."""

    max_episode_steps: int | None = None

    def __init__(self, envs: VectorEnv) -> None:
        self._envs = envs
        self._mode = mode_of(envs)
        self.description = ShardSpec(
            of_vector_env(envs, "observation"),
            of_vector_env(envs, "action"),
            dict(envs.metadata),
            envs.render_mode,
            capabilities_of(envs),
            takes_batch_seed=True,
            reward_shape=reward_shape_of(envs),
        )
        self._nobody = np.zeros(envs.num_envs, np.bool_)
        self._ended = self._nobody  # Rows that wait for a reset.
        self._fresh = self._nobody  # Rows whose first observation is in `_kept`.
        self._kept: tuple[Any, Info] = None, {}

    def reset(
        self,
        mask: np.ndarray,
        choice: Any,
        seeds: GivenSeeds | None,
        options: dict[str, Any] | None,
    ) -> tuple[Any, Info]:
        ready = self._nobody if options else mask & self._fresh
        if seeds is not None:
            ready = ready & ~seeds.rows
        self._fresh = self._fresh & ~mask
        wanted = mask & ~ready
        if not wanted.any():
            return self._kept
        # The vector env may write its result over the one that is kept.
        if self._fresh.any() or ready.any():
            self._kept = own_copy(self._kept)
        observations, info = self._reset(wanted, seeds, options)
        return observations, overlay(info, self._kept[1], ready) if ready.any() else info

    def _reset(
        self, mask: np.ndarray, seeds: GivenSeeds | None, options: dict[str, Any] | None
    ) -> tuple[Any, Info]:
        if self._ended.any() and forgets_resets(self._envs):
            self._envs.step(self._envs.action_space.sample())
        self._ended = self._ended & ~mask
        options = own_copy(options)
        if not mask.all():
            options = {**(options or {}), "reset_mask": mask.copy()}
        return self._envs.reset(seed=self._seed(seeds), options=options)

    def _seed(self, seeds: GivenSeeds | None) -> Any:
        if seeds is None:
            return None
        each = [join_seed(w) if has else None for has, w in zip(*seeds, strict=True)]
        if each[0] is not None and each == list(range(each[0], each[0] + len(each))):
            return each[0]
        if "seed" not in self.description.capabilities:
            raise Unsupported(
                f"{type(self._envs).__name__} lacks the capability 'seed': it takes one integer "
                "for all its rows together"
            )
        return each

    def step(self, actions: Any, mask: np.ndarray) -> tuple[Any, Any, Any, Any, Info]:
        if self._mode is AutoresetMode.DISABLED and self._ended.any():
            # These rows' results are discarded, but the vector env would refuse to step them.
            self._reset(self._ended, None, None)
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        ended = np.logical_or(terminated, truncated)
        self._kept = observations, info
        if self._mode is not AutoresetMode.SAME_STEP:
            self._fresh, self._ended = self._ended, ended
            return observations, rewards, terminated, truncated, info
        self._fresh = ended
        first = {key: value for key, value in info.items() if key not in _FINAL_KEYS}
        self._kept = observations, first
        if not ended.any():
            return observations, rewards, terminated, truncated, first
        if (key := next(filter(info.__contains__, _FINAL_OBS), None)) is None:
            raise ValueError("an episode has ended under SameStep, but the info has no 'final_obs'")
        last = self._with_finals(observations, info[key], ended)
        return last, rewards, terminated, truncated, overlay(first, info.get("final_info"), ended)

    def _with_finals(self, observations: Any, finals: Any, ended: np.ndarray) -> Any:
        space = self._envs.single_observation_space
        rows = unbatch_values(space, observations, len(ended))
        if isinstance(finals, dict | tuple):  # A batch, where Gymnasium has an object for each row.
            finals = unbatch_values(space, finals, len(ended))
        return batch_values(space, [finals[i] if ended[i] else row for i, row in enumerate(rows)])

    def call(self, request: Call) -> list[Any]:
        if not request.rows:
            return []
        if request.name == "render":
            frames = self._envs.render()
            return [None if frames is None else own_copy(frames[row]) for row in request.rows]
        core: Any = self._whole(request.rows)
        if request.args or request.kwargs:
            self._drop_fresh()
        results = core.call(request.name, *request.args, **request.kwargs)
        return [own_copy(results[row]) for row in request.rows]

    def assign(self, request: Assign) -> None:
        core: Any = self._whole(request.rows)
        self._drop_fresh()
        core.set_attr(request.name, [request.values[i] for i in np.argsort(request.rows)])

    def _drop_fresh(self) -> None:
        """The episodes kept back began before this change, so a reset must start others."""
        self._fresh = self._nobody

    def _whole(self, rows: list[int]) -> VectorEnv:
        if len(rows) != self._envs.num_envs:
            name = type(self._envs).__name__
            raise Unsupported(f"{name} can only reach all its envs at once: leave out env_ids")
        return self._envs.unwrapped

    def env_objects(self) -> list[Any] | None:
        core = self._envs.unwrapped
        return core.envs if isinstance(core, SyncVectorEnv) else None

    def close(self) -> None:
        self._envs.close()
