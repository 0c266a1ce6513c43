"""The entry `info["episode"]`, from which SB3 logs and evaluates."""

import time

import numpy as np

from manyenv.core.batching import Info


class EpisodeLog:
    """What a `Monitor` around each env would write."""

    def __init__(self, self_logging: list[bool]) -> None:
        """A row that is `self_logging` has a monitor, which knows better where a game ends."""
        self._self_logging = self_logging
        self._returns = np.zeros(len(self_logging))
        self._first_steps = np.zeros(len(self_logging), np.int64)
        self._steps = 0
        self._began = time.perf_counter()

    def clear(self) -> None:
        self._returns[:] = self._first_steps[:] = self._steps = 0

    def add(self, rewards: np.ndarray) -> None:
        self._returns += rewards
        self._steps += 1

    def finish(self, rows: np.ndarray, infos: list[Info], lost: list[bool]) -> None:
        """End the episodes of `rows`. One that is `lost` to a fault would only spoil a mean."""
        seconds = round(time.perf_counter() - self._began, 6)
        returns, first_steps = self._returns[rows].tolist(), self._first_steps[rows].tolist()
        for row, info, is_lost, total, first in zip(
            rows.tolist(), infos, lost, returns, first_steps, strict=True
        ):
            if is_lost or self._self_logging[row] or _is_log(info.get("episode")):
                continue
            if "episode" in info:
                info["env_episode"] = info["episode"]
            info["episode"] = {"r": round(total, 6), "l": self._steps - first, "t": seconds}
        self._returns[rows], self._first_steps[rows] = 0, self._steps


def _is_log(entry: object) -> bool:
    return isinstance(entry, dict) and "r" in entry and "l" in entry
