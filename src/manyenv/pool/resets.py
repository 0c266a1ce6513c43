"""Switches a pool's episode seeds and kept reset options on and off."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.copies import own_copy
from manyenv.core.errors import Unsupported
from manyenv.core.shard import RowOptions
from manyenv.pool.arguments import read_env_ids, read_options
from manyenv.pool.engine import Engine
from manyenv.pool.runners.resets.options import KeptOptions, decode
from manyenv.pool.runners.resets.report import SeedReport
from manyenv.pool.runners.resets.runner import ResetRunner
from manyenv.pool.runners.resets.seeds import EpisodeSeeds

_USER = "set_reset_options()"


def add_reset_runner(
    engine: Engine, seeds: EpisodeSeeds | None, options: KeptOptions | None = None
) -> ResetRunner:
    """For a new engine, or from within a call if there are no `seeds`."""
    if seeds is not None:
        for capability in ("seed", "masked_reset"):
            engine.require(capability, "episode_seeds=")
        engine.add_stage("make()", lambda _: SeedReport(seeds, engine.episodes, engine.ops))
    kept, traits = options or KeptOptions.none(engine.num_envs), engine.source.traits
    settings = traits, seeds, kept, engine.in_process
    return engine.wrap_runner(
        lambda inner, buffers: ResetRunner(inner, buffers, engine.ops, *settings)
    )


def set_reset_options(engine: Engine, options: Any, env_ids: Any) -> None:
    rows = read_env_ids(env_ids, engine.num_envs)
    given = None if options is None else own_copy(read_options(options, len(rows)))
    if not isinstance(given, RowOptions):
        given = RowOptions([given], np.zeros(len(rows), np.int64))
    if any(choice is not None for choice in given.choices):
        _require_able(engine)
    engine.catch_up(_USER)
    engine.exclusively(_USER, lambda: _keep(engine, rows, given))


class RestoredOptions:
    """Restores a snapshot's reset options, adding or removing the pool's runner as needed."""

    per_row = True

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def save_state(self, rows: np.ndarray) -> Arrays:
        return {}

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        given = decode(state, len(rows))
        return lambda: _keep(self._engine, rows, given)


def _require_able(engine: Engine) -> None:
    if reason := engine.source.traits.refuses_options:
        raise Unsupported(f"{_USER} is refused: {reason}")
    engine.require("masked_reset", _USER)


def _keep(engine: Engine, rows: np.ndarray, given: RowOptions) -> None:
    runner = engine.find(ResetRunner)
    if runner is None and all(choice is None for choice in given.choices):
        return
    runner = runner or add_reset_runner(engine, None)
    runner.keep_options(rows, given)
    if runner.is_idle:
        engine.unwrap_runner(runner)
