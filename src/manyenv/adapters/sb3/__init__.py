"""`manyenv.to_sb3`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gymnasium.vector import VectorWrapper

from manyenv.core.extras import import_extra
from manyenv.multi.flat import FlatPool
from manyenv.multi.pool import MultiPool
from manyenv.pool.pool import Pool

if TYPE_CHECKING:
    from manyenv.adapters.sb3.vec_env import PoolVecEnv


def to_sb3(
    envs: Pool | VectorWrapper | FlatPool,
    *,
    leave_out: Iterable[str] = (),
    allow_restarts: bool = False,
) -> "PoolVecEnv":
    """The pool as a Stable-Baselines3 `VecEnv`, which owns it from now on.

    Args:
        envs: A pool in any autoreset mode, which may be under Gymnasium's vector wrappers, or
            `make_multi(...).flatten()` of Parallel envs.
        leave_out: Names of observation leaves, or of whole branches, to do without.
        allow_restarts: Accept a pool with `on_error="restart"`, although SB3 will learn from each
            step that is lost to a fault as from a truncation with reward 0.
    """
    import_extra("stable_baselines3", "sb3", "to_sb3()")
    from manyenv.adapters.sb3.agents import AgentVecEnv
    from manyenv.adapters.sb3.vec_env import PoolVecEnv

    if isinstance(envs, FlatPool | MultiPool):
        return AgentVecEnv(envs, leave_out, allow_restarts)
    return PoolVecEnv(envs, leave_out, allow_restarts)
