"""A block of MuJoCo envs behind the pool's commands."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays, Buffers, Description, join_seed
from manyenv.core.commands import REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.errors import env_failure
from manyenv.core.layout import Layout
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import (
    CAPABILITIES,
    Assign,
    Call,
    InfoBlock,
    Load,
    Order,
    Placement,
    Report,
    Save,
)
from manyenv.sources.mujoco import snapshot
from manyenv.sources.mujoco.log_file import no_log_file
from manyenv.sources.mujoco.rows import Rows
from manyenv.sources.mujoco.stand_in import StandIn
from manyenv.sources.mujoco.task import Info, Task

# Indexed by command.
_STEPS = np.isin(np.arange(REST + 1), [STEP, STEP_THEN_RESET])


class MujocoShard:
    row_by_row = False

    def __init__(
        self,
        task: type[Task],
        make_env: Callable[[], Any],
        kwargs: RowKwargs,
        limit: int | None,
        placement: Placement,
    ) -> None:
        block = placement.block
        self._task = task
        self._first = block.start
        self._everyone = np.arange(len(block), dtype=np.int32)
        with contextlib.ExitStack() as stack:
            stack.enter_context(no_log_file)
            env = make_env()
            self._model = env.unwrapped.model
            self._rows = rows = Rows(task, env.unwrapped, limit, block, placement.threads)
            start = block.start - kwargs.first_row
            for place, own in enumerate(kwargs.own[start : start + len(block)]):
                for name, value in own.items():
                    rows.settings.set(place, name, value)
            self._stand_in = StandIn(env, rows)
            stack.callback(self._stand_in.close)
            self.description = Description(
                Layout(env.observation_space, "observation"),
                Layout(env.action_space, "action"),
                {**env.metadata, "render_fps": round(1 / rows.settings.task(0).dt)},
                env.render_mode,
                CAPABILITIES,
            )
            self._resources = stack.pop_all()

    def attach(self, arrays: Arrays) -> None:
        self._buffers = Buffers(self.description, arrays)

    def run(self, order: Order) -> Report | None:
        buffers, report = self._buffers, Report([], [])
        rows = self._everyone
        if order.rows is not None:
            rows = np.sort(order.rows - self._first).astype(np.int32)
        commands = buffers.commands[rows]
        steps = _STEPS[commands]
        if np.count_nonzero(steps) == len(rows):
            resetting = rows[:0]
        else:
            others = rows[~steps]
            buffers.rewards[others] = buffers.terminated[others] = buffers.truncated[others] = 0
            resetting = others[buffers.commands[others] != REST]
            rows = rows[steps]
        if len(rows) and len(ended := self._step(rows, report)):
            resetting = np.union1d(resetting, ended) if len(resetting) else ended
        if len(resetting):
            self._reset(resetting, report)
        return report if report.infos or report.final_infos else None

    def _step(self, rows: np.ndarray, report: Report) -> np.ndarray:
        """Returns the rows that must reset at once."""
        buffers = self._buffers
        observations, rewards, terminated, truncated, info = self._rows.step(
            rows, buffers.actions[0][rows]
        )
        buffers.observations[0][rows] = observations
        buffers.rewards[rows] = rewards
        buffers.terminated[rows] = terminated
        buffers.truncated[rows] = truncated
        final = (truncated | terminated) & (buffers.commands[rows] == STEP_THEN_RESET)
        if not np.count_nonzero(final):
            self._add(report.infos, rows, info)
            return rows[:0]
        buffers.final_observations[0][rows[final]] = observations[final]
        for blocks, part in (report.final_infos, final), (report.infos, ~final):
            self._add(blocks, rows[part], {key: value[part] for key, value in info.items()})
        return rows[final]

    def _reset(self, rows: np.ndarray, report: Report) -> None:
        buffers = self._buffers
        seeds = [
            join_seed(buffers.seeds[row]) if buffers.commands[row] == SEEDED_RESET else None
            for row in rows.tolist()
        ]
        buffers.observations[0][rows], info = self._rows.reset(rows, seeds)
        self._add(report.infos, rows, info)

    def _add(self, blocks: list[InfoBlock], rows: np.ndarray, info: Info) -> None:
        if info and len(rows):
            values = {key: np.ascontiguousarray(value) for key, value in info.items()}
            blocks.append(InfoBlock(np.add(rows, self._first, dtype=np.int64), values))

    def call(self, request: Call) -> list[Any]:
        results, (rows, name, args, kwargs) = [], request
        for row in rows:
            try:
                results.append(self._stand_in.call(row - self._first, name, args, kwargs))
            except Exception as error:
                raise env_failure(error, row, f"call({name!r})") from error
        return results

    def assign(self, request: Assign) -> None:
        for row, value in zip(request.rows, request.values, strict=True):
            try:
                self._stand_in.assign(row - self._first, request.name, value)
            except Exception as error:
                raise env_failure(error, row, f"set_attr({request.name!r})") from error

    def save(self, request: Save) -> Arrays:
        places = [row - self._first for row in request.rows]
        return snapshot.save(self._rows, places, self._fingerprint)

    def load(self, request: Load) -> None:
        places = [row - self._first for row in request.rows]
        snapshot.load(self._rows, places, request.state, self._fingerprint)

    @cached_property
    def _fingerprint(self) -> np.ndarray:
        constants = {name: str(value) for name, value in self._rows.settings.constants.items()}
        return snapshot.fingerprint(self._model, f"{self._task.__name__} {constants}")

    def close(self) -> None:
        resources = vars(self).get("_resources", contextlib.ExitStack())
        # The engine's threads end with the last reference to its memory.
        vars(self).clear()
        resources.close()
