"""Ends a worker, and all that it started, when the pool's process has died."""

import contextlib
import os
import signal
import sys
import threading
import time

import psutil

# Time for a worker that is not stuck to close its envs first.
_GRACE_SECONDS = 1.0


def watch(parent: int) -> None:
    """Keep watch on a thread, which works even while an env is stuck."""

    def wait() -> None:
        while _alive(parent):
            time.sleep(0.25)
        time.sleep(_GRACE_SECONDS)
        end_if_orphaned(parent)

    threading.Thread(target=wait, name="manyenv-watch", daemon=True).start()


def _alive(parent: int) -> bool:
    return psutil.pid_exists(parent) if sys.platform == "win32" else os.getppid() == parent


def end_if_orphaned(parent: int) -> None:
    if _alive(parent):
        return
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
    if sys.platform != "win32":
        # A worker leads a process group of its own.
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)
