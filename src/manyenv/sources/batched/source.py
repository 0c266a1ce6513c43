"""The recipes for pools of envs that are batched already."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from manyenv.core.copies import own_data
from manyenv.core.errors import Unsupported
from manyenv.core.large_arrays import ArrayStore
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import Placement, SourceTraits
from manyenv.sources.batched import user_batch, vector_batch, vector_traits
from manyenv.sources.batched.env import BatchedEnv
from manyenv.sources.batched.shard import BatchedShard, batch_failure

_NEEDS_MASK = "To let rows rest, give its step() a parameter `mask`"
_TRAITS = SourceTraits(
    batched=True,
    seeds_whole_batch=True,
    needs_replay=True,
    remedies={
        "rest": _NEEDS_MASK,
        "first_ready": _NEEDS_MASK,
        "call": "A BatchedEnv has no object for each env",
    },
)


@dataclass
class BatchedSource:
    """One instance of a `BatchedEnv` for each worker."""

    name: str
    cls: type[BatchedEnv]
    kwargs: RowKwargs
    max_episode_steps: int | None

    kind: str = "batched"
    traits: SourceTraits = _TRAITS
    # Inline first: a batch is quick already, and its draws then do not depend on the core count.
    backends: tuple[str, ...] = ("inline", "processes", "threads")
    native: bool = False
    row_bytes: int = 16
    arrays: ArrayStore = dataclasses.field(default_factory=ArrayStore, compare=False, repr=False)

    def __post_init__(self) -> None:
        self.capabilities = user_batch.capabilities_of(self.cls)
        for name in ("reset", "step"):
            if getattr(self.cls, name) is getattr(BatchedEnv, name):
                raise TypeError(f"{self.cls.__name__} must define {name}()")
        if "num_envs" in self.kwargs.names():
            raise TypeError(f"{self.name} gets num_envs from the pool: pass it to make() itself")
        if len({frozenset(row) for row in self.kwargs.own}) > 1:
            raise ValueError(f"{self.name} is one batch, so every row needs the same arguments")

    def for_block(self, block: range) -> "BatchedSource":
        return dataclasses.replace(self, kwargs=self.kwargs.for_block(block))

    def build(self, placement: Placement) -> BatchedShard:
        block = placement.block
        placement.cursor[0] = block.start
        try:
            batch = user_batch.UserBatch(self._make_env(block), len(block))
        except Exception as error:
            raise batch_failure(error, block, "its constructor") from error
        placement.cursor[0] = -1
        limit, description = batch.max_episode_steps, batch.description
        leaves = description.observation.leaves + description.action.leaves
        try:
            if limit is not None and not (isinstance(limit, int | np.integer) and limit > 0):
                raise ValueError(f"max_episode_steps must be a positive integer, got {limit!r}")
            for leaf in leaves if description.device else ():
                if not leaf.fixed:
                    raise Unsupported(f"{leaf.name} is {leaf.space}, which no tensor can hold")
        except ValueError:
            batch.close()
            raise
        return BatchedShard(batch, self.max_episode_steps, placement, self.kwargs)

    def _make_env(self, block: range) -> BatchedEnv:
        kwargs = own_data(dict(self.kwargs.shared), self.arrays)
        rows = [self.kwargs.of(row) for row in block] if self.kwargs.own else []
        for name in self.kwargs.own[0] if rows else ():
            kwargs[name] = _stack([row[name] for row in rows])
        render_mode = kwargs.get("render_mode")
        if not user_batch.takes(self.cls.__init__, "render_mode"):
            kwargs.pop("render_mode", None)
        if user_batch.takes(self.cls.__init__, "num_envs"):
            env = self.cls(num_envs=len(block), **kwargs)
        else:
            env = self.cls(len(block), **kwargs)
        vars(env).setdefault("num_envs", len(block))
        if render_mode is not None:
            env.render_mode = render_mode
        return env


def _stack(values: list[Any]) -> Any:
    """A `PerEnv` argument: an array if its values are numbers or arrays alike, and else a list."""
    try:
        array = np.array(values)
    except (TypeError, ValueError):
        return own_data(values)
    return array if array.dtype.kind in "biuf" else own_data(values)


class VectorSource:
    """A vector env that is already built, and which the pool now owns."""

    kind = "vector env"
    backends: tuple[str, ...] = ("inline",)
    native = False
    row_bytes = 16

    def __init__(self, envs: VectorEnv, max_episode_steps: int | None, mode: AutoresetMode) -> None:
        self.name = type(envs.unwrapped).__name__
        vector_traits.require_regular(envs)
        self.capabilities = vector_traits.capabilities_of(envs)
        self._envs = envs
        self._max_episode_steps = max_episode_steps
        own_mode = vector_traits.mode_of(envs)
        is_sync = isinstance(envs.unwrapped, SyncVectorEnv)
        self.traits = SourceTraits(
            has_wrappers=True,
            batched=True,
            calls_whole_batch=True,
            resets_before_render=own_mode is AutoresetMode.SAME_STEP,
            cannot_rebuild="a vector env that is given built",
            cannot_fork=None if is_sync else f"{self.name} may keep workers of its own",
        )
        if "masked_reset" not in self.capabilities and (mode is not own_mode or max_episode_steps):
            wrapper = vector_traits.mask_blind_wrapper(envs)
            raise Unsupported(
                f"{self.name} lacks the capability 'masked_reset', so it runs only with "
                f"autoreset_mode={own_mode.value!r} and its own time limit"
                + (f". Its wrapper {wrapper} may not heed a reset mask" if wrapper else "")
            )

    def for_block(self, block: range) -> "VectorSource":
        return self

    def build(self, placement: Placement) -> BatchedShard:
        batch = vector_batch.VectorBatch(self._envs)
        return BatchedShard(batch, self._max_episode_steps, placement, RowKwargs())
