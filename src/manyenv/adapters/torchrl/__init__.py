"""`manyenv.to_torchrl`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from manyenv.core.extras import import_extra
from manyenv.pool.pool import Pool

if TYPE_CHECKING:
    from manyenv.adapters.torchrl.env import PoolEnv


def to_torchrl(
    envs: Pool, *, leave_out: Iterable[str] = (), allow_restarts: bool = False
) -> "PoolEnv":
    """The pool as a TorchRL `EnvBase` of batch size `[num_envs]`, which owns the pool.

    Args:
        envs: A pool in any autoreset mode, with the capability "masked_reset".
        leave_out: Names of the observation's leaves or branches to drop, such as "mission".
        allow_restarts: Accept `on_error="restart"`. A lost step then comes as a truncation.
    """
    import_extra("torchrl", "torchrl", "to_torchrl()")
    from manyenv.adapters.torchrl.env import PoolEnv

    return PoolEnv(envs, leave_out, allow_restarts)
