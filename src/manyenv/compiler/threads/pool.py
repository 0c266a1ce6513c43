"""Helper threads that share a step with the caller.

The hand-over is native code (`hand_over.py`), so it takes about a microsecond and works
inside a jitted loop too. Rows give the same bits however they are split.
"""

import ctypes
import os
import threading
import weakref
from typing import Any

import numpy as np

from manyenv.compiler.c_functions import compile_function, function_address
from manyenv.compiler.threads import hand_over
from manyenv.compiler.threads import words as w
from manyenv.compiler.threads.clock import CLOCK

CFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
_PYTHON = ctypes.pythonapi
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", _PYTHON))
_take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", _PYTHON)
)
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", _PYTHON))


class ThreadPool:
    """Until `start`, and after `stop`, the caller does all the work.

    Attributes:
        lead: The address of the function that stands in for a job's kernel.
    """

    def __init__(self, size: int) -> None:
        self.size, self.lead = size, compile_function(hand_over.lead, 1)
        self._words = words = _own_lines(w.POOL_WORDS + size * w.SLOT_WORDS)
        self._slots = words[w.POOL_WORDS :][: size * w.SLOT_WORDS].reshape(size, w.SLOT_WORDS)
        self._threads: list[threading.Thread] = []
        words[w.NOW : w.RELEASE + 1] = [function_address(f) for f in _system_functions()]
        words[w.FIRST_SLOT], words[w.SIZE], words[w.PRESENT] = self._slots.ctypes.data, size, 1
        self._slots[:, w.POOL], self._slots[:, w.PLACE] = words.ctypes.data, range(size)
        # A step that is under way holds this object, and may release a lock even after `stop`.
        weakref.finalize(self, _free_locks, self._slots).atexit = False

    def timing(self, kernel: int, gather: int = 0) -> np.ndarray:
        """The words that a job points to, for `lead` to run it on this pool.

        `gather(job)` runs on the caller when all rows are done. While it returns nonzero, they
        are run again.
        """
        timing = _own_lines(w.TIMING_WORDS)
        timing[w.TIMING_POOL] = self._words.ctypes.data
        timing[w.TIMING_KERNEL], timing[w.TIMING_GATHER] = kernel, gather
        return timing

    def start(self) -> None:
        # Not before: most small pools never need them.
        self._serve = CFunction(compile_function(hand_over.serve, 1))
        self._wake = CFunction(compile_function(hand_over.wake, 1))
        self._words[w.STOPPING] = 0
        for slot in self._slots[1 + len(self._threads) :]:
            if not slot[w.LOCK]:
                slot[w.LOCK] = lock = _new_lock()
                _take_lock(lock, 0)
            thread = threading.Thread(
                target=self._help, args=(slot,), name="manyenv-kernel", daemon=True
            )
            self._threads.append(thread)
            thread.start()
        self._words[w.PRESENT] = len(self._slots)

    def _help(self, slot: np.ndarray) -> None:
        self._serve(ctypes.c_void_p(slot.ctypes.data))

    def stop(self) -> None:
        self._words[w.PRESENT] = self._words[w.STOPPING] = 1
        threads, self._threads = self._threads, []
        for slot, thread in zip(self._slots[1:], threads, strict=False):
            # Again and again, as a helper that is just falling asleep can miss a call.
            while slot[w.TAKEN] and thread.is_alive():
                self._wake(ctypes.c_void_p(self._words.ctypes.data))
                thread.join(0.01)
            # Not for ever: garbage collection can bring us here with a lock that it needs to end.
            if thread is not threading.current_thread():
                thread.join(0.5)


def _own_lines(count: int) -> np.ndarray:
    """Words that share no cache line with anything else, such as a table that helpers read."""
    spare = np.zeros(count + 2 * w.APART, np.int64)
    return spare[-spare.ctypes.data // 8 % w.APART :][:count]


def _free_locks(slots: np.ndarray) -> None:
    for lock in filter(None, slots[:, w.LOCK].tolist()):
        _free_lock(lock)


def _system_functions() -> list[Any]:
    """A clock, a yield and a lock's two halves, none of which needs the GIL."""
    if os.name == "nt":
        give_way = ctypes.CDLL("kernel32").SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    return [CLOCK, give_way, _PYTHON.PyThread_acquire_lock, _PYTHON.PyThread_release_lock]
