"""Keeps workers alive through the signals that a scheduler sends to every process of a job.

If the trainer handles one, it still needs its envs. If it dies of it, the workers follow.
"""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator

_NAMES = "SIGHUP", "SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGXCPU"
_SIGNALS = [] if sys.platform == "win32" else [getattr(signal, name) for name in _NAMES]


@contextlib.contextmanager
def held_back() -> Iterator[None]:
    """A worker that is started in here gets none of them until it has called `outlast`."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def outlast() -> None:
    """With a handler, since `SIG_IGN` would pass to the programs that envs start."""
    if sys.platform == "win32":
        return
    originals = {n: signal.getsignal(n) for n in _SIGNALS if signal.getsignal(n) != signal.SIG_IGN}
    for number in originals:
        signal.signal(number, _do_nothing)
        signal.siginterrupt(number, False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    forking = threading.local()

    # A fork inherits handlers too, and may be sent a signal before it has run at all.
    def block() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def restore() -> None:
        for number, handler in originals.items():
            if signal.getsignal(number) is _do_nothing:
                signal.signal(number, handler)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore)


def _do_nothing(number: int, frame: object) -> None:
    pass
