"""How the pool and its workers share the cores with each other and with the learner."""

import contextlib
import ctypes
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from manyenv.executors.processes.doorbell import (
    ANSWERED,
    ASKED,
    HAS_REPLY,
    MESSAGES_SENT,
    MOVING,
    POLL_SECONDS,
    STARTED,
    make_fence,
    yield_core,
)

_CAN_MOVE = hasattr(os, "sched_setaffinity")
_INTERVAL_SECONDS = 0.005
# Until the other workers have answered too the learner cannot run, so polling costs it nothing.
_LONGEST_LEAD_SECONDS = 0.004
# A yield that takes this long went to a thread with real work, not to another poller.
_CONTESTED_SECONDS = 0.0002
# A worker that has not started by now is queued behind another thread.
_LATE_SECONDS = 0.0001
# These count waits, not seconds, so that what was learnt outlasts a pause for learning.
_SHORTEST_REST, _LONGEST_REST, _CALM_WAITS = 16, 4096, 100


class Polling:
    """Polls for the next order, unless the core is wanted.

    A poller that yields to a busy thread, such as one of torch's, waits out that thread's whole
    time slice, whereas a sleeper is run as soon as it is woken. So after a slow yield the worker
    gives up polling for a while, and for longer each time that it recurs.
    """

    def __init__(self, words: memoryview, answers: memoryview) -> None:
        self._words = words
        self._answers = answers  # Every worker's.
        self._rest = _SHORTEST_REST
        self._waits = 0  # Since polling resumed; below zero while it is given up.

    def wait(self, steps: int, messages_read: int) -> None:
        """Return when more steps or messages_read than these have come, or it is time to sleep."""
        self._waits += 1
        if self._waits < 0:
            return
        words, now = self._words, time.perf_counter()
        deadline, latest = now + POLL_SECONDS, now + _LONGEST_LEAD_SECONDS
        while words[ASKED] == steps and words[MESSAGES_SENT] <= messages_read:
            if now > deadline:
                if now > latest or min(self._answers) >= steps:
                    return
                deadline = now + POLL_SECONDS
            yield_core()
            before, now = now, time.perf_counter()
            if now - before > _CONTESTED_SECONDS:
                recurs = self._waits < _CALM_WAITS
                self._rest = min(2 * self._rest, _LONGEST_REST) if recurs else _SHORTEST_REST
                self._waits = -self._rest
                return


class HomeCore:
    """Keeps workers on different cores, when there is exactly one core for each.

    With the pool's process running too, Linux sees two workers on one core as a fair balance. So
    each worker moves back to a core of its own when it has strayed.
    """

    def __init__(self, worker: int, num_workers: int) -> None:
        self._cores = _Cores()
        cores = sorted(self._cores.allowed)
        self._home = cores[worker] if 1 < len(cores) == num_workers else None
        self._next_visit = 0.0

    def visit(self) -> None:
        if self._home is None or self._cores.current() == self._home:
            return
        if (now := time.perf_counter()) > self._next_visit:
            self._next_visit = now + _INTERVAL_SECONDS
            self._cores.move(0, self._home)


class StepWatch:
    """The pool's wait for a step that it has rung for.

    A worker can wake behind one of the learner's spinning threads, and wait out its time slice
    while the pool's core has nothing to do. The pool then moves that worker to its own core.
    """

    def __init__(self, doorbells: list[memoryview], workers: Mapping[int, Any]) -> None:
        self._doorbells = doorbells
        self._workers = workers
        self._cores = _Cores()
        self._fence = make_fence()

    def answered_silently(self, step: int) -> bool:
        """Poll briefly. False if the step is slow, or a worker has more to say than "done"."""
        polled, may_fetch = 0.0, len(self._doorbells) <= len(self._cores.allowed)
        for worker, words in enumerate(self._doorbells):
            while words[ANSWERED] != step:
                if polled > POLL_SECONDS:
                    return False
                if polled > _LATE_SECONDS and may_fetch and words[STARTED] != step:
                    may_fetch = False
                    self._fetch(worker, step)
                began = time.perf_counter()
                yield_core()
                # A long yield went to a worker on this core, and so was no time wasted.
                polled += min(time.perf_counter() - began, _LATE_SECONDS / 2)
            self._fence()
            if words[HAS_REPLY]:
                return False
        return True

    def _fetch(self, worker: int, step: int) -> None:
        words = self._doorbells[worker]
        try:
            # The worker does not start while this is set, so no env runs pinned.
            words[MOVING] = 1
            self._fence()
            if words[STARTED] != step:
                self._cores.move(self._workers[worker].pid, self._cores.current())
        finally:
            words[MOVING] = 0


class _Cores:
    """Moves a process by pinning it for a moment. A pin that stayed would pass to envs' threads."""

    def __init__(self) -> None:
        self.allowed = os.sched_getaffinity(0) if _CAN_MOVE else set()
        self.current: Callable[[], int] = ctypes.PyDLL(None).sched_getcpu if _CAN_MOVE else int

    def move(self, pid: int, core: int) -> None:
        with contextlib.suppress(OSError):
            # If not, an env or the user has chosen its cores, or it is being moved already.
            if core in self.allowed and os.sched_getaffinity(pid) == self.allowed:
                try:
                    os.sched_setaffinity(pid, (core,))
                finally:
                    os.sched_setaffinity(pid, self.allowed)
