"""Runs one piece of work in a worker process of its own, where it may crash or hang."""

import contextlib
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from manyenv.executors.processes import wire
from manyenv.executors.processes.channel import poller
from manyenv.executors.processes.launch import WorkerProcess

T = TypeVar("T")
_POLL_MILLISECONDS = 100


def last_result(
    work: Callable[[], Iterator[T]], variables: Mapping[str, str], seconds: float
) -> T | None:
    """The last value that `work` yields before it ends, dies or is silent for `seconds`."""
    result, process = None, WorkerProcess([], variables)
    try:
        channel, deadline = process.channel, time.monotonic() + seconds
        poll = poller([channel])
        with contextlib.suppress(EOFError):
            channel.send(pickle.dumps(wire.Task(work)))
            while time.monotonic() < deadline:
                # Its own children can hold the socket open after it has died.
                has_exited = process.has_exited()
                if poll(_POLL_MILLISECONDS):
                    channel.read()
                elif has_exited:
                    break
                for data in channel.take():
                    result, deadline = pickle.loads(data), time.monotonic() + seconds
        return result
    finally:
        process.kill()
