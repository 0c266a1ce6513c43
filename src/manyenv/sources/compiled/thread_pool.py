"""Helper threads that share a step with the caller, and the words through which they meet.

The hand-over is native code (`compiler/threads.py`), so it takes about a microsecond and works
inside a jitted loop too. Rows give the same bits however they are split.
"""

import ctypes
import os
import sys
import threading
import weakref
from typing import Any

import numpy as np

from manyenv.sources.compiled import kernel
from manyenv.sources.compiled.cache import thread_pool_kernel

# `lead(job)` stands in for the kernel, `serve(slot)` is a helper's life, and `wake(pool)` rouses
# the helpers that sleep.
LEAD, SERVE, WAKE = (f"{kernel.ENTRY}_{name}" for name in ("lead", "serve", "wake"))
# Beside `kernel.FAULTED` in what `lead` returns: the step was worth more threads than there are.
WANTS_HELPERS = 2

# Words that different threads write are this far apart, out of each other's cache lines.
APART = 16
# A thread pool. The functions are this process's own.
NOW, YIELD, ACQUIRE, RELEASE, FIRST_SLOT, SIZE, PRESENT, STOPPING, FLOAT_MODES = range(9)
LED, ROUNDS = range(APART, APART + 2)
WORK_KERNEL, WORK_TABLE, WORK_ROWS, WORK_CHUNK, WORK_PARTS, SPIN_TIME = range(
    2 * APART, 2 * APART + 6
)
_FLOAT_MODES_AT = 2 * APART + 8  # Eight words, which is more than any C library's `fenv_t`.
FINISHED, ANY_FAULT = range(3 * APART, 3 * APART + 2)
_POOL_WORDS = 4 * APART
# A slot, one for each thread and the leader's first. It starts with a job for that thread's use.
POOL, PLACE, LOCK, FAULT_ROW, FAULT, TAKEN = range(8, 14)
CHUNKS, CALLED, ASLEEP = range(APART, APART + 3)
SLOT_WORDS = 2 * APART
# A timing: what is known of one kind of call, in nanoseconds.
TIMING_POOL, TIMING_KERNEL, TIMING_COST, TIMING_ENDED, TIMING_LASTED = range(5)
TIMING_ALONE, TIMING_STRETCH, TIMING_STEPS, TIMING_TOTAL, TIMING_BASELINE, TIMING_WORDS = range(
    5, 11
)

_PYTHON = ctypes.pythonapi
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", _PYTHON))
_take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", _PYTHON)
)
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", _PYTHON))


class ThreadPool:
    """Until `start`, and after `stop`, the caller does all the work."""

    def __init__(self, size: int) -> None:
        compiled = thread_pool_kernel()
        self.lead, self._serve, self._wake = (kernel.load(compiled, n) for n in (LEAD, SERVE, WAKE))
        spare = np.zeros(_POOL_WORDS + size * SLOT_WORDS + APART, np.int64)
        self._words = words = spare[-spare.ctypes.data // 8 % APART :]
        self._slots = words[_POOL_WORDS:][: size * SLOT_WORDS].reshape(size, SLOT_WORDS)
        self._threads: list[threading.Thread] = []
        words[NOW : RELEASE + 1] = [_address(function) for function in _system_functions()]
        words[FIRST_SLOT], words[SIZE], words[PRESENT] = self._slots.ctypes.data, size, 1
        words[FLOAT_MODES] = words[_FLOAT_MODES_AT:].ctypes.data
        self._slots[:, POOL], self._slots[:, PLACE] = words.ctypes.data, range(size)
        # A step that is under way holds this object, and may release a lock even after `stop`.
        weakref.finalize(self, _free_locks, self._slots).atexit = False

    def timing(self, work: kernel.Kernel) -> np.ndarray:
        """The words that a job points to, for `lead` to run it on this pool."""
        timing = np.zeros(TIMING_WORDS, np.int64)
        timing[TIMING_POOL], timing[TIMING_KERNEL] = self._words.ctypes.data, _address(work)
        return timing

    def start(self) -> None:
        self._words[STOPPING] = 0
        for slot in self._slots[1 + len(self._threads) :]:
            if not slot[LOCK]:
                slot[LOCK] = lock = _new_lock()
                _take_lock(lock, 0)
            thread = threading.Thread(
                target=self._help, args=(slot,), name="manyenv-kernel", daemon=True
            )
            self._threads.append(thread)
            thread.start()
        self._words[PRESENT] = len(self._slots)

    def _help(self, slot: np.ndarray) -> None:
        self._serve(ctypes.c_void_p(slot.ctypes.data))

    def stop(self) -> None:
        self._words[PRESENT] = self._words[STOPPING] = 1
        threads, self._threads = self._threads, []
        for slot, thread in zip(self._slots[1:], threads, strict=False):
            # Again and again, as a helper that is just falling asleep can miss a call.
            while slot[TAKEN] and thread.is_alive():
                self._wake(ctypes.c_void_p(self._words.ctypes.data))
                thread.join(0.01)
            # Not for ever: garbage collection can bring us here with a lock that it needs to end.
            if thread is not threading.current_thread():
                thread.join(0.5)


class SharedJob(kernel.Job):
    """A job over rows 0 to `rows`, on threads of its own that start once a step is worth it."""

    def __init__(
        self,
        work: kernel.Kernel,
        columns: kernel.JobMemory,
        rows: int,
        first_row: int,
        threads: int,
    ) -> None:
        self._pool = ThreadPool(threads)
        self._closed = False
        super().__init__(self._pool.lead, columns, (0, rows), first_row)
        self._timing = self._pool.timing(work)
        self._words[kernel.JOB_TIMING] = self._timing.ctypes.data

    def _attend(self, status: int) -> None:
        if status & WANTS_HELPERS and not self._closed:
            self._pool.start()
        if status & kernel.FAULTED:
            super()._attend(status)

    def close(self) -> None:
        self._closed = True
        self._pool.stop()


def _free_locks(slots: np.ndarray) -> None:
    for lock in filter(None, slots[:, LOCK].tolist()):
        _free_lock(lock)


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
