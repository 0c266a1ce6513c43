"""Where workers list the first-ready rows that they have finished, with no message for each.

A row is in flight only once, so each worker needs a ring no longer than its block. A row with
anything to report goes over the socket instead, and a mark keeps its place in the order.
"""

from typing import Any

from manyenv.executors.processes import doorbell
from manyenv.executors.processes.doorbell import AWAITED, LISTED, POOL_ASLEEP

_ROW_BYTES = 4
MESSAGE = -1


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
        self.count = self._words[LISTED]  # The entries that this side has written, or read.
        self._woken_for = -1

    def add(self, row: int) -> bool:
        """For the worker. Returns whether the pool is to be woken, as it has all that it awaits."""
        words = self._words
        self._ring[self.count % len(self._ring)] = row
        self.count += 1
        self._fence()
        words[LISTED] = self.count
        self._fence()
        if not words[POOL_ASLEEP]:
            return False
        awaited = words[AWAITED]
        if awaited == self._woken_for or sum(self._everyone_listed) < awaited:
            return False
        self._woken_for = awaited
        return True

    def take(self) -> list[int]:
        """For the pool: the rows listed since the last call, as far as the next mark."""
        rows: list[int] = []
        stop, ring = self._words[LISTED], self._ring
        self._fence()
        for place in range(self.count, stop):
            if (row := ring[place % len(ring)]) == MESSAGE:
                break
            rows.append(row)
        self.count += len(rows)
        return rows

    def pass_mark(self) -> None:
        self.count += 1

    def discard(self) -> None:
        self.count = self._words[LISTED]
