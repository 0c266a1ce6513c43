"""Where workers list the first-ready rows that they have finished, with no message for each.

A row is in flight only once, so each worker needs a ring no longer than its block. A row with
anything to report is not listed: it goes over the socket, with its report.
"""

from typing import Any

from manyenv.executors.processes import doorbell
from manyenv.executors.processes.doorbell import AWAITED, LISTED, POOL_ASLEEP

_ROW_BYTES = 4


def memory_size(blocks: list[range]) -> int:
    """For the doorbells, and the rings after them."""
    return len(blocks) * doorbell.BYTES + blocks[-1].stop * _ROW_BYTES


class FinishedRows:
    """One worker's ring, as that worker or the pool sees it."""

    def __init__(self, memory: Any, blocks: list[range], worker: int) -> None:
        view, start, block = memoryview(memory), len(blocks) * doorbell.BYTES, blocks[worker]
        self._words = doorbell.words_of(memory, worker)
        self._everyone_listed = doorbell.each_workers(memory, len(blocks), LISTED)
        self._ring = view[start:].cast("i")[block.start : block.stop]
        self._fence = doorbell.make_fence()
        self._count = self._words[LISTED]
        self._woken_for = -1

    def add(self, row: int) -> bool:
        """For the worker. Returns whether the pool is to be woken, as it has all that it awaits."""
        words = self._words
        self._ring[self._count % len(self._ring)] = row
        self._count += 1
        self._fence()
        words[LISTED] = self._count
        self._fence()
        if words[POOL_ASLEEP] and self._woken_for != words[AWAITED] <= sum(self._everyone_listed):
            self._woken_for = words[AWAITED]
            return True
        return False

    @property
    def taken(self) -> int:
        return self._count

    def take(self) -> list[int]:
        """For the pool: the rows listed since the last call."""
        start, stop, ring = self._count, self._words[LISTED], self._ring
        if start == stop:
            return []
        self._fence()
        self._count = stop
        return [ring[place % len(ring)] for place in range(start, stop)]
