"""Sends a policy to the workers, each of which plays it on an engine over its own rows."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.batching import Info
from manyenv.core.buffers import Arrays, Column
from manyenv.core.errors import EnvError, Unsupported, env_failure
from manyenv.core.infos import info_of_row
from manyenv.core.shard import (
    OUTSIDE_ENVS,
    InfoBlock,
    Infos,
    Placement,
    RemoteJob,
    RowOptions,
    Shard,
    Source,
    StepExtras,
    StepRequest,
)
from manyenv.executors.inline import InlineExecutor
from manyenv.executors.pickling import dumps_for_pool
from manyenv.pool.engine import Engine
from manyenv.pool.resets import add_reset_runner
from manyenv.pool.runners.resets.options import KeptOptions
from manyenv.pool.runners.resets.runner import ResetRunner
from manyenv.pool.runners.resets.seeds import EpisodeSeeds
from manyenv.pool.shard_access import run_on_workers


class _RowState(NamedTuple):
    """What the pool keeps for a worker's rows, and so lends to that worker. Rows count from 0."""

    seeds: EpisodeSeeds | None
    options: KeptOptions | None
    infos: Any  # As `InfoLog.latest`.


def require_able(engine: Engine, user: str, is_wrapped: bool) -> None:
    if engine.backend != "ray":
        raise Unsupported(f"{user} with on_workers=True needs backend='ray'")
    if is_wrapped:
        raise Unsupported(f"{user} with on_workers=True cannot send vector wrappers to the workers")
    if not engine.is_plain_but_for(ResetRunner):
        raise Unsupported(f"{user} with on_workers=True cannot restart, normalise or record video")


def play(
    engine: Engine, user: str, jobs: Sequence[Callable[[Engine], Any]], with_info: bool = False
) -> list[Any]:
    """Run each job on its worker. The engine that it gets goes on from where the rows are."""
    runner, log = engine.find(ResetRunner), engine.info_log
    seeds, options = (runner.seeds, runner.options) if runner else (None, None)
    info = engine.latest_info(own=True) if with_info and not engine.description.info else None
    remote_jobs = []
    for job, block in zip(jobs, engine.blocks, strict=True):
        infos = (
            ()
            if info is None
            else [StepExtras({i: info_of_row(info, r) for i, r in enumerate(block)})]
        )
        state = _RowState(seeds and seeds.part(block), options and options.part(block), infos)
        remote_jobs.append(RemoteJob(functools.partial(_on_worker, job, state)))
    answers = run_on_workers(engine, user, remote_jobs)
    for (_, state), block in zip(answers, engine.blocks, strict=True):
        rows = np.arange(block.start, block.stop)
        if seeds:
            seeds.prepare_load(rows, state.seeds.save_state(rows - block.start), {})()
        log.note([StepExtras([InfoBlock(rows, state.infos)])] if state.infos else (), rows)
    return [result for result, _ in answers]


def _on_worker(
    job: Callable[[Engine], Any],
    state: _RowState,
    source: Source,
    shard: Shard,
    arrays: Arrays,
    where: Placement,
) -> tuple[Any, _RowState]:
    """Also returns the rows' state, with their latest infos as a batch."""
    where.cursor[0] = OUTSIDE_ENVS
    executor, first = _BorrowedShard(shard, arrays, where), where.block.start
    engine = Engine(executor, shard.description, source, autoreset_mode=AutoresetMode.SAME_STEP)
    try:
        if state.options:
            add_reset_runner(engine, state.seeds, state.options)
        # The rows' episodes are under way, and the buffers show them.
        engine.episodes.plan_reset(None, None, others_rest=True)
        engine.info_log.latest = state.infos
        result = job(engine)
        infos = {} if shard.description.info else engine.latest_info(own=True)
        return result, _RowState(state.seeds, None, _portable(infos))
    except EnvError:
        raise
    except Exception as error:
        during = f"the policy's rollout, whose row 0 is env {first}"
        raise env_failure(error, first, during) from None
    finally:
        engine.close()


def _portable(infos: Info) -> Info:
    """An entry that cannot leave the worker must not fail a rollout that did not ask for it."""
    for key in list(infos):
        try:
            dumps_for_pool(infos.get(key))
        except Exception:
            del infos[key], infos[f"_{key}"]
    return infos


class _BorrowedShard(InlineExecutor):
    """An executor over a shard that is already running, and which numbers rows as its pool does."""

    def __init__(self, shard: Shard, arrays: Arrays, placement: Placement) -> None:
        super().__init__(len(placement.block))
        self._shard, self._arrays, self._cursor = shard, arrays, placement.cursor
        self._first = placement.block.start

    def share(self, columns: Mapping[str, Column]) -> Arrays:
        return self._arrays

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        first, options = self._first, request.options
        if request.rows is not None:
            request = request._replace(rows=request.rows + first)
        if isinstance(options, RowOptions):
            numbers = np.pad(options.numbers, (first, 0))
            request = request._replace(options=options._replace(numbers=numbers))
        self._cursor[0] = -1
        self._cursor[1] += 1
        extras = self._shard.run(request)
        self._cursor[0] = OUTSIDE_ENVS
        if extras is None:
            return ()
        return (StepExtras(self._from_zero(extras.infos), self._from_zero(extras.final_infos)),)

    def _from_zero(self, infos: Infos) -> Infos:
        if isinstance(infos, dict):
            return {row - self._first: info for row, info in infos.items()}
        return [InfoBlock(rows - self._first, values) for rows, values in infos]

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
