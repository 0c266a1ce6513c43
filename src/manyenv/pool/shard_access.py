"""Questions and jobs for a pool's shards, beyond the attributes and methods of its envs."""

from collections.abc import Callable
from typing import Any

from manyenv.core import shard_features
from manyenv.core.errors import Unsupported
from manyenv.core.shard import Query, RemoteJob, Runner
from manyenv.pool.engine import Engine
from manyenv.pool.runners.wrapper import RunnerWrapper


def ask_shards(
    engine: Engine, user: str, ask: Callable[[Any, list[int]], list[Any]]
) -> list[tuple[range, Any]]:
    """Each shard's block, and its answer to a `Query` about its first row."""
    query = Query([block.start for block in engine.blocks], ask)
    answers = engine.run_idle(user, lambda runner: runner.access(query))
    return list(zip(engine.blocks, answers, strict=True))


def env_objects(engine: Engine) -> list[Any]:
    """Each row's own env, not a copy, if the rows have such objects in this process."""
    if not engine.in_process or not engine.source.traits.has_wrappers:
        return []
    query = Query(list(range(engine.num_envs)), shard_features.env_objects)
    return [env for env in engine.access("reaching the envs", query) if env is not None]


def explain(pool: object, engine: Engine) -> str:
    """What is known of how the envs run, a line for each fact."""
    lines = [repr(pool), engine.why_not_faster]
    if engine.source.traits.explains:
        query = Query([block.start for block in engine.blocks], shard_features.explanation)
        try:
            answers = engine.access("explain()", query)
        except Unsupported:
            # A pure sim keeps the pool from the envs' state, which this query does not touch.
            answers = [
                answer for _, answer in ask_shards(engine, "explain()", shard_features.explanation)
            ]
        lines += [line for answer in answers for line in answer]
    return "\n".join(dict.fromkeys(filter(None, lines)))


def run_on_workers(engine: Engine, user: str, jobs: list[RemoteJob]) -> list[Any]:
    """Have each Ray worker move its rows by itself."""

    def run(runner: Runner) -> list[Any]:
        while isinstance(runner, RunnerWrapper):
            runner = runner.inner
        try:
            return runner.run_jobs(jobs)  # type: ignore[attr-defined]
        except BaseException as error:
            engine.recover(error)
            raise

    return engine.run_idle(user, run)
