"""What the commands need for a pool of PettingZoo envs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.core.buffers import AgentBuffers
from manyenv.pool.agents.actions import legal_actions
from manyenv.pool.pool import Pool, engine_of


def agents_of(envs: Any) -> AgentBuffers | None:
    return engine_of(envs, "manyenv", owns=False).buffers.agents if isinstance(envs, Pool) else None


def legal_moves(envs: Any, seed: int) -> Callable[..., Any] | None:
    """For a multi-agent pool: what keeps random actions, for all rows or some, to the masks."""
    if (agents := agents_of(envs)) is None:
        return None
    rng = np.random.default_rng(seed)
    return lambda actions, rows=...: legal_actions(agents, actions, rng, rows)
