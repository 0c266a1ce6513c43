"""A lock for what all the pools of a process share."""

import os
import threading


class ProcessLock:
    """Re-entrant. A forked child finds it free, since the thread that held it is not there."""

    def __init__(self) -> None:
        self._renew()
        if os.name == "posix":
            os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    def held(self) -> "threading.RLock":
        return self._lock
