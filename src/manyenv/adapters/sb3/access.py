"""The part of SB3's `VecEnv` that reaches into single envs."""

import operator
import re
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from manyenv.adapters.make_args import varies
from manyenv.adapters.sb3 import masks
from manyenv.core.action_masks import MASK_METHOD
from manyenv.core.errors import Unsupported
from manyenv.core.recipe import PerEnv
from manyenv.multi.pool import engine_under
from manyenv.pool.arguments import read_options, read_seeds
from manyenv.pool.engine import Engine

# Known without asking an env, so they work where there is no object for each.
_SHARED = ("render_mode", "metadata")
# What tells SB3's `Monitor`, and Gymnasium's `RecordEpisodeStatistics`, among an env's wrappers.
_MONITOR_MARKS = ("get_episode_rewards", "return_queue")


class EnvAccess(VecEnv):
    """A `VecEnv` but for `reset` and `step`.

    Attributes:
        pool: The pool.
    """

    def __init__(
        self,
        pool: Any,
        engine: Engine,
        observation_space: gymnasium.Space,
        action_space: gymnasium.Space,
    ) -> None:
        """SB3's envs are the rows of `pool`, and `engine` steps them, through any wrappers."""
        self.pool = pool
        self._engine = engine
        self._reached = reached = engine_under(pool, "to_sb3()")
        self._has_wrappers = reached.source.traits.has_wrappers and "call" in reached.capabilities
        super().__init__(self.pool.num_envs, observation_space, action_space)
        self.metadata: dict[str, Any] = {**self.metadata, **self.pool.metadata}

    def has_attr(self, attr_name: str) -> bool:
        if attr_name in _SHARED:
            return True
        if attr_name == MASK_METHOD and not self._has_mask_method:
            return self._reports_masks
        return "call" in self._reached.capabilities and all(self._have(attr_name))

    @cached_property
    def _has_mask_method(self) -> bool:
        return "call" in self._reached.capabilities and all(self._have(MASK_METHOD))

    @cached_property
    def _reports_masks(self) -> bool:
        return masks.reports_masks(self._engine)

    @property
    def envs(self) -> Any:
        """As in `DummyVecEnv`."""
        return self.pool.envs

    def seed(self, seed: Any = None) -> Sequence[int | None]:
        """For the next `reset`. An integer gives env i `seed + i`, and a list each its own."""
        if seed is None or np.ndim(seed) == 0:
            return super().seed(seed)
        read_seeds(seed, self._engine.num_envs)
        self._seeds = list(seed)
        return self._seeds

    def set_options(self, options: Any = None) -> None:
        """For the next `reset`: one dict for all envs, or a list or a `PerEnv` with each one's."""
        if isinstance(options, PerEnv | dict) and varies(options):
            each: Any = read_options(options, self.num_envs)
            options = [each.of(row) for row in range(self.num_envs)]
        super().set_options(options)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """A copy of each env's attribute. Unlike the pool's, this does not call a method."""
        rows = self._rows(indices)
        if attr_name in _SHARED:
            return [getattr(self.pool, attr_name)] * len(rows)
        try:
            self._reached.require("call", "to_sb3()")
        except Unsupported as refusal:
            # The error by which SB3's wrappers and callbacks learn to do without.
            raise AttributeError(f"{attr_name!r} is out of reach: {refusal}") from None
        for row, has in zip(rows, self._read(rows, "has_wrapper_attr", attr_name), strict=True):
            if not has:
                raise AttributeError(f"env {row} has no attribute {attr_name!r}")
        if attr_name == "np_random_seed":
            # A compiled env's is known to its shard alone.
            return self._read(rows, attr_name)
        return self._read(rows, "get_wrapper_attr", attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        rows = self._rows(indices)
        self.pool.set_attr(attr_name, [value] * len(rows), rows)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == MASK_METHOD and not self._has_mask_method and self._reports_masks:
            return list(masks.masks_of(self._engine)[self._rows(indices)])
        rows = None if indices is None else self._rows(indices)
        return list(self.pool.call(method_name, *args, env_ids=rows, **kwargs))

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        """True for `Monitor`, since every row's episodes are logged as it would log them."""
        rows = self._rows(indices)
        if wrapper_class is Monitor or not self._has_wrappers:
            return [wrapper_class is Monitor] * len(rows)
        # The wrappers may be in another process. Their text is "<Outer<Inner<Env>>>".
        names = _family(wrapper_class)
        texts = self._read(rows, "__str__")
        return [not names.isdisjoint(re.findall(r"<(\w+)(?=<)", text)) for text in texts]

    def get_images(self) -> Sequence[np.ndarray | None]:
        if self.render_mode != "rgb_array":
            message = "there are no images: make the pool with render_mode='rgb_array'"
            warnings.warn(message, stacklevel=2)
            return [None] * self.num_envs
        return list(self.pool.render())

    def close(self) -> None:
        self._engine.close()
        self.pool.close()

    def _monitored(self) -> list[bool]:
        """The rows that write `info["episode"]` themselves."""
        if not self._has_wrappers:
            return [False] * self.num_envs
        monitors, recorders = map(self._have, _MONITOR_MARKS)
        for row in np.flatnonzero(recorders).tolist():
            recorders[row] = self.get_attr("_stats_key", row) == ["episode"]
        return list(map(operator.or_, monitors, recorders))

    def _have(self, name: str) -> list[bool]:
        return list(self.pool.call("has_wrapper_attr", name))

    def _read(self, rows: list[int], method: str, *args: Any) -> list[Any]:
        """Call a method that changes nothing, so that asking other rows as well does no harm."""
        whole = self._reached.source.traits.calls_whole_batch
        asked = list(range(self.num_envs)) if whole else sorted(set(rows))
        answers = dict(zip(asked, self.pool.call(method, *args, env_ids=asked), strict=True))
        return [answers[row] for row in rows]

    def _rows(self, indices: Any) -> list[int]:
        every = range(self.num_envs)
        if indices is None:
            return list(every)
        chosen = [indices] if isinstance(indices, int | np.integer) else list(indices)
        if outside := [i for i in chosen if not -self.num_envs <= i < self.num_envs]:
            raise IndexError(f"there is no env {outside[0]}: the rows are 0 to {every[-1]}")
        return [every[i] for i in chosen]


def _family(cls: type) -> set[str]:
    """The names of a class and of all its subclasses."""
    return {cls.__name__}.union(*map(_family, cls.__subclasses__()))
