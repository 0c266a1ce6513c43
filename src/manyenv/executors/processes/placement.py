"""Keeps workers on different cores, when there is exactly one core for each."""

import contextlib
import os
import time

_INTERVAL_SECONDS = 0.005


class HomeCore:
    """With the pool's process polling too, Linux sees two workers on one core as a fair balance.

    So each worker moves back to a core of its own now and then. It is not pinned there, since an
    env's threads and children would inherit the pin.
    """

    def __init__(self, worker: int, num_workers: int) -> None:
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        self._home = cores[worker] if 1 < len(cores) == num_workers else None
        self._next_visit = 0.0

    def visit(self) -> None:
        if self._home is None or (now := time.perf_counter()) < self._next_visit:
            return
        self._next_visit = now + _INTERVAL_SECONDS
        with contextlib.suppress(OSError):
            allowed = os.sched_getaffinity(0)
            if self._home in allowed:
                os.sched_setaffinity(0, (self._home,))
                os.sched_setaffinity(0, allowed)
