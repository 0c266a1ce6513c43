"""The threads that share a jitted step.

A jitted function can outlive its sim, so a thread pool's memory is never freed. Its threads
are there while a sim that uses it is open. Native code cannot start them, so they wait, asleep,
from the start.
"""

import threading
import weakref
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from manyenv.adapters.jax import ffi
from manyenv.compiler.threads.pool import ThreadPool

_pools: dict[int, ThreadPool] = {}
_users: Counter[int] = Counter()
# Garbage collection can end a sim on any thread, a helper that is starting too. So nobody waits
# for this lock: a change is queued, and whoever holds the lock makes it.
_changes: deque[tuple[int, int]] = deque()
_lock = threading.Lock()


def thread_pool_of(threads: int) -> ThreadPool:
    # Not `functools.cache`, under which two threads may each get their own, and one is then freed.
    if threads not in _pools:
        ffi.keep_for_good(_pools.setdefault(threads, ThreadPool(threads)))
    return _pools[threads]


def keep(threads: int, owner: object) -> Callable[[], Any] | None:
    """Keep that pool's threads until `owner` is collected, or what this returns is called."""
    if threads == 1:
        return None
    _count_users(threads, 1)
    return weakref.finalize(owner, _count_users, threads, -1)


def _count_users(threads: int, change: int) -> None:
    _changes.append((threads, change))
    while _changes and _lock.acquire(blocking=False):
        try:
            while _changes:
                threads, change = _changes.popleft()
                _users[threads] += change
                if _users[threads]:
                    thread_pool_of(threads).start()
                else:
                    thread_pool_of(threads).stop()
        finally:
            _lock.release()
