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
