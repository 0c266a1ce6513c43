"""Helper threads that share a step with the caller, and the words through which they meet.

The hand-over is native code (`compiler/teamwork.py`), so it takes about a microsecond and works
inside a jitted loop too. Rows give the same bits however they are split.
"""

import ctypes
import os
import sys
import threading
from typing import Any

import numpy as np

from manyenv.sources.compiled import kernel
from manyenv.sources.compiled.cache import team_image

# `lead(job)` stands in for the kernel, `serve(seat)` is a helper's life, and `wake(team)` rouses
# the helpers that sleep.
LEAD, SERVE, WAKE = (f"{kernel.ENTRY}_{name}" for name in ("lead", "serve", "wake"))
# Beside `kernel.FAULTED` in what `lead` returns: the step was worth more threads than there are.
WANTS_HELPERS = 2

# Words that different threads write are this far apart, out of each other's cache lines.
APART = 16
# A team. The functions are this process's own.
NOW, YIELD, ACQUIRE, RELEASE, FIRST_SEAT, SIZE, PRESENT, DISMISSED, FLOAT_MODES = range(9)
LED, ROUNDS = range(APART, APART + 2)
WORK_KERNEL, WORK_TABLE, WORK_ROWS, WORK_CHUNK, WORK_PARTS, LINGER = range(2 * APART, 2 * APART + 6)
_FLOAT_MODES_AT = 2 * APART + 8  # Eight words, which is more than any C library's `fenv_t`.
FINISHED, ANY_FAULT = range(3 * APART, 3 * APART + 2)
_TEAM_WORDS = 4 * APART
# A seat, one for each thread and the leader's first. It starts with a job for that thread's use.
TEAM, PLACE, LOCK, FAULT_ROW, FAULT, TAKEN = range(8, 14)
CHUNKS, CALLED, ASLEEP = range(APART, APART + 3)
SEAT_WORDS = 2 * APART
# A pace: what is known of one kind of call, in nanoseconds.
PACE_TEAM, PACE_KERNEL, PACE_COST, PACE_ENDED, PACE_LASTED = range(5)
PACE_ALONE, PACE_STRETCH, PACE_STEPS, PACE_TOTAL, PACE_RIVAL, PACE_WORDS = range(5, 11)

_PYTHON = ctypes.pythonapi
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", _PYTHON))
_take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", _PYTHON)
)
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", _PYTHON))


class Team:
    """Until `start`, and after `dismiss`, the caller does all the work."""

    def __init__(self, size: int) -> None:
        image = team_image()
        self.lead, self._serve, self._wake = (kernel.load(image, n) for n in (LEAD, SERVE, WAKE))
        spare = np.zeros(_TEAM_WORDS + size * SEAT_WORDS + APART, np.int64)
        self._words = words = spare[-spare.ctypes.data // 8 % APART :]
        self._seats = words[_TEAM_WORDS:][: size * SEAT_WORDS].reshape(size, SEAT_WORDS)
        self._threads: list[threading.Thread] = []
        words[NOW : RELEASE + 1] = [_address(function) for function in _system_functions()]
        words[FIRST_SEAT], words[SIZE], words[PRESENT] = self._seats.ctypes.data, size, 1
        words[FLOAT_MODES] = words[_FLOAT_MODES_AT:].ctypes.data
        self._seats[:, TEAM], self._seats[:, PLACE] = words.ctypes.data, range(size)

    def pace(self, work: kernel.Kernel) -> np.ndarray:
        """The words that a job points to, for `lead` to run it on this team."""
        pace = np.zeros(PACE_WORDS, np.int64)
        pace[PACE_TEAM], pace[PACE_KERNEL] = self._words.ctypes.data, _address(work)
        return pace

    def start(self) -> None:
        self._words[DISMISSED] = 0
        for seat in self._seats[1 + len(self._threads) :]:
            if not seat[LOCK]:
                seat[LOCK] = lock = _new_lock()
                _take_lock(lock, 0)
            thread = threading.Thread(
                target=self._help, args=(seat,), name="manyenv-kernel", daemon=True
            )
            self._threads.append(thread)
            thread.start()
        self._words[PRESENT] = len(self._seats)

    def _help(self, seat: np.ndarray) -> None:
        self._serve(ctypes.c_void_p(seat.ctypes.data))

    def dismiss(self) -> None:
        self._words[PRESENT] = self._words[DISMISSED] = 1
        threads, self._threads = self._threads, []
        for seat, thread in zip(self._seats[1:], threads, strict=False):
            # Again and again, as a helper that is just falling asleep can miss a call.
            while seat[TAKEN] and thread.is_alive():
                self._wake(ctypes.c_void_p(self._words.ctypes.data))
                thread.join(0.01)
            # Not for ever: garbage collection can bring us here with a lock that it needs to end.
            if thread is not threading.current_thread():
                thread.join(0.5)

    def close(self) -> None:
        """No job may be led after this."""
        self.dismiss()
        for seat in self._seats[self._seats[:, LOCK].nonzero()]:
            _free_lock(int(seat[LOCK]))
        self._seats[:, LOCK] = 0


class SharedJob(kernel.Job):
    """A job over rows 0 to `rows`, on a team of its own that starts once a step is worth it."""

    def __init__(
        self, work: kernel.Kernel, table: np.ndarray, rows: int, first_row: int, threads: int
    ) -> None:
        self._team = Team(threads)
        super().__init__(self._team.lead, table, (0, rows), first_row)
        self._pace = self._team.pace(work)
        self._words[kernel.JOB_PACE] = self._pace.ctypes.data

    def _attend(self, status: int) -> None:
        if status & WANTS_HELPERS:
            self._team.start()
        if status & kernel.FAULTED:
            super()._attend(status)

    def close(self) -> None:
        self._team.close()


def _system_functions() -> list[Any]:
    """A clock, a yield and a lock's two halves, none of which needs the GIL."""
    clock = _PYTHON[
        "_PyTime_GetPerfCounter" if sys.version_info < (3, 13) else "PyTime_PerfCounterRaw"
    ]
    if os.name == "nt":
        give_way = ctypes.CDLL("kernel32").SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    return [clock, give_way, _PYTHON.PyThread_acquire_lock, _PYTHON.PyThread_release_lock]


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
