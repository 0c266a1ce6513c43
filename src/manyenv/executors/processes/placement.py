"""Which core each worker starts a step on, if there is exactly one core for each.

With the pool's process or a learner's threads running too, Linux sees two workers on one core as a
fair balance. So each worker waits on a home core of its own. If another thread keeps it from
starting there, the pool lends it the core on which the pool itself was only polling.

A worker is pinned only while it waits, since the threads that an env starts would inherit the pin.
One whose cores an env or the user has chosen is left alone.
"""

import contextlib
import ctypes
import os
from collections.abc import Mapping
from typing import Any

from manyenv.core.machine import unbound_cores
from manyenv.executors.processes import doorbell
from manyenv.executors.processes.doorbell import ANSWERED, MOVING, PINNED, STARTED, STRAYED
from manyenv.executors.processes.launch import WorkerProcess


class _Cores:
    """`homes` has each worker's core, or is empty if the workers are left to the system."""

    def __init__(self, num_workers: int) -> None:
        self._allowed = allowed = unbound_cores()
        self.homes = sorted(allowed) if 1 < len(allowed) == num_workers else []
        self._current = ctypes.PyDLL(None).sched_getcpu if self.homes else int
        self._fence = doorbell.make_fence()


class HomeCore(_Cores):
    """A worker's side."""

    def __init__(self, worker: int, num_workers: int, words: memoryview) -> None:
        super().__init__(num_workers)
        self._words, self._home = words, self.homes[worker] if self.homes else None

    def move_back(self) -> None:
        if self._home is not None and self._current() != self._home:
            self._pin(self._home)

    def sleep_at_home(self) -> None:
        """To move itself, it would have to queue for its core before it could go to sleep."""
        if (core := self._current()) == self._home:
            self._pin(core)
        else:
            self._words[STRAYED] = 1

    def _pin(self, core: int) -> None:
        with contextlib.suppress(OSError):
            if os.sched_getaffinity(0) == self._allowed:
                self._words[PINNED] = 1
                os.sched_setaffinity(0, (core,))

    def unpin(self) -> None:
        """Only once the pool can see that the step has started, or it could pin us again."""
        while self._words[MOVING]:
            doorbell.yield_core()
        self._fence()
        if self._words[PINNED]:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, self._allowed)
            self._words[PINNED] = 0


class WorkerMover(_Cores):
    """The pool's side."""

    def __init__(self, memory: Any, num_workers: int, workers: Mapping[int, WorkerProcess]) -> None:
        super().__init__(num_workers)
        self._workers = workers
        self._doorbells = [doorbell.words_of(memory, worker) for worker in range(num_workers)]
        self._started = doorbell.each_workers(memory, num_workers, STARTED)
        self._lent_to, self._lent_in = 0, 0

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
            with contextlib.suppress(OSError):
                may_move = words[PINNED] or os.sched_getaffinity(pid) == self._allowed
                if may_move and words[STARTED] != step and core in self._allowed:
                    words[PINNED] = 1
                    os.sched_setaffinity(pid, (core,))
        finally:
            words[MOVING] = 0
