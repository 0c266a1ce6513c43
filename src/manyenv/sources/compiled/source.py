"""The recipe for a pool of compiled envs."""

import copy
import dataclasses
import functools
import math
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from manyenv.core.copies import own_data
from manyenv.core.errors import CompileError
from manyenv.core.kernel import AskShards, PureKernel
from manyenv.core.large_arrays import ArrayStore
from manyenv.core.layout import Layout
from manyenv.core.machine import require_memory
from manyenv.core.recipe import RowKwargs
from manyenv.core.row_spaces import joined
from manyenv.core.shard import CAPABILITIES, Placement, SourceTraits
from manyenv.sources.compiled.compiling import kernel_for
from manyenv.sources.compiled.constants import RowFingerprints
from manyenv.sources.compiled.diagnostics import class_lookups
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.compiled.export import export_kernel
from manyenv.sources.compiled.kernel import CompiledKernel
from manyenv.sources.compiled.schema import (
    LIMIT,
    OPTION,
    EnvSchema,
    column_value,
    limit_value,
)
from manyenv.sources.compiled.shard import CompiledShard
from manyenv.sources.compiled.source_text import provide_text


class CompiledSource:
    kind = "compiled"
    traits = SourceTraits(
        writes_to_actions=True,
        infos_in_buffers=True,
        takes_row_options=True,
        caches_row_options=True,
        explains=True,
        fixed_shapes=True,
    )
    capabilities = CAPABILITIES
    backends: tuple[str, ...] = ("threads", "inline", "processes")
    native = True
    _kernel: CompiledKernel | None = None

    def __init__(
        self,
        name: str,
        cls: type[CompiledEnv],
        kwargs: RowKwargs,
        num_envs: int,
        max_episode_steps: int | None,
        spec: EnvSpec | None = None,
    ) -> None:
        self._spec = spec
        self.name = name
        self._cls = cls
        self._kwargs = kwargs
        self._max_episode_steps = max_episode_steps
        self._arrays = ArrayStore()
        env = self.make_env(0)
        self._schema = schema = EnvSchema(env)
        self._slots = {slot.name: slot for slot in schema.own_slots()}
        self.row_bytes = schema.describe(["float32"] * _info_count(schema)).row_bytes() + sum(
            math.prod(slot.shape) * slot.dtype.itemsize
            for slot in self._slots.values()
            if slot.writable
        )
        require_memory(num_envs, self.row_bytes)
        # One value for all rows, or, where they differ, one for each along a new first axis.
        self._values = {name: value.copy() for name, value in self._first_values(env).items()}
        self._values |= {OPTION + k: np.asarray(v) for k, v in schema.options.items()}
        # One for each row that has constructor arguments of its own.
        self._layouts = {"observation": [schema.observation], "action": [schema.action]}
        self._added_names: dict[str, int] = {}  # Those that row 0 lacks, and a row with each.
        if len(kwargs.own) > 1:
            fingerprints = RowFingerprints()
            constants = {name: fingerprints.of(getattr(env, name)) for name in schema.constants}
            for row in range(1, len(kwargs.own)):
                self._add_row(row, num_envs, constants, fingerprints)

    def for_block(self, block: range) -> "CompiledSource":
        # A refusal comes from here, and workers find the kernel in the cache.
        kernel, part = self.kernel(), copy.copy(self)
        vars(part).update(_kernel=kernel)
        part.cut_down_to(block)
        return part

    def cut_down_to(self, block: range) -> None:
        """Keep only what those rows need."""
        self._layouts = self._layouts_of(block)
        self._values, self._kwargs = self._values_of(block), self._kwargs.for_block(block)

    def kernel(self) -> CompiledKernel:
        if self._kernel is None:
            provide_text(self._schema.source_text)
            kernel = kernel_for(self._schema)
            for name in sorted(class_lookups(self._cls, kernel.program) & self._added_names.keys()):
                raise self._differs(name, self._added_names[name], "all must have it, or none")
            self._kernel = kernel
        return self._kernel

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kernel": None}

    def build(self, placement: Placement) -> CompiledShard:
        values = self._values_of(placement.block)
        make_env = functools.partial(self.make_env, store=self._arrays)
        shard = CompiledShard(self._schema, self.kernel(), values, make_env, placement)
        layouts: dict[str, Any] = {
            name: joined(each, [1] * len(each), placement.block.start)
            for name, each in self._layouts_of(placement.block).items()
        }
        shard.description = dataclasses.replace(shard.description, **layouts)
        return shard

    def export_kernel(self, ask_shards: AskShards) -> PureKernel:
        return export_kernel(self._schema, self.kernel(), ask_shards)

    @property
    def schema(self) -> EnvSchema:
        return self._schema

    def state_names(self) -> list[str]:
        return [name for name, slot in self._schema.attributes.items() if slot.writable]

    def _values_of(self, block: range) -> dict[str, np.ndarray]:
        start = block.start - self._kwargs.first_row
        return {
            name: value[start : start + len(block)] if self._by_row(name) else value
            for name, value in self._values.items()
        }

    def _layouts_of(self, block: range) -> dict[str, list[Layout]]:
        start = block.start - self._kwargs.first_row if self._kwargs.own else 0
        return {name: each[start : start + len(block)] for name, each in self._layouts.items()}

    def _by_row(self, name: str) -> bool:
        return self._values[name].ndim > len(self._slots[name].shape)

    def make_env(self, row: int, store: ArrayStore | None = None) -> CompiledEnv:
        """With a `store`, its copies of the arguments that all rows share are copy-on-write."""
        shared, given = self._kwargs.shared, self._kwargs.of(row).items()
        env = self._cls(**{k: own_data(v, store if v is shared.get(k) else None) for k, v in given})
        env.spec = self._spec
        if self._max_episode_steps is not None:
            env.max_episode_steps = self._max_episode_steps
        return env

    def _first_values(self, env: CompiledEnv) -> dict[str, Any]:
        values = {name: column_value(getattr(env, name, None)) for name in self._schema.attributes}
        return values | {LIMIT: limit_value(env.max_episode_steps)}

    def _add_row(
        self, row: int, num_envs: int, constants: dict[str, str], fingerprints: RowFingerprints
    ) -> None:
        """Take in the values of a row that has constructor arguments of its own."""
        env, schema = self.make_env(row), self._schema
        for layout in (schema.observation, schema.action):
            space = getattr(env, f"{layout.name}_space")
            own = layout if space is layout.space else Layout(space, layout.name)
            layout.require_same_shapes(own, 0, row)
            self._layouts[layout.name].append(layout if layout.matches(own) else own)
        for name in schema.added_names(env):
            self._added_names.setdefault(name, row)
        for name, constant in constants.items():
            if fingerprints.of(getattr(env, name)) != constant:
                raise self._differs(name, row, "only numbers and arrays can")
        for name, value in self._first_values(env).items():
            slot = self._slots[name]
            if (
                value is None
                or value.shape != slot.shape
                or not np.can_cast(value.dtype, slot.dtype)
            ):
                raise self._differs(
                    name, row, f"each must be like the first, {slot.dtype} of shape {slot.shape}"
                )
            if not self._by_row(name):
                if value.astype(slot.dtype).tobytes() == self._values[name].tobytes():
                    continue
                require_memory(num_envs, value.nbytes)
                self._values[name] = np.repeat(self._values[name][None], num_envs, axis=0)
            self._values[name][row] = value

    def _differs(self, name: str, row: int, rule: str) -> CompileError:
        return CompileError(
            f"{self._cls.__name__}.{name} differs between env 0 and env {row}, but {rule}"
        )


def _info_count(schema: EnvSchema) -> int:
    return len(schema.info.leaves) if schema.info else 0
