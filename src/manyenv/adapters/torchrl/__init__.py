"""`manyenv.to_torchrl`."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from manyenv.core.extras import import_extra
from manyenv.pool.pool import Pool

if TYPE_CHECKING:
    from manyenv.adapters.torchrl.env import PoolEnv


def to_torchrl(
    envs: Pool,
    *,
    leave_out: Iterable[str] = (),
    info_keys: Iterable[Any] | Mapping[Any, Any] = (),
    allow_restarts: bool = False,
) -> "PoolEnv":
    """The pool as a TorchRL `EnvBase` of batch size `[num_envs]`, which owns the pool.

    Args:
        envs: A pool in any autoreset mode, with the capability "masked_reset".
        leave_out: Names of the observation's leaves or branches to drop, such as "mission".
        info_keys: The entries of the info to pass on. The envs are tried out to learn their shapes,
            unless they are compiled or this is a dict with a dtype or a space for each key.
        allow_restarts: Accept `on_error="restart"`. A lost step then comes as a truncation.
    """
    import_extra("torchrl", "torchrl", "to_torchrl()")
    from manyenv.adapters.torchrl.env import PoolEnv

    return PoolEnv(envs, leave_out, info_keys, allow_restarts)
