"""Episode returns, lengths and durations, in the form of Gymnasium's vector wrapper."""

import time

import numpy as np


class EpisodeStatistics:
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
        self._returns[... if rows is None else rows] += rewards
        self._lengths[... if rows is None else rows] += valid
        (places,) = ended.nonzero()
        if not len(places):
            return None
        finished = places if rows is None else rows[places]
        count = len(ended)
        episode = {"r": np.zeros(count), "l": np.zeros(count, np.int64), "t": np.zeros(count)}
        episode["r"][places] = self._returns[finished]
        episode["l"][places] = self._lengths[finished]
        episode["t"][places] = (time.perf_counter() - self._start_times[finished]).round(6)
        self.clear(finished)
        return episode
