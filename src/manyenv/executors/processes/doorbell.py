"""A few shared words for each worker, through which an ordinary step needs no message.

The pool raises `ASKED`, and the worker raises `ANSWERED` to match when the buffers are filled.
Either side polls briefly and then sleeps, having said so, and the other then wakes it with a
broadcast or an empty message. Anything more than "step every row" and "done" is a real message.

`CURSOR` is the row whose env is being called, and `TICK` counts messages and resets, so that the
pool can tell progress from a hang. `HAS_REPLY` says that a message follows the answer.

The words that end in `_AT` are times, in nanoseconds of `perf_counter`. `WORK` is the time that
the worker's envs took in its latest step, and `DURATION` that of the whole step before this one.

`LISTED` counts a worker's entries in `finished.py`. The pool sleeps until they sum to `AWAITED`.
"""

import os
import threading
import time
from collections.abc import Callable
from typing import Any

# Written by the worker, in one cache line; by the pool, in the next; and by both, in the rest.
CURSOR, TICK, ANSWERED_AT, ANSWERED, HAS_REPLY, WORKER_ASLEEP, LISTED, WORK = range(8)
ASKED, MESSAGES_SENT, POOL_ASLEEP, AWAITED, ASKED_AT, DURATION, CLOSING, POOL_POLLS = range(8, 16)
_SLOTS = slice(16, 20)
STARTED, PINNED, MOVING, STRAYED, MOVED_TO = range(20, 25)  # See `placement.py`.
BYTES = 256

yield_core: Callable[[], None] = getattr(os, "sched_yield", lambda: time.sleep(0))


def words_of(memory: Any, worker: int) -> memoryview:
    return memoryview(memory)[worker * BYTES :][:BYTES].cast("q")


def reset(words: memoryview, step: int) -> None:
    """For a new worker, as if it had answered that step."""
    words[CURSOR] = words[MOVED_TO] = -1
    words[ASKED] = words[STARTED] = words[ANSWERED] = step
    for word in MESSAGES_SENT, WORKER_ASLEEP, HAS_REPLY, PINNED, STRAYED:
        words[word] = 0


def slots_of(words: memoryview) -> memoryview:
    """A byte for each of the worker's slots in `slots.py`."""
    return words[_SLOTS].cast("B")


def each_workers(memory: Any, num_workers: int, word: int) -> memoryview:
    return memoryview(memory)[: num_workers * BYTES].cast("q")[word :: BYTES // 8]


def make_fence() -> Callable[[], None]:
    """A function that keeps this thread's reads and writes on their own side of the call.

    Python has no such instruction, but releasing a lock and then taking it is one.
    """
    lock = threading.Lock()
    release, acquire = lock.release, lock.acquire
    acquire()

    def fence() -> None:
        try:
            release()
        finally:
            acquire(False)

    return fence
