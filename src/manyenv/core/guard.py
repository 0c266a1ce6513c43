"""Lets one call at a time into an object, whether the next comes from a handler, thread or fork."""

import ctypes
import functools
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Self = TypeVar("Self")

_CLOSE_SECONDS = 3.0
_NAP_SECONDS = 0.001


class Guard:
    """A lock that refuses where another would wait: a signal handler would wait for ever.

    It is taken with `del guard.free`. That is one instruction, so no thread can come between the
    test and the taking, and no KeyboardInterrupt between the taking and the `try` after it, as one
    can after `Lock.acquire`. For the same reason this is no context manager.

    Attributes:
        free: Exists while the guard can be taken.
        thread: The thread that took it last.
        closed: Whether `close` has been called.
        on_release: What `close` has left for the running call to do.
        fork_obstacle: Why a forked child would have no working copy of the object, if so.
        patience: How many seconds `close` waits for another thread's call.
        interrupt: If given, `close` then calls it, to make that call end.
    """

    __slots__ = (
        "__weakref__",
        "_inherited",
        "closed",
        "fork_obstacle",
        "free",
        "interrupt",
        "on_release",
        "patience",
        "thread",
    )

    def __init__(self) -> None:
        self.free = True
        self.thread = 0
        self.closed = False
        self.on_release: Callable[[], object] | None = None
        self.fork_obstacle: str | None = None
        self.patience = _CLOSE_SECONDS
        self.interrupt: Callable[[], None] | None = None
        self._inherited: str | None = None  # In a forked child: why the object cannot be used.
        _guards.add(self)

    def run(self, what: str, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work`, or refuse the call `what`, such as "step()"."""
        thread = threading.get_ident()
        try:
            del self.free
        except AttributeError:
            raise self.refusal(what) from None
        try:
            self.thread = thread
            return work(*arguments)
        finally:
            self.free = True
            if self.on_release:
                self.finish_closing()

    def require_usable(self, what: str) -> None:
        """Refuse `what` after `close`, or in a forked child that has no working copy."""
        if self.closed or self._inherited:
            raise self.refusal(what)

    def refusal(self, what: str) -> BaseException:
        if self.closed:
            if threading.current_thread().daemon and not threading.main_thread().is_alive():
                # The program is ending. A traceback that is cut off then can abort Python.
                return SystemExit()
            return RuntimeError("the pool is closed")
        if self._inherited:
            return RuntimeError(
                f"{what} is refused in this forked process, which has no working copy of the "
                f"pool: {self._inherited}. Make a new pool in this process."
            )
        if self.thread == threading.get_ident():
            return RuntimeError(
                f"{what} is refused: it interrupts another call on the pool, as a signal handler "
                "does, and the pool is part-way through that call. To checkpoint on a signal, set "
                "a flag in the handler, and call snapshot() from your loop when the flag is set."
            )
        return RuntimeError(
            f"{what} is refused: another thread is in a call on the pool. Give each thread a pool "
            "of its own, or hold one threading.Lock around every call."
        )

    def close(self, release: Callable[[], object]) -> None:
        """Call `release` once no call is running: now, or at the end of the one that is."""
        if self._inherited:
            # What `release` would end is the parent's. Even to free it could hang this process,
            # as a library's destructor waits for threads that the fork did not bring.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(release))
            self.closed = True
            return
        if not self.closed:
            self.on_release, self.closed = release, True
        self._await_closing(self.patience)
        # A call on this thread cannot go on until we return, so it has not had its time.
        had_its_time = self.thread != threading.get_ident() or not self.patience
        if self.on_release and had_its_time and (interrupt := self.interrupt):
            interrupt()
            self._await_closing(_CLOSE_SECONDS)

    def _await_closing(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.finish_closing()
        while self.on_release and self.thread != threading.get_ident():
            if time.monotonic() >= deadline:
                return
            time.sleep(_NAP_SECONDS)
            self.finish_closing()

    def finish_closing(self) -> None:
        """If the guard is free, take it for good and call `on_release`."""
        thread = threading.get_ident()
        try:
            del self.free
        except AttributeError:
            return
        try:
            self.thread, self.interrupt = thread, None
            if self.on_release:
                self.on_release()
        finally:
            self.on_release = None

    def note_fork(self) -> None:
        """Called in the child, where no thread but the forking one goes on."""
        busy = not hasattr(self, "free")
        if busy and self.thread != threading.get_ident():
            self._inherited = "another thread was in a call on it when the process forked"
        self._inherited = self.fork_obstacle or self._inherited
        if self._inherited:
            self.on_release = None
            if not busy:
                del self.free


def guarded(
    method: Callable[Concatenate[Self, P], T],
) -> Callable[Concatenate[Self, P], T]:
    """Run a method under the `Guard` in its object's `_guard`. It must call no other such."""
    what = f"{method.__name__.lstrip('_')}()"

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        work = functools.partial(method, **kwargs) if kwargs else method
        return self._guard.run(what, work, self, *args)

    return call


_guards: weakref.WeakSet[Guard] = weakref.WeakSet()


def _note_fork() -> None:
    for guard in list(_guards):
        guard.note_fork()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_note_fork)
