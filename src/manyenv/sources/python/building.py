"""Builds a block of Python envs, and describes them."""

import dataclasses
import warnings
from collections.abc import Callable

import gymnasium

from manyenv.core.buffers import ShardSpec, join_specs
from manyenv.core.errors import env_failure
from manyenv.core.layout import Layout
from manyenv.core.machine import require_memory, resident_memory, usable_memory
from manyenv.core.shard import CAPABILITIES, Placement
from manyenv.sources.python.legacy import takes_seeds
from manyenv.sources.python.rewards import declares_vectors, note_generators, try_reward_shape

Describe = Callable[[gymnasium.Env], ShardSpec]
# Below both of these, growth in memory says more about caches and the allocator than about envs.
_MEASURABLE_BYTES, _MEASURABLE_COUNT = 16 * 2**20, 1024


def build_envs(
    make_env: Callable[[int], gymnasium.Env], placement: Placement, describe: Describe
) -> tuple[list[gymnasium.Env], ShardSpec]:
    """Closes what it has built if an env fails, differs from the first, or memory will run out."""
    envs: list[gymnasium.Env] = []
    block, forecast = placement.block, _MemoryForecast(placement)
    owners: dict[int, int] = {}
    descriptions: list[ShardSpec] = []
    try:
        for row in block:
            placement.cursor[0] = row
            try:
                if envs:
                    envs.append(make_env(row))
                    descriptions.append(describe(envs[-1]))
                else:
                    descriptions.append(_build_first(make_env, placement, describe, envs))
            except BaseException as error:
                raise env_failure(error, row, "its constructor") from error
            if owners.setdefault(id(envs[-1].unwrapped), row) != row:
                raise ValueError(
                    f"env {row} is the same object as env {owners[id(envs[-1].unwrapped)]}: "
                    "a factory must build a new env each time it is called"
                )
            forecast.note(len(envs), descriptions[0])
        description = join_specs(descriptions, [1] * len(envs), block.start)
    except BaseException:
        close_envs(envs, block)
        raise
    placement.cursor[0] = -1
    return envs, description


def _build_first(
    make_env: Callable[[int], gymnasium.Env],
    placement: Placement,
    describe: Describe,
    envs: list[gymnasium.Env],
) -> ShardSpec:
    """Add the block's first env to `envs`. If it had to be tried out, a new one takes its place."""
    row, undo_draws = placement.block.start, note_generators()
    envs.append(tried := make_env(row))
    description = describe(tried)
    if description.agents or not declares_vectors(tried):
        return description
    placement.cursor[1] += 1
    shape = try_reward_shape(tried)
    undo_draws()
    placement.cursor[1] += 1
    envs[0] = make_env(row)
    # A factory may hand out an env that was built beforehand.
    if envs[0].unwrapped is not tried.unwrapped:
        close_envs([tried], placement.block)
    return dataclasses.replace(description, reward_shape=shape)


def rebuild_env(
    make_env: Callable[[int], gymnasium.Env], row: int, description: ShardSpec, describe: Describe
) -> gymnasium.Env:
    try:
        env = make_env(row)
        description.require_same_spaces(describe(env), 0, row)
    except BaseException as error:
        raise env_failure(error, row, "its constructor") from error
    return env


class _MemoryForecast:
    """Extends the memory that the first envs took to the whole pool, each time they double."""

    def __init__(self, placement: Placement) -> None:
        # Earlier blocks may be built already, and so be missing from what is usable.
        self._num_envs = placement.num_envs
        self._share_to_build = 1 - placement.block.start / placement.num_envs
        self._usable = usable_memory()
        self._resident = 0
        self._each = 0.0

    def note(self, count: int, description: ShardSpec) -> None:
        if count & (count - 1):
            return
        resident = resident_memory()
        growth = resident - self._resident if count > 1 else 0
        measurable = growth > _MEASURABLE_BYTES or count >= _MEASURABLE_COUNT
        each = max(growth, 0) / (count / 2) if measurable else 0.0
        # The lesser of two estimates: an import or a shared cache is paid for only once.
        steady = min(each, self._each)
        self._resident, self._each = resident, each
        row_bytes = steady * self._share_to_build + description.row_bytes()
        require_memory(self._num_envs, row_bytes, self._usable)


def close_envs(envs: list[gymnasium.Env], block: range) -> None:
    for row, env in zip(block, envs, strict=False):
        try:
            env.close()
        except Exception as error:
            warnings.warn(f"env {row} failed in close(): {error!r}", stacklevel=1)
    envs.clear()


def describe_env(env: gymnasium.Env) -> ShardSpec:
    return ShardSpec(
        Layout(env.observation_space, "observation"),
        Layout(env.action_space, "action"),
        dict(env.metadata),
        env.render_mode,
        CAPABILITIES if takes_seeds(env) else CAPABILITIES - {"seed"},
    )
