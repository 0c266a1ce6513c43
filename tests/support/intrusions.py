"""Calls that arrive while another is running, at a chosen point and not by chance."""

import contextlib
import itertools
import signal
import sys
from concurrent.futures import ThreadPoolExecutor


def from_handler(call):
    """Make `call` in a real signal handler, now. Returns its result, or its `RuntimeError`."""
    outcome = []
    before = signal.signal(signal.SIGUSR1, lambda *_: outcome.append(attempt(call)))
    try:
        signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    return outcome[0]


def from_thread(call):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(attempt, call).result()


def attempt(call):
    try:
        return call()
    except RuntimeError as error:
        return error


@contextlib.contextmanager
def at_point(number, intrude):
    """Run `intrude()` at that function call or return in the block. Yields a list of its result."""
    points, outcome = itertools.count(), []

    def profile(*_):
        if next(points) == number:
            outcome.append(intrude())

    sys.setprofile(profile)
    try:
        yield outcome
    finally:
        sys.setprofile(None)


@contextlib.contextmanager
def at_signal_check(number, interrupt):
    """Run `interrupt()`, which raises, as that function starts: there Python looks for signals.

    Yields a list that is empty unless the block got that far. Only the pool's functions count.
    """
    points, reached = itertools.count(), []

    def profile(frame, event, _):
        ours = frame.f_globals.get("__name__", "").startswith(("manyenv", "contextlib"))
        if event == "call" and ours and frame.f_back is not caller and next(points) == number:
            reached.append(True)
            interrupt()

    caller = sys._getframe(2)  # Its own calls include the exit of this block.
    sys.setprofile(profile)
    try:
        yield reached
    finally:
        sys.setprofile(None)
