"""Episode returns, lengths and durations, in the form of Gymnasium's vector wrapper."""

import time

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.device import NUMPY_OPS, NumpyOps
from manyenv.state import columns


class EpisodeStatistics:
    per_row = True
    _ops: NumpyOps = NUMPY_OPS
    _epoch = 0.0

    def __init__(self, num_envs: int) -> None:
        self._returns = np.zeros(num_envs)
        self._lengths = np.zeros(num_envs, np.int64)
        self._start_times = np.zeros(num_envs)

    def clear(self, rows: np.ndarray) -> None:
        self._returns[rows] = 0
        self._lengths[rows] = 0
        self._start_times[rows] = time.perf_counter()

    def add(
        self, rows: np.ndarray | None, rewards: np.ndarray, valid: np.ndarray, ended: np.ndarray
    ) -> dict[str, np.ndarray] | None:
        """Count one step of `rows`, or of all. Returns `info["episode"]` if any has ended."""
        # A row that is not valid has reward 0.
        returns, lengths, start_times = self._returns, self._lengths, self._start_times
        if rows is None:
            returns += rewards
            lengths += valid
        else:
            returns[rows] += rewards
            lengths[rows] += valid
        (places,) = ended.nonzero()
        if not len(places):
            return None
        finished = places if rows is None else rows[places]
        now, count = time.perf_counter(), len(ended)
        episode = {"r": np.zeros(count), "l": np.zeros(count, np.int64), "t": np.zeros(count)}
        episode["r"][places] = returns[finished]
        episode["l"][places] = lengths[finished]
        episode["t"][places] = now - start_times[finished]
        returns[finished], lengths[finished], start_times[finished] = 0.0, 0, now
        return episode

    def save_state(self, rows: np.ndarray) -> Arrays:
        # A clock's readings mean nothing in another process, but an episode's age does.
        now = time.perf_counter() - self._epoch
        return {
            "returns": columns.read(self._returns, rows, self._ops),
            "lengths": columns.read(self._lengths, rows, self._ops),
            "seconds": now - columns.read(self._start_times, rows, self._ops),
        }

    def load_state(self, rows: np.ndarray, state: Arrays) -> None:
        now = time.perf_counter() - self._epoch
        columns.write(self._returns, rows, state["returns"], self._ops)
        columns.write(self._lengths, rows, state["lengths"], self._ops)
        columns.write(self._start_times, rows, now - state["seconds"], self._ops)
