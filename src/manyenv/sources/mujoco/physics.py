"""The simulations of a block of rows, and the ways in which they fail."""

import ctypes
import operator
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from manyenv.core.errors import EnvError
from manyenv.sources.mujoco.library import NativeBatch, library
from manyenv.sources.mujoco.task import ALL, Index

# The part of an `MjData` that the next step depends on, with the solver's warm start.
STATE = mujoco.mjtState.mjSTATE_INTEGRATION
_INPUTS = {
    "qpos": mujoco.mjtState.mjSTATE_QPOS,
    "qvel": mujoco.mjtState.mjSTATE_QVEL,
    "ctrl": mujoco.mjtState.mjSTATE_CTRL,
}
_NO_STAGE, _ALL_STAGES = int(mujoco.mjtStage.mjSTAGE_NONE), int(mujoco.mjtStage.mjSTAGE_ACC)
_HARMLESS = int(mujoco.mjtWarning.mjWARN_INERTIA)  # The only warning that discards nothing.
_CALLBACKS = [getattr(mujoco, name) for name in dir(mujoco) if name.startswith("get_mjcb_")]


def has_hidden_state(model: Any) -> bool:
    """Whether the model's future depends on more than `STATE`."""
    flags = mujoco.mjtEnableBit
    return bool(model.nplugin or model.opt.enableflags & (flags.mjENBL_SLEEP | flags.mjENBL_IPC))


def has_callbacks() -> bool:
    return any(map(operator.call, _CALLBACKS))


class Physics:
    """`fields` and `state` are live and writable."""

    def __init__(self, model: Any, outputs: Sequence[str], block: range, threads: int) -> None:
        self._api = api = library()
        self._first = block.start
        # Contact forces take a second call, which needs the `MjData` as the step left it.
        # Otherwise one `MjData` for each thread is enough.
        self._forces = "cfrc_ext" in outputs
        self._batch = batch = NativeBatch(model, len(block), threads, persistent=self._forces)
        self._address = address = batch.address
        self._add_forces = ctypes.cast(api.mj_rnePostConstraint, ctypes.c_void_p)
        self.state = batch.array(api.mjb_state(address), (api.mjb_nstate(address),), np.float64)
        self.fields: dict[str, np.ndarray] = {}
        for name, part in _INPUTS.items():
            size = ctypes.c_int()
            found = api.mjb_stateComponent(address, int(part), size)
            start = (found - self.state.ctypes.data) // self.state.itemsize
            self.fields[name] = self.state[:, start : start + size.value]
        data = mujoco.MjData(model)
        for name in outputs:
            found = api.mjb_output(address, name.encode(), None, None)
            self.fields[name] = batch.array(found, getattr(data, name).shape, np.float64)
        self._blank = self.state[0].copy()
        self._has_outputs = bool(outputs)
        self._places = np.arange(len(block), dtype=np.intc)
        self._timer = ctypes.c_void_p.in_dll(api, "mjcb_time")
        self._motion = self.state[:, : 1 + model.nq + model.nv]  # Time, `qpos` and `qvel`.
        self._status = batch.array(api.mjb_status(address), (), np.intc)
        # For each kind of warning, its latest detail and its count.
        self._warnings = batch.array(api.mjb_warning(address), (len(data.warning), 2), np.intc)

    def step(self, rows: Index, frames: int) -> None:
        api = self._api
        self._refuse_callbacks("step()", rows)
        # The Python bindings have MuJoCo time its every stage, which takes up to a fifth of a step.
        timer = self._timer.value
        try:
            self._timer.value = None
            self._run("step()", api.mjb_step, rows, frames, _NO_STAGE)
        finally:
            if timer:
                self._timer.value = timer
        if self._forces:
            # C callers clean up, so the function may ignore the callback's last two arguments.
            self._run("step()", api.mjb_apply, rows, self._add_forces, None, 0)
            # With no stage to compute, this only copies the outputs out again.
            self._run("step()", api.mjb_forward, rows, _NO_STAGE)
        self._check("step()", rows)

    def reset(self, rows: Index, qpos: np.ndarray, qvel: np.ndarray) -> None:
        if self._forces:
            self._run("reset()", self._api.mjb_reset, rows, None, _NO_STAGE)
        else:
            self.state[rows] = self._blank
        self.fields["qpos"][rows] = qpos
        self.fields["qvel"][rows] = qvel
        if self._has_outputs:
            self._refuse_callbacks("reset()", rows)
            self._run("reset()", self._api.mjb_forward, rows, _ALL_STAGES)
        self._check("reset()", rows)

    def _run(self, during: str, function: Any, rows: Index, *arguments: Any) -> None:
        places = self._places[rows]
        if function(
            self._address, None if rows is ALL else places.tobytes(), len(places), *arguments
        ):
            row = places[self._status[rows] != 0][0]
            message = self._api.mjb_error(self._address, int(row)).decode(errors="replace")
            self._warnings[...] = 0
            raise self._failure(row, during, f"MuJoCo raised an error: {message}")

    def _check(self, during: str, rows: Index) -> None:
        """MuJoCo only warns when it throws away a state, controls or contacts, and goes on."""
        if np.count_nonzero(self._warnings):
            seen = self._warnings.copy()
            self._warnings[...] = seen[:, _HARMLESS] = 0
            for row, kind in np.argwhere(seen[:, :, 1]).tolist():
                text = mujoco.mju_warningText(kind, seen[row, kind, 0])
                raise self._failure(row, during, f"MuJoCo warned: {text}")
        # MuJoCo would notice this only at the next step, which a new episode never takes.
        sizes = np.abs(self._motion[rows])
        worst = sizes.argmax()  # It stops at a NaN.
        if not sizes.item(worst) <= mujoco.mjMAXVAL:
            problem = "NaN, Inf or a huge value in qpos or qvel. The simulation is unstable."
            raise self._failure(self._places[rows][worst // sizes.shape[1]], during, problem)

    def _refuse_callbacks(self, during: str, rows: Index) -> None:
        """MuJoCo cannot hand a batch's `MjData` to a Python function."""
        if has_callbacks():
            problem = "a MuJoCo callback (mjcb_*) was installed after the pool was made"
            raise self._failure(self._places[rows][0], during, problem)

    def _failure(self, row: int, during: str, problem: str) -> EnvError:
        env_id = self._first + int(row)
        return EnvError(f"env {env_id} failed in {during}: {problem}", env_id)
