"""The threads that share a jitted step.

A jitted function can outlive its sim, so a team's memory is never freed. Its threads are there
while a sim that uses it is open. Native code cannot start them, so they wait, asleep, from the
start.
"""

import functools
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from manyenv.sources.compiled.team import Team

_users: Counter[int] = Counter()
# Garbage collection can end one sim while this thread starts another.
_lock = threading.RLock()


@functools.cache
def team_of(threads: int) -> Team:
    return Team(threads)


def keep(threads: int, owner: object) -> Callable[[], Any] | None:
    """Keep that team's threads until `owner` is collected, or what this returns is called."""
    if threads == 1:
        return None
    with _lock:
        _users[threads] += 1
        team_of(threads).start()
    return weakref.finalize(owner, _release, threads)


def _release(threads: int) -> None:
    with _lock:
        _users[threads] -= 1
        if not _users[threads]:
            team_of(threads).dismiss()
