"""Builds a block of Python envs, and describes them."""

import dataclasses
import warnings
from collections.abc import Callable

import gymnasium

from manyenv.core.buffers import Description
from manyenv.core.errors import env_failure
from manyenv.core.layout import Layout
from manyenv.core.machine import require_memory, resident_memory, usable_memory
from manyenv.core.shard import CAPABILITIES, Placement
from manyenv.sources.python.legacy import LegacyEnv

# Below this, growth in memory says more about caches and the allocator than about the envs.
_MEASURABLE_BYTES = 16 * 2**20


def build_envs(
    make_env: Callable[[int], gymnasium.Env], placement: Placement
) -> tuple[list[gymnasium.Env], Description]:
    """Closes what it has built if an env fails, differs from the first, or memory will run out."""
    envs: list[gymnasium.Env] = []
    block, usable = placement.block, usable_memory()
    owners: dict[int, int] = {}
    first, capabilities, last_resident = None, CAPABILITIES, 0
    try:
        for row in block:
            placement.cursor[0] = row
            try:
                envs.append(make_env(row))
                description = _describe(envs[-1])
            except (Exception, SystemExit) as error:
                raise env_failure(error, row, "its constructor") from error
            if owners.setdefault(id(envs[-1].unwrapped), row) != row:
                raise ValueError(
                    f"env {row} is the same object as env {owners[id(envs[-1].unwrapped)]}: "
                    "a factory must build a new env each time it is called"
                )
            first = first or description
            first.require_same_spaces(description, block.start, row)
            capabilities &= description.capabilities
            count = len(envs)
            if count & (count - 1) == 0:
                # The later half of the envs so far: the first ones also pay for imports.
                resident = resident_memory()
                growth = resident - last_resident if count > 1 else 0
                each = growth / (count / 2) if growth > _MEASURABLE_BYTES else 0
                require_memory(placement.num_envs, each + first.row_bytes(), usable)
                last_resident = resident
    except BaseException:
        close_envs(envs, block)
        raise
    placement.cursor[0] = -1
    assert first is not None
    return envs, dataclasses.replace(first, capabilities=capabilities)


def close_envs(envs: list[gymnasium.Env], block: range) -> None:
    for row, env in zip(block, envs, strict=False):
        try:
            env.close()
        except Exception as error:
            warnings.warn(f"env {row} failed in close(): {error!r}", stacklevel=1)
    envs.clear()


def _describe(env: gymnasium.Env) -> Description:
    takes_seeds = not isinstance(env.unwrapped, LegacyEnv) or env.unwrapped.takes_seeds
    return Description(
        Layout(env.observation_space, "observation"),
        Layout(env.action_space, "action"),
        dict(env.metadata),
        env.render_mode,
        CAPABILITIES if takes_seeds else CAPABILITIES - {"seed"},
    )
