"""A block of MuJoCo envs behind the pool's commands."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays, Buffers, ShardSpec
from manyenv.core.errors import env_failure
from manyenv.core.layout import Layout
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import (
    CAPABILITIES,
    Assign,
    Call,
    Load,
    Placement,
    Save,
    StepExtras,
    StepRequest,
)
from manyenv.sources.mujoco import snapshot
from manyenv.sources.mujoco.commands import CommandRunner
from manyenv.sources.mujoco.log_file import no_log_file
from manyenv.sources.mujoco.python_view import PythonView
from manyenv.sources.mujoco.rows import MujocoRows
from manyenv.sources.mujoco.task import MujocoTask


class MujocoShard:
    row_by_row = False

    def __init__(
        self,
        task: type[MujocoTask],
        make_env: Callable[[], Any],
        kwargs: RowKwargs,
        limit: int | None,
        placement: Placement,
    ) -> None:
        block = placement.block
        self._task = task
        self._first = block.start
        with contextlib.ExitStack() as stack:
            stack.enter_context(no_log_file)
            env = make_env()
            self._model = env.unwrapped.model
            self._rows = rows = MujocoRows(task, env.unwrapped, limit, block, placement.threads)
            start = block.start - kwargs.first_row
            for place, own in enumerate(kwargs.own[start : start + len(block)]):
                for name, value in own.items():
                    rows.settings.set(place, name, value)
            self._python_view = PythonView(env, rows)
            stack.callback(self._python_view.close)
            self.description = ShardSpec(
                Layout(env.observation_space, "observation"),
                Layout(env.action_space, "action"),
                {**env.metadata, "render_fps": round(1 / rows.settings.task(0).dt)},
                env.render_mode,
                CAPABILITIES,
            )
            self._resources = stack.pop_all()

    def attach(self, arrays: Arrays) -> None:
        self._commands = CommandRunner(self._rows, Buffers(self.description, arrays), self._first)

    def run(self, request: StepRequest) -> StepExtras | None:
        return self._commands.run(request)

    def call(self, request: Call) -> list[Any]:
        results, (rows, name, args, kwargs) = [], request
        for row in rows:
            try:
                results.append(self._python_view.call(row - self._first, name, args, kwargs))
            except Exception as error:
                raise env_failure(error, row, f"call({name!r})") from error
        return results

    def assign(self, request: Assign) -> None:
        request.apply(self._python_view.assign, self._first)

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
        # MuJoCo's threads end with the last reference to the batch's memory.
        vars(self).clear()
        resources.close()
