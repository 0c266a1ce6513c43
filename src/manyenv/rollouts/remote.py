"""Sends a policy to the workers, each of which plays it on an engine over its own rows."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.buffers import Arrays, Column
from manyenv.core.errors import EnvError, Unsupported, env_failure
from manyenv.core.shard import (
    OUTSIDE_ENVS,
    Placement,
    RemoteJob,
    Shard,
    Source,
    StepExtras,
    StepRequest,
)
from manyenv.executors.inline import InlineExecutor
from manyenv.pool.engine import Engine
from manyenv.pool.shard_access import run_on_workers


def require_able(engine: Engine, user: str) -> list[range]:
    """Returns each worker's rows."""
    if engine.backend != "ray":
        raise Unsupported(f"{user} with on_workers=True needs backend='ray'")
    if not engine.is_plain:
        raise Unsupported(f"{user} with on_workers=True cannot restart, normalise or record video")
    return engine.blocks


def play(engine: Engine, user: str, jobs: Sequence[Callable[[Engine], Any]]) -> list[Any]:
    """Run each job on its worker. The engine that it gets goes on from where the rows are."""
    remote_jobs = [RemoteJob(functools.partial(_on_worker, job)) for job in jobs]
    return run_on_workers(engine, user, remote_jobs)


def _on_worker(
    job: Callable[[Engine], Any], source: Source, shard: Shard, arrays: Arrays, where: Placement
) -> Any:
    where.cursor[0] = OUTSIDE_ENVS
    executor, first = _BorrowedShard(shard, arrays, where), where.block.start
    engine = Engine(executor, shard.description, source, autoreset_mode=AutoresetMode.SAME_STEP)
    try:
        # The rows' episodes are under way, and the buffers show them.
        engine.episodes.plan_reset(None, None, others_rest=True)
        return job(engine)
    except EnvError:
        raise
    except Exception as error:
        during = f"the policy's rollout, whose row 0 is env {first}"
        raise env_failure(error, first, during) from None
    finally:
        engine.close()


class _BorrowedShard(InlineExecutor):
    """An executor over a shard that is already running. Rollouts need no infos."""

    def __init__(self, shard: Shard, arrays: Arrays, placement: Placement) -> None:
        super().__init__(len(placement.block))
        self._shard, self._arrays, self._cursor = shard, arrays, placement.cursor

    def share(self, columns: Mapping[str, Column]) -> Arrays:
        return self._arrays

    def run(self, order: StepRequest) -> Sequence[StepExtras]:
        self._cursor[0] = -1
        self._cursor[1] += 1
        self._shard.run(order)
        self._cursor[0] = OUTSIDE_ENVS
        return ()

    def close(self) -> None:
        """The shard stays the worker's."""


def rows_of(state: Any, block: range, num_envs: int) -> Any:
    """A worker's part of a recurrent policy's state, in any nesting of batches."""
    if isinstance(state, dict):
        return {key: rows_of(part, block, num_envs) for key, part in state.items()}
    if isinstance(state, tuple):
        parts = [rows_of(part, block, num_envs) for part in state]
        return type(state)(*parts) if hasattr(state, "_fields") else tuple(parts)
    if state is None:
        return None
    if isinstance(state, list):
        # It might hold a batch for each layer or an entry for each row, and lengths cannot tell.
        raise TypeError("on workers, the state cannot hold a list: use a tuple, a dict or an array")
    if np.shape(state)[:1] != (num_envs,):
        raise ValueError(f"on workers, each array of the state must lead with its {num_envs} rows")
    part = state[block.start : block.stop]
    return part.copy() if isinstance(part, np.ndarray) else part
