"""The rows that have been sent and not yet received."""

import time
from collections import deque

import numpy as np

from manyenv.core.shard import Infos, Runner, StepExtras, StepRequest
from manyenv.pool.infos import split_blocks

# A wait with a deadline sleeps between looks, for an eighth of the time that it has lasted.
_SHORTEST_NAP, _LONGEST_NAP = 2e-5, 2e-3


class Flight:
    """Hands rows back in the order they finish, so that none starves."""

    def __init__(self, executor: Runner, num_envs: int) -> None:
        self._executor = executor
        self._flying = np.zeros(num_envs, np.bool_)
        self._valid = np.zeros(num_envs, np.bool_)
        self._ready: deque[int] = deque()
        self._waiting = StepExtras()
        self.count = 0

    def refuse_flying(self, rows: np.ndarray) -> None:
        flying = self._flying[rows]
        if np.count_nonzero(flying):
            raise ValueError(f"env {rows[flying][0]} is already in flight: recv() it first")

    def launch(self, order: StepRequest, valid: np.ndarray | bool) -> None:
        assert order.rows is not None
        self._flying[order.rows] = True
        self._valid[order.rows] = valid
        self.count += len(order.rows)
        self._executor.submit(order)

    def land(self, count: int) -> tuple[np.ndarray, np.ndarray, list[StepExtras]]:
        """Wait for `count` rows. Returns them, which are real transitions, and their reports."""
        self._collect(wait=max(0, count - len(self._ready)))
        while len(self._ready) < count:
            self._collect(wait=count - len(self._ready))
        landed = [self._ready.popleft() for _ in range(count)]
        infos, finals = _take(self._waiting.infos, landed), _take(self._waiting.final_infos, landed)
        rows = np.array(landed)
        self._flying[rows] = False
        self.count -= count
        return rows, self._valid[rows], [StepExtras(infos, finals)] if infos or finals else []

    def await_any(self, timeout: float | None) -> int:
        """How many rows can land at once, as soon as some can or `timeout` seconds have passed."""
        start = time.monotonic()
        self._collect(wait=False)
        while self.count and not self._ready:
            if timeout is not None:
                waited = time.monotonic() - start
                if waited >= timeout:
                    break
                time.sleep(min(max(waited / 8, _SHORTEST_NAP), _LONGEST_NAP, timeout - waited))
            self._collect(wait=timeout is None)
        return len(self._ready)

    def drop(self) -> None:
        self._flying[:] = False
        self._ready.clear()
        self._waiting = StepExtras()
        self.count = 0

    def _collect(self, wait: int) -> None:
        for rows, report in self._executor.collect(wait):
            self._ready.extend(rows)
            if report is not None:
                self._waiting.infos.update(_by_row(report.infos))
                self._waiting.final_infos.update(_by_row(report.final_infos))


def _by_row(infos: Infos) -> dict[int, dict]:
    return split_blocks(infos) if isinstance(infos, list) else infos


def _take(infos: dict[int, dict], rows: list[int]) -> dict[int, dict]:
    return {row: infos.pop(row) for row in rows if row in infos} if infos else {}
