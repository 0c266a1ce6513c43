"""`manyenv.to_jax`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gymnasium.vector import AutoresetMode

from manyenv.core.extras import import_extra
from manyenv.multi.pool import MultiPool
from manyenv.pool.pool import Pool

if TYPE_CHECKING:
    from manyenv.adapters.jax.sim import Sim


def to_jax(
    envs: Pool | MultiPool,
    autoreset_mode: str | AutoresetMode = "SameStep",
    *,
    info: Mapping[str, Any] | None = None,
) -> "Sim":
    """The pool as functions that work inside `jit`, `scan` and `while_loop`. They own the pool.

    Args:
        envs: A pool in any autoreset mode, whose spaces have leaves of fixed size. A multi-agent
            one takes and gives dicts by agent.
        autoreset_mode: "SameStep" or "Disabled".
        info: The keys of the envs' infos to pass on, each with a dtype or a
            `jax.ShapeDtypeStruct` for one row. A compiled env's infos come unasked.
    """
    import_extra("jax", "jax", "to_jax()")
    from manyenv.adapters.jax.sim import Sim

    return Sim(envs, autoreset_mode, info or {})
