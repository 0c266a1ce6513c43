"""The rows that have been sent and not yet received."""

import time
from collections import deque

import numpy as np

from manyenv.core.batching import split_blocks
from manyenv.core.shard import Infos, Runner, StepExtras, StepRequest

# A wait with a deadline sleeps between looks, for an eighth of the time that it has lasted.
_SHORTEST_NAP, _LONGEST_NAP = 2e-5, 2e-3


class InFlightRows:
    """Hands rows back in the order they finish, so that none starves."""

    def __init__(self, num_envs: int) -> None:
        self._flying = np.zeros(num_envs, np.bool_)
        self._valid = np.zeros(num_envs, np.bool_)
        self._ready: deque[int] = deque()
        self._waiting = StepExtras()
        self.count = 0

    def require_idle(self, what: str, rows: np.ndarray | None = None) -> None:
        """Refuse `what` if any row, or any of `rows`, is in flight."""
        if rows is None:
            if self.count:
                raise RuntimeError(
                    f"{what} is refused while {self.count} rows are in flight: "
                    "recv() them first, or reset() the whole pool"
                )
            return
        flying = self._flying[rows]
        if np.count_nonzero(flying):
            raise ValueError(f"env {rows[flying][0]} is already in flight: recv() it first")

    def submit(self, runner: Runner, request: StepRequest, valid: np.ndarray | bool) -> None:
        assert request.rows is not None
        self._flying[request.rows] = True
        self._valid[request.rows] = valid
        self.count += len(request.rows)
        runner.submit(request)

    def receive(
        self, runner: Runner, count: int, in_order: bool = False
    ) -> tuple[np.ndarray, np.ndarray, list[StepExtras]]:
        """Wait for `count` rows. Returns them, which are real transitions, and their extras."""
        self._collect(runner, wait=max(0, count - len(self._ready)))
        while len(self._ready) < count:
            self._collect(runner, wait=count - len(self._ready))
        if count == len(self._ready):
            done = list(self._ready)
            self._ready.clear()
        else:
            done = [self._ready.popleft() for _ in range(count)]
        if in_order:
            done.sort()
        infos, finals = _take(self._waiting.infos, done), _take(self._waiting.final_infos, done)
        rows = np.array(done)
        self._flying[rows] = False
        self.count -= count
        return rows, self._valid[rows], [StepExtras(infos, finals)] if infos or finals else []

    def wait(self, runner: Runner, timeout: float | None, count: int = 1) -> int:
        """How many rows are ready, as soon as `count` are or `timeout` seconds have passed."""
        start = time.monotonic()
        if self.count:
            self._collect(runner, wait=False)
        while self.count and len(self._ready) < count:
            if timeout is not None:
                waited = time.monotonic() - start
                if waited >= timeout:
                    break
                time.sleep(min(max(waited / 8, _SHORTEST_NAP), _LONGEST_NAP, timeout - waited))
            self._collect(runner, wait=timeout is None)
        return len(self._ready)

    def drop(self) -> None:
        self._flying[:] = False
        self._ready.clear()
        self._waiting = StepExtras()
        self.count = 0

    def _collect(self, runner: Runner, wait: int) -> None:
        for rows, extras in runner.collect(wait):
            self._ready.extend(rows)
            if extras is not None:
                self._waiting.infos.update(_by_row(extras.infos))
                self._waiting.final_infos.update(_by_row(extras.final_infos))


def _by_row(infos: Infos) -> dict[int, dict]:
    return split_blocks(infos) if isinstance(infos, list) else infos


def _take(infos: dict[int, dict], rows: list[int]) -> dict[int, dict]:
    return {row: infos.pop(row) for row in rows if row in infos} if infos else {}
