"""Who may call an engine and when, and how it closes."""

import collections
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NoReturn, TypeVar

from manyenv.core.guard import Guard
from manyenv.core.shard import Executor, Interruptible, SourceTraits
from manyenv.pool.loan import Loan

T = TypeVar("T")
_MOST_CHECKS = 16


class _Checks:
    """Runs once, before the next move: any watching adapter's hook, and then the checks due."""

    def __init__(self, watcher: Callable[[str], object] | None) -> None:
        self.watcher = watcher
        self.due: collections.deque[Callable[[], None]] = collections.deque(maxlen=_MOST_CHECKS)

    def __call__(self, what: str) -> None:
        if self.watcher:
            self.watcher(what)
        for check in self.due:
            check()


class Admission:
    """The base of `Engine`. It admits one call at a time, and refuses any other.

    A *move* is a call that resets or steps envs. While a rollout has borrowed the pool, only its
    thread may make one. An adapter that has called `watch` is told of each call beforehand.
    """

    def __init__(self, executor: Executor, traits: SourceTraits, fork_obstacle: str | None) -> None:
        self._guard = Guard()
        self._guard.fork_obstacle = fork_obstacle
        if isinstance(executor, Interruptible):
            self._guard.interrupt = executor.interrupt
            # Waiting for simulators is no work that could be finished first.
            self._guard.patience = 0.0 if traits.waits else self._guard.patience
        self._closers = ExitStack()
        self._closers.callback(executor.close)
        # Through the guard, since at exit a daemon thread may still be in a step.
        self._finalizer = weakref.finalize(self, self._guard.close, self._closers.close)
        self._loan: Loan | None = None
        self._before_access: Callable[[], object] | None = None
        self._before_close: Callable[[], object] | None = None
        self._before_move: Callable[[str], object] | None = None

    @property
    def closed(self) -> bool:
        return self._guard.closed

    @property
    def is_lent(self) -> bool:
        """Whether a rollout has borrowed the pool. Its moves run no hook."""
        return self._loan is not None

    def require_open(self, what: str = "the call") -> None:
        self._guard.require_usable(what)

    def exclusively(self, what: str, work: Callable[[], T]) -> T:
        """Run `work` as one call. It may use what does not move or reach the envs."""
        return self._guard.run(what, work)

    def watch(
        self,
        access: Callable[[], object],
        close: Callable[[], object] | None = None,
        move: Callable[[str], object] | None = None,
    ) -> None:
        """Set hooks that run before these kinds of call, for an adapter that steps asynchronously.

        The adapter's own moves pass `watcher=True`, and run no hook.
        """
        self._before_access, self._before_close, self._before_move = access, close, move

    def check_before_next_move(self, check: Callable[[], None]) -> None:
        """Call `check` once, before the next move. Only the latest few checks are kept."""
        if not isinstance(self._before_move, _Checks):
            self._before_move = _Checks(self._before_move)
        self._before_move.due.append(check)

    def catch_up(self, what: str) -> None:
        """Tell the adapter that watches, if one does, that the envs are about to be reached."""
        self.require_open(what)
        if self._before_access:
            self._before_access()

    def close(self) -> None:
        """If a call is running, it finishes first, and then frees what it was using."""
        if self._before_close and not self.closed:
            self._before_close()
        self._guard.close(self._release)

    def __getstate__(self) -> NoReturn:
        """Refusing here covers every pool and adapter that holds an engine."""
        raise TypeError(
            "a pool cannot be copied or pickled. To copy its envs' state, take a snapshot() and "
            "restore() it to a pool; to use it in another process, call make() there"
        )

    def _announce(self, what: str) -> None:
        if (hear := self._before_move) and not self._loan:
            if isinstance(hear, _Checks):
                self._before_move = hear.watcher
            hear(what)

    def _move(self, what: str, work: Callable[..., T], *arguments: Any, watcher: bool = False) -> T:
        if not watcher:
            self._announce(what)
        return self._guard.run(what, self._unless_lent, what, work, arguments)

    def _unless_lent(self, what: str, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        if self._loan:
            self._loan.admit_move(what)
        try:
            return work(*arguments)
        except BaseException:
            self._close_if_broken()
            raise

    def _close_if_broken(self) -> None:
        """After a call has failed: close the pool if its executor cannot go on."""
        raise NotImplementedError

    def _release(self) -> None:
        """Free what the pool holds, once no call is running."""
        raise NotImplementedError
