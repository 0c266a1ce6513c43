"""Keeps MuJoCo from leaving MUJOCO_LOG.TXT in the working directory while a pool is open."""

import threading

import mujoco

_DEFAULT_NAME = "MUJOCO_LOG.TXT"


class _NoLogFile:
    """The switch is process-wide, so the first to enter turns it off and the last turns it back.

    A file that the user has named is left on. Messages still reach the console.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # Garbage collection may close a pool at any point.
        self._users = 0
        self._switched = False

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            config = mujoco.MjLogConfig.get()
            if config.logto_file and config.logfile == _DEFAULT_NAME:
                config.logto_file, self._switched = False, True
                config.set()

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._switched and not self._users:
                config = mujoco.MjLogConfig.get()
                config.logto_file, self._switched = True, False
                config.set()


no_log_file = _NoLogFile()
