"""Tells an exception that interrupts an env from one that the env itself raised.

Python runs a signal handler inside whatever code the main thread is in, so its `sys.exit()` comes
out of an env's `step` as the env's own would.
"""

import functools
import inspect
import itertools
import signal
import traceback
from types import FrameType
from typing import Any

# The signal of a watchdog, whose exception is meant to fail the call that it lands in.
_ALARM = getattr(signal, "SIGALRM", None)
_in_worker = False


def enter_worker() -> None:
    """From now on, any handler in this process is an env's own."""
    global _in_worker
    _in_worker = True


def is_interrupt(error: BaseException) -> bool:
    """Whether this is Ctrl-C, or was raised by one of the program's signal handlers."""
    if isinstance(error, KeyboardInterrupt):
        return True
    if _in_worker:
        return False
    numbers = _handled_signals([frame for frame, _ in traceback.walk_tb(error.__traceback__)])
    return bool(numbers - {_ALARM} if isinstance(error, Exception) else numbers)


def _handled_signals(frames: list[FrameType]) -> set[int]:
    """The signals whose handlers are among these frames.

    A handler is known by its arguments, a number and the frame that it interrupted. One that has
    deleted those is known by being installed.
    """
    for interrupted, frame in itertools.pairwise(frames):
        for number, argument in itertools.pairwise(_arguments(frame)):
            if argument is interrupted and isinstance(number, int):
                return {number}
    codes = {frame.f_code for frame in frames}
    return {n for n in signal.valid_signals() if _code_of(signal.getsignal(n)) in codes}


def _arguments(frame: FrameType) -> list[Any]:
    names, rest, _, values = inspect.getargvalues(frame)
    more = values.get(rest) if rest else ()
    return [*map(values.get, names), *(more if type(more) is tuple else ())]


def _code_of(handler: Any) -> Any:
    while isinstance(handler, functools.partial):
        handler = handler.func
    if callable(handler) and not inspect.isroutine(handler):
        handler = type(handler).__call__
    return getattr(handler, "__code__", None)
