"""Gymnasium's own env, as a view of one row at a time, for `call`, `set_attr` and `render`."""

import copy
import operator
from typing import Any

import mujoco
import numpy as np

from manyenv.core.copies import own_copy, own_data
from manyenv.core.errors import did_you_mean
from manyenv.core.values import SpaceMismatch, conform
from manyenv.sources.mujoco.physics import STATE
from manyenv.sources.mujoco.rows import NO_LIMIT, MujocoRows
from manyenv.sources.mujoco.settings import attribute

_SETTERS = ("set_wrapper_attr", "__setattr__")
_NEED_NO_DATA = {"dt", "model", "spec", "metadata", "render_mode", "np_random_seed"}


class PythonView:
    """Takes on a row's state before each use, and hands back whatever the use has changed."""

    def __init__(self, env: Any, rows: MujocoRows) -> None:
        self._wrapped = env
        self._env = env.unwrapped
        self._rows = rows
        self._settings = {attribute(name): name for name in rows.settings.of(0)}
        self._settable = [
            *self._settings,
            *("init_qpos", "init_qvel", "np_random", "_elapsed_steps", "_max_episode_steps"),
        ]
        self._unused_renderer = self._env.mujoco_renderer
        self._renderers: dict[int, Any] = {}
        self._copied: dict[str, Any] = {}

    def call(self, row: int, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name in _SETTERS:
            return self.assign(row, *args)
        self._lend(row)
        if name in _NEED_NO_DATA or name in self._settable:
            return own_copy(self._wrapped.get_wrapper_attr(name))
        self._lend_data(row)
        if name == "render":
            self._lend_renderer(row)
        found = self._wrapped.get_wrapper_attr(name)
        if not callable(found):
            return own_copy(found)
        try:
            result = own_copy(found(*own_data(args), **own_data(kwargs)))
        finally:
            self._env.mujoco_renderer = self._unused_renderer
        self._take_back(row, name)
        return result

    def assign(self, row: int, name: str, value: Any) -> None:
        rows = self._rows
        if name in self._settings:
            rows.settings.set(row, self._settings[name], value)
        elif name in ("init_qpos", "init_qvel"):
            column = getattr(rows, name)
            try:
                column[row] = conform(value, column.shape[1:], column.dtype)
            except SpaceMismatch as mismatch:
                raise ValueError(f"{name} {mismatch}") from None
        elif name == "np_random":
            if type(getattr(value, "bit_generator", None)) is not np.random.PCG64:
                raise TypeError(f"np_random must be a PCG64 generator, got {value!r:.80}")
            rows.generators[row] = copy.deepcopy(value), -1  # Gymnasium's "seed not known".
        elif name == "_elapsed_steps":
            rows.elapsed[row] = operator.index(value)
        elif name == "_max_episode_steps":
            rows.limit[row] = operator.index(value)
        else:
            raise AttributeError(
                f"{name!r} cannot be set on a batched MuJoCo env; these can: {self._settable}."
                f"{did_you_mean(name, self._settable)} For anything else, use env_kwargs, or make "
                "the pool from `lambda: gymnasium.make(...)`."
            )

    def close(self) -> None:
        for renderer in self._renderers.values():
            # Or its GL objects would be freed in another renderer's context.
            _make_current(renderer)
            renderer.close()
        self._renderers.clear()
        self._wrapped.close()

    def _lend(self, row: int) -> None:
        env, rows, started = self._env, self._rows, bool(self._rows.started[row])
        for name in self._copied:
            vars(env).pop(name, None)
        self._copied = {attribute(name): value for name, value in rows.settings.of(row).items()}
        self._copied |= {"init_qpos": rows.init_qpos[row], "init_qvel": rows.init_qvel[row]}
        if started:
            task = rows.settings.task(row)
            self._copied |= task.reset_attributes(rows.first_qpos[row], rows.init_qpos[row])
        vars(env).update(own_data(self._copied))
        env._np_random, env._np_random_seed = rows.generator(row)  # noqa: SLF001
        limit = int(rows.limit[row])
        wrapper_state = {
            "_has_reset": started,
            "_elapsed_steps": int(rows.elapsed[row]),
            "_max_episode_steps": np.inf if limit == NO_LIMIT else limit,
        }
        for name, value in wrapper_state.items():
            self._wrapped.set_wrapper_attr(name, value)

    def _lend_data(self, row: int) -> None:
        """Most of an `MjData` is a frame older than its state, so play the last step again."""
        model, data, rows = self._env.model, self._env.data, self._rows
        mujoco.mj_resetData(model, data)
        if frames := int(rows.last_frames[row]):
            mujoco.mj_setState(model, data, rows.last_state[row], STATE)
            mujoco.mj_step(model, data, nstep=frames)
            mujoco.mj_rnePostConstraint(model, data)
        mujoco.mj_setState(model, data, rows.physics.state[row], STATE)
        if not frames and rows.started[row]:
            mujoco.mj_forward(model, data)
        for name in rows.outputs:
            getattr(data, name)[...] = rows.physics.fields[name][row]

    def _lend_renderer(self, row: int) -> None:
        """Each row has its own, because a free camera aims at the first thing that it sees."""
        env = self._env
        if row not in self._renderers:
            shared = {id(env.model): env.model, id(env.data): env.data}
            self._renderers[row] = copy.deepcopy(self._unused_renderer, shared)
        env.mujoco_renderer = self._renderers[row]
        _make_current(env.mujoco_renderer)

    def _take_back(self, row: int, method: str) -> None:
        env, rows = self._env, self._rows
        state = np.empty_like(rows.physics.state[row])
        mujoco.mj_getState(env.model, env.data, state, STATE)
        if method == "set_state" or state.tobytes() != rows.physics.state[row].tobytes():
            rows.physics.state[row], rows.last_frames[row] = state, 0
        for name in rows.outputs:
            rows.physics.fields[name][row] = getattr(env.data, name)
        rows.generators[row] = env._np_random, env._np_random_seed  # noqa: SLF001
        rows.elapsed[row] = self._wrapped.get_wrapper_attr("_elapsed_steps")
        if method in ("reset", "reset_model"):
            rows.started[row], rows.first_qpos[row] = True, env.data.qpos


def _make_current(renderer: Any) -> None:
    # Gymnasium's renderer takes it that no other has drawn since it last did.
    if renderer.viewer is not None:
        renderer.viewer.make_context_current()
