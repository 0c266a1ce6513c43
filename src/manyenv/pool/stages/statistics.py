"""Episode returns, lengths and durations, in the form of Gymnasium's vector wrapper."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.c_functions import function_address
from manyenv.compiler.routines.routine import Address
from manyenv.compiler.routines.words import Phase
from manyenv.compiler.threads.clock import CLOCK
from manyenv.core.batching import Info
from manyenv.core.buffers import Arrays, Buffers
from manyenv.core.device import NumpyOps
from manyenv.pool.native import operations
from manyenv.pool.native.stage_routine import InfoWriter, StageRoutine
from manyenv.pool.stages.stage import Stage, StepOutcome
from manyenv.pool.stateful import Stateful, require_fit
from manyenv.state import columns


def episode_statistics(buffers: Buffers, ops: NumpyOps) -> "EpisodeStatistics":
    return (EpisodeStatistics if ops.xp is np else _TensorStatistics)(buffers, ops)


class EpisodeStatistics(Stage):
    info_keys = ("episode",)
    per_row = is_native = True

    def __init__(self, buffers: Buffers, ops: NumpyOps) -> None:
        self._rewards, self._ops = buffers.rewards, ops
        self._copy = np.ndarray.copy if ops.xp is np else ops.copy
        shape = buffers.agents.alive.shape if buffers.agents else (len(buffers.commands),)
        self._returns = ops.zeros(tuple(buffers.rewards.shape), np.float64)
        self._lengths = ops.zeros(shape, np.int64)
        self._start_times = ops.zeros(shape, np.float64)
        # Times count from here, so that a device with only float32 can hold them.
        self._epoch = time.perf_counter()

    def before_reset(self, rows: Any) -> None:
        self._returns[rows] = 0
        self._lengths[rows] = 0
        self._start_times[rows] = self._now()

    def after_step(self, outcome: StepOutcome, info: Info) -> None:
        rows, valid, ended, cut = outcome.rows, outcome.valid, outcome.ended, outcome.abandoned
        rewards = self._rewards if rows is None else self._rewards[rows]
        if cut is not None and cut.any():
            # Part of an episode would only spoil a mean.
            self.before_reset(cut if rows is None else rows[cut])
            rewards, valid, ended = np.where(cut, 0, rewards.T).T, valid & ~cut, ended & ~cut
        if episode := self.add(rows, rewards, valid, ended):
            info["episode"], info["_episode"] = episode, self._copy(ended)

    def add(
        self, rows: np.ndarray | None, rewards: Any, valid: Any, ended: Any
    ) -> dict[str, Any] | None:
        """Count one step of `rows`, or of all. Returns `info["episode"]` if any has ended."""
        # A row that is not valid has reward 0.
        returns, lengths, start_times = self._returns, self._lengths, self._start_times
        if rows is None:
            returns += rewards
            lengths += valid
        else:
            returns[rows] += rewards
            lengths[rows] += valid
        index = ended.nonzero()
        if not len(index[0]):
            return None
        # A plain array is a quicker index than a tuple of one.
        finished = places = index[0] if len(index) == 1 else index
        if rows is not None:
            finished = rows[places] if len(index) == 1 else (rows[index[0]], *index[1:])
        now, shape = time.perf_counter() - self._epoch, ended.shape
        r, length, t = np.zeros(rewards.shape), np.zeros(shape, np.int64), np.zeros(shape)
        r[places] = returns[finished]
        length[places] = lengths[finished]
        t[places] = now - start_times[finished]
        returns[finished], lengths[finished], start_times[finished] = 0.0, 0, now
        return {"r": r, "l": length, "t": t}

    def add_to(self, step: StageRoutine) -> InfoWriter:
        routine, columns, first = step.routine, step.columns, len(step.routine.results)
        dtypes = np.float64, np.int64, np.float64, np.bool_
        r, length, t, ended = (routine.result((routine.rows,), dtype) for dtype in dtypes)
        returns, lengths, start_times = map(
            routine.memory, (self._returns, self._lengths, self._start_times)
        )
        outcome = columns.buffers["rewards"], columns.valid, columns.ended
        totals = returns, lengths, r, length
        times = start_times, t, Address(function_address(CLOCK), "clock"), self._epoch
        routine.add(Phase.SHARED, operations.count_episodes, *outcome, *totals, *times)
        routine.add(Phase.SHARED, operations.copy, ended, columns.ended)
        answer = np.zeros(1, np.bool_)
        routine.add(Phase.GATHER, operations.any_of, routine.memory(answer), columns.ended)
        any_ended = answer.data

        def write(results: tuple[Any, ...], info: Info) -> None:
            if any_ended[0]:
                r, length, t, ended = results[first : first + 4]
                info["episode"], info["_episode"] = {"r": r, "l": length, "t": t}, ended

        return write

    def add_steps(self, rewards: Any, valid: Any, ended: Any, over: Any) -> None:
        """Count steps that were taken elsewhere. `over` is for `AgentStatistics`."""
        for step in zip(rewards, valid, ended, strict=True):
            self.add(None, *step)

    def stateful(self) -> dict[str, Stateful]:
        return {"statistics": self}

    def save_state(self, rows: np.ndarray) -> Arrays:
        # A clock's readings mean nothing in another process, but an episode's age does.
        return {
            "returns": columns.read(self._returns, rows, self._ops),
            "lengths": columns.read(self._lengths, rows, self._ops),
            "seconds": self._now() - columns.read(self._start_times, rows, self._ops),
        }

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        require_fit(self, "statistics", state)

        def load() -> None:
            columns.write(self._returns, rows, state["returns"], self._ops)
            columns.write(self._lengths, rows, state["lengths"], self._ops)
            columns.write(self._start_times, rows, self._now() - state["seconds"], self._ops)

        return load

    def _now(self) -> float:
        return time.perf_counter() - self._epoch


class _TensorStatistics(EpisodeStatistics):
    """Never asks whether some row has ended, so every step's info has `episode`."""

    def before_reset(self, rows: Any) -> None:
        self._ops.put(self._returns, 0, rows)
        self._ops.put(self._lengths, 0, rows)
        self._ops.put(self._start_times, self._now(), rows)

    def add(self, rows: np.ndarray | None, rewards: Any, valid: Any, ended: Any) -> dict[str, Any]:
        self._returns += rewards
        self._lengths += valid
        totals = {"r": self._returns, "l": self._lengths, "t": self._now() - self._start_times}
        episode = {key: self._ops.xp.where(ended, total, 0) for key, total in totals.items()}
        self.before_reset(ended)
        return episode
