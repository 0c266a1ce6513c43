"""`episode_stats`: the return, length and time of each agent's stay in one env."""

import time

import numpy as np

from manyenv.multi.roster import PRESENT, VALID


class Tally:
    """The totals are in the record, so that they reach the pool and its snapshots with it."""

    def __init__(self, fields: np.ndarray) -> None:
        self._returns, self._lengths, self._times = fields["r"], fields["l"], fields["t"]
        self._rewards, self._marks = fields["rewards"], fields["marks"]
        self.start_clock()

    def start_clock(self) -> None:
        self._since = time.perf_counter()

    def clear(self, agents: list[int]) -> None:
        for number in agents:
            self._returns[number] = self._lengths[number] = self._times[number] = 0

    def add_step(self) -> None:
        since = self._since
        self.start_clock()
        self._returns += self._rewards
        self._lengths += self._marks[VALID]
        self._times += self._marks[PRESENT] * (self._since - since)
