"""Tells when a worker has spent too long on one call to an env."""

import time
from typing import Any

# Starting Python and importing libraries is no call to an env, and can be slow on a busy machine.
START_SECONDS = 60.0


class Deadline:
    """Looks at each worker's signs of progress now and then, so that an env's call pays nothing."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._seen: dict[int, tuple[Any, float]] = {}

    def forget(self, worker: int) -> None:
        """An idle worker is given work: the time since it last moved is not that of a call."""
        self._seen.pop(worker, None)

    def has_passed(self, worker: int, progress: Any, starting: bool) -> bool:
        """`progress` is any value that changes whenever a busy worker moves on."""
        now = time.monotonic()
        before, since = self._seen.get(worker, (None, now))
        if progress != before:
            self._seen[worker] = progress, now
            return False
        return now - since > (max(self.seconds, START_SECONDS) if starting else self.seconds)
