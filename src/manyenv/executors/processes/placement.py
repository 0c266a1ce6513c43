"""Which core each worker starts a step on, if there is exactly one core for each.

With the pool's process or a learner's threads running too, Linux sees two workers on one core as a
fair balance. So each worker waits on a home core of its own. If another thread keeps it from
starting there, the pool lends it the core on which the pool itself was only polling.

A worker is pinned only while it waits, since the threads that an env starts would inherit the pin.
One whose cores an env or the user has chosen is left alone.

In the doorbell, `STARTED` is the latest step that the worker has begun, and `STRAYED` asks the pool
to move it home. Whoever pins it sets `PINNED`. The pool holds `MOVING` while it does so, and notes
the core in `MOVED_TO`.
"""

import ctypes
import os
from collections.abc import Mapping
from typing import Any

from manyenv.executors.processes import doorbell
from manyenv.executors.processes.doorbell import (
    ANSWERED,
    MOVED_TO,
    MOVING,
    PINNED,
    STARTED,
    STRAYED,
)
from manyenv.executors.processes.launch import WorkerProcess


class _Cores:
    """`homes` has each worker's core, or is empty if the workers are left to the system.

    `allowed` is the affinity mask that the pool's workers started with.
    """

    def __init__(self, num_workers: int, allowed: set[int]) -> None:
        self._allowed = allowed
        self.homes = sorted(allowed) if 1 < len(allowed) == num_workers else []
        self._current = ctypes.PyDLL(None).sched_getcpu if self.homes else int
        self._fence = doorbell.make_fence()


def _is_our_pin(mask: set[int], words: memoryview, home: int | None) -> bool:
    return len(mask) == 1 and words[PINNED] == 1 and (home in mask or words[MOVED_TO] in mask)


class HomeCore(_Cores):
    """A worker's side."""

    def __init__(self, worker: int, num_workers: int, allowed: set[int], words: memoryview) -> None:
        super().__init__(num_workers, allowed)
        self._words, self._home = words, self.homes[worker] if self.homes else None

    def move_back(self) -> None:
        if self._home is not None and self._current() != self._home:
            self._pin(self._home)

    def sleep_at_home(self) -> None:
        """To move itself, it would have to queue for its core before it could go to sleep."""
        if self._home is not None and self._current() == self._home:
            self._pin(self._home)
        else:
            self._words[STRAYED] = 1

    def _pin(self, core: int) -> None:
        try:
            if os.sched_getaffinity(0) == self._allowed:
                self._words[PINNED] = 1
                os.sched_setaffinity(0, (core,))
        except OSError:
            pass

    def unpin(self) -> None:
        """Only when the pool cannot pin us again: in a step marked as started, or in no step."""
        words = self._words
        while words[MOVING]:
            doorbell.yield_core()
        self._fence()
        if not words[PINNED]:
            return
        try:
            mask = os.sched_getaffinity(0)
            # Any other is set again, or Linux would bring the pin back if a cpuset grew.
            os.sched_setaffinity(0, self._allowed if _is_our_pin(mask, words, self._home) else mask)
        except OSError:
            pass
        words[PINNED], words[MOVED_TO] = 0, -1


class WorkerMover(_Cores):
    """The pool's side."""

    def __init__(
        self, memory: Any, num_workers: int, allowed: set[int], workers: Mapping[int, WorkerProcess]
    ) -> None:
        super().__init__(num_workers, allowed)
        self._workers = workers
        self._doorbells = [doorbell.words_of(memory, worker) for worker in range(num_workers)]
        self._started = doorbell.each_workers(memory, num_workers, STARTED)
        self._lent_to, self._lent_in = 0, 0  # A worker, and a step.

    def send_strays_home(self, step: int) -> None:
        for worker, home in enumerate(self.homes):
            words = self._doorbells[worker]
            if words[STRAYED]:
                words[STRAYED] = 0
                self._pin(worker, home, step)

    def lend_core(self, step: int) -> None:
        """To a worker that has not started the step, unless another is still using it."""
        if not self.homes or min(self._started) == step:
            return
        if self._lent_in != step or self._doorbells[self._lent_to][ANSWERED] == step:
            self._lent_to, self._lent_in = min(self._workers, key=self._started.__getitem__), step
            self._pin(self._lent_to, self._current(), step)

    def _pin(self, worker: int, core: int, step: int) -> None:
        words, pid = self._doorbells[worker], self._workers[worker].pid
        try:
            # A worker first says that it has started, and then waits while this is set.
            words[MOVING] = 1
            self._fence()
            if words[STARTED] != step and core in self._allowed:
                mask = os.sched_getaffinity(pid)
                if mask == self._allowed or _is_our_pin(mask, words, self.homes[worker]):
                    words[PINNED], words[MOVED_TO] = 1, core
                    os.sched_setaffinity(pid, (core,))
        except OSError:
            pass
        finally:
            words[MOVING] = 0
