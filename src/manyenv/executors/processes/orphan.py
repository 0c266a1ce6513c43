"""Ends a worker, and all that it started, when the pool's process has died."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Set

import psutil

# Time for a worker that is not stuck to close its envs first.
_GRACE_SECONDS = 1.0
_CLOCK_SLACK_SECONDS = 5.0
# This variable names another, which only one worker and its descendants have.
OWN_MARK = "MANYENV_WORKER"


def watch(parent: int) -> None:
    """Keep watch on a thread, which works even while an env is stuck."""
    lifeline = _own_input()
    if sys.platform == "linux":
        _arm_backstop(lifeline)

    def wait() -> None:
        while _alive(parent):
            time.sleep(0.25)
        time.sleep(_GRACE_SECONDS)
        end_if_orphaned(parent)

    threading.Thread(target=wait, name="manyenv-watch", daemon=True).start()


def _arm_backstop(lifeline: int) -> None:
    """Have the kernel end us and our group, since an env stuck in C may never let a thread run.

    The pool holds our standard input open. Its closing sends SIGQUIT, whose handler is C's own
    `alarm`, and so our death follows as many seconds later as that signal's number: three.
    """
    import ctypes
    import fcntl

    def on_closing(descriptor: int, number: int, target: int) -> None:
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, target)
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, number)
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)

    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGQUIT, libc.alarm)
    on_closing(lifeline, signal.SIGQUIT, os.getpid())
    # However we end, one of this pair closes first, and the other then kills our group.
    pair = [end.detach() for end in socket.socketpair()]
    for end in pair:
        on_closing(end, signal.SIGKILL, -os.getpid())

    def let_go() -> None:
        while pair:
            os.close(pair.pop())

    os.register_at_fork(after_in_child=let_go)


def _own_input() -> int:
    """Move standard input out of the reach of envs, for which it is empty."""
    descriptor = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return descriptor


def end_marked(marks: Set[str], since: float) -> None:
    """Kill what workers' envs started, even in other sessions, by the mark that it inherited.

    Processes older than the time `since` are not looked into.
    """
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            young = process.create_time() >= since - _CLOCK_SLACK_SECONDS
            if young and process.pid != os.getpid() and not marks.isdisjoint(process.environ()):
                process.kill()


def _alive(parent: int) -> bool:
    return psutil.pid_exists(parent) if sys.platform == "win32" else os.getppid() == parent


def end_if_orphaned(parent: int) -> None:
    if _alive(parent):
        return
    end_marked({os.environ[OWN_MARK]}, psutil.Process().create_time())
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
    if sys.platform != "win32":
        # A worker leads a process group of its own.
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)
