"""When the pool looks at its workers, whether one has hung, and which env is to blame."""

import math
import time

from manyenv.core.errors import EnvError, EnvsLost
from manyenv.core.shard import OUTSIDE_ENVS
from manyenv.executors.deadline import Deadline
from manyenv.executors.processes.doorbell import CURSOR, TICK

# An env's own children can hold a dead worker's socket open, so we also look at the process.
_CHECK_SECONDS = 0.1


class HealthCheck:
    """What the pool needs to look at its workers now and then.

    Attributes:
        due: When to look next, by `time.monotonic`.
        heard: For each worker, a count that the pool raises at any sign of its progress.
        starting: The workers that have yet to build and attach their envs.
    """

    def __init__(self, num_workers: int, timeout: float | None) -> None:
        self.deadline = None if timeout is None else Deadline(timeout)
        self._seconds = min(_CHECK_SECONDS, (timeout or math.inf) / 8)
        self.milliseconds = math.ceil(1000 * self._seconds)
        self.due = 0.0
        self.heard = [0] * num_workers
        self.starting: set[int] = set()

    def schedule_next(self) -> None:
        self.due = time.monotonic() + self._seconds

    def how_overdue(self, worker: int, words: memoryview, step: int) -> str | None:
        """Why a busy worker is to be killed, if it is."""
        if self.deadline is None:
            return None
        row = words[CURSOR]
        progress = row, words[TICK], self.heard[worker], step
        starting = row == OUTSIDE_ENVS or (worker in self.starting and row < 0)
        if self.deadline.has_passed(worker, progress, starting):
            return f"passed the timeout of {self.deadline.seconds:g} s"
        return None


def loss_of(block: range, row: int, how: str) -> EnvsLost:
    """For a worker that ended as `how` says, with its cursor at `row`."""
    when = "while running it" if row in block else "while no single env was running"
    row = row if row in block else block.start
    message = (
        f"env {row} is lost: the worker process for envs {block.start} to {block.stop - 1} "
        f"{how} {when}."
    )
    return EnvsLost(EnvError(message, row), block)
