"""The threads that share a jitted step.

A jitted function can outlive its sim, so a team's memory is never freed. Its threads are there
while a sim that uses it is open. Native code cannot start them, so they wait, asleep, from the
start.
"""

import functools
import threading
import weakref
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from manyenv.sources.compiled.team import Team

_users: Counter[int] = Counter()
# Garbage collection can end a sim on any thread, a helper that is starting too. So nobody waits
# for this lock: a change is queued, and whoever holds the lock makes it.
_changes: deque[tuple[int, int]] = deque()
_lock = threading.Lock()


@functools.cache
def team_of(threads: int) -> Team:
    return Team(threads)


def keep(threads: int, owner: object) -> Callable[[], Any] | None:
    """Keep that team's threads until `owner` is collected, or what this returns is called."""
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
                    team_of(threads).start()
                else:
                    team_of(threads).dismiss()
        finally:
            _lock.release()
