"""The simulations of a block of rows, and the ways in which they fail."""

import ctypes
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from manyenv.core.errors import EnvError
from manyenv.sources.mujoco.library import Batch, library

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
    return any(get() is not None for get in _CALLBACKS)


class Physics:
    """Rows are ascending int32 places in the block. `fields` and `state` are live and writable."""

    def __init__(self, model: Any, outputs: Sequence[str], block: range, threads: int) -> None:
        self._api = api = library()
        self._first = block.start
        # Contact forces take a second call, which needs the `MjData` as the step left it.
        # Otherwise one `MjData` for each thread is enough.
        self._forces = "cfrc_ext" in outputs
        self._batch = batch = Batch(model, len(block), threads, persistent=self._forces)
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
        self._motion = self.state[:, : 1 + model.nq + model.nv]  # Time, `qpos` and `qvel`.
        self._status = batch.array(api.mjb_status(address), (), np.intc)
        # For each kind of warning, its latest detail and its count.
        self._warnings = batch.array(api.mjb_warning(address), (len(data.warning), 2), np.intc)

    def step(self, rows: np.ndarray, frames: int) -> None:
        api = self._api
        self._run("step()", api.mjb_step, rows, frames, _NO_STAGE)
        if self._forces:
            # C callers clean up, so the function may ignore the callback's last two arguments.
            self._run("step()", api.mjb_apply, rows, self._add_forces, None, 0)
            # With no stage to compute, this only copies the outputs out again.
            self._run("step()", api.mjb_forward, rows, _NO_STAGE)
        self._check("step()", rows)

    def reset(self, rows: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> None:
        self._run("reset()", self._api.mjb_reset, rows, None, _NO_STAGE)
        self.fields["qpos"][rows] = qpos
        self.fields["qvel"][rows] = qvel
        self._run("reset()", self._api.mjb_forward, rows, _ALL_STAGES)
        self._check("reset()", rows)

    def _run(self, during: str, function: Any, rows: np.ndarray, *arguments: Any) -> None:
        if has_callbacks():
            # MuJoCo cannot hand a batch's `MjData` to a Python function.
            problem = "a MuJoCo callback (mjcb_*) was installed after the pool was made"
            raise self._failure(rows[0], during, problem)
        if function(self._address, rows.tobytes(), len(rows), *arguments):
            row = rows[self._status[rows] != 0][0]
            message = self._api.mjb_error(self._address, int(row)).decode(errors="replace")
            self._warnings[...] = 0
            raise self._failure(row, during, f"MuJoCo raised an error: {message}")

    def _check(self, during: str, rows: np.ndarray) -> None:
        """MuJoCo only warns when it throws away a state, controls or contacts, and goes on."""
        if np.count_nonzero(self._warnings):
            seen = self._warnings.copy()
            self._warnings[...] = seen[:, _HARMLESS] = 0
            for row, kind in np.argwhere(seen[:, :, 1]).tolist():
                text = mujoco.mju_warningText(kind, seen[row, kind, 0])
                raise self._failure(row, during, f"MuJoCo warned: {text}")
        # MuJoCo would notice this only at the next step, which a new episode never takes.
        sound = np.abs(self._motion[rows]) <= mujoco.mjMAXVAL
        if np.count_nonzero(sound) < sound.size:
            problem = "NaN, Inf or a huge value in qpos or qvel. The simulation is unstable."
            raise self._failure(rows[sound.all(axis=1).argmin()], during, problem)

    def _failure(self, row: int, during: str, problem: str) -> EnvError:
        env_id = self._first + int(row)
        return EnvError(f"env {env_id} failed in {during}: {problem}", env_id)
