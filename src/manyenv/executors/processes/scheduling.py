"""How a worker shares the cores with the other workers and with the learner."""

import contextlib
import ctypes
import os
import time

from manyenv.executors.processes.doorbell import ASKED, MAIL, POLL_SECONDS, yield_core

_INTERVAL_SECONDS = 0.005
# Until the other workers have answered too the learner cannot run, so polling costs it nothing.
_LONGEST_LEAD_SECONDS = 0.004
# A yield that takes this long went to a thread with real work, not to another poller.
_CONTESTED_SECONDS = 0.0002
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

    def wait(self, steps: int, letters: int) -> None:
        """Return when more steps or letters than these have come, or it is time to sleep."""
        self._waits += 1
        if self._waits < 0:
            return
        words, now = self._words, time.perf_counter()
        deadline, latest = now + POLL_SECONDS, now + _LONGEST_LEAD_SECONDS
        while words[ASKED] == steps and words[MAIL] <= letters:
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
    each worker moves back to a core of its own when it has strayed. It is not pinned there, since an
    env's threads and children would inherit the pin.
    """

    def __init__(self, worker: int, num_workers: int) -> None:
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        self._home = cores[worker] if 1 < len(cores) == num_workers else None
        self._next_visit = 0.0
        if self._home is not None:
            self._current_core = ctypes.PyDLL(None).sched_getcpu

    def visit(self) -> None:
        if self._home is None or self._current_core() == self._home:
            return
        if (now := time.perf_counter()) < self._next_visit:
            return
        self._next_visit = now + _INTERVAL_SECONDS
        with contextlib.suppress(OSError):
            allowed = os.sched_getaffinity(0)
            if self._home in allowed:
                os.sched_setaffinity(0, (self._home,))
                os.sched_setaffinity(0, allowed)
