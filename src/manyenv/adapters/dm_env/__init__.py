"""`manyenv.to_dm_env`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from manyenv.core.extras import import_extra
from manyenv.pool.arguments import Seed
from manyenv.pool.pool import Pool

if TYPE_CHECKING:
    from manyenv.adapters.dm_env.env import PoolEnvironment


def to_dm_env(
    envs: Pool, *, seed: Seed = None, leave_out: Iterable[str] = (), allow_restarts: bool = False
) -> "PoolEnvironment":
    """The pool as a `dm_env.Environment` with batched time steps and specs. It owns the pool.

    Args:
        envs: A pool in any autoreset mode.
        seed: For the first reset, in any form that `Pool.reset` takes.
        leave_out: Names of the observation's leaves or branches to drop.
        allow_restarts: Accept `on_error="restart"`. A lost step then comes as a truncation.
    """
    import_extra("dm_env", "dm-env", "to_dm_env()")
    from manyenv.adapters.dm_env.env import PoolEnvironment

    return PoolEnvironment(envs, seed, leave_out, allow_restarts)
