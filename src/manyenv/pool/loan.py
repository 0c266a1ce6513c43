"""A pool that `collect` or `evaluate` has borrowed."""

from collections.abc import Callable
from threading import get_ident


class Loan:
    """Only the thread that borrowed the pool may move its rows.

    Attributes:
        moves: Counts the calls that may have moved the rows, so that the borrower can notice
            calls that were not its own.
        displaced: Whether they have moved since they were last restored. The borrower clears it.
        before_move: If set, it is called before the next move, and cleared.
    """

    def __init__(self) -> None:
        self._thread = get_ident()
        self.moves = 0
        self.displaced = self._was_displaced = False
        self.before_move: Callable[[], None] | None = None

    def admit(self, what: str) -> None:
        if self._thread != get_ident():
            raise RuntimeError(
                f"{what} is refused: another thread is running collect() or evaluate() on the "
                "pool. Give each thread a pool of its own."
            )

    def admit_move(self, what: str, restores: bool = False) -> None:
        self.admit(what)
        if notify := self.before_move:
            self.before_move = None
            notify()
        self.moves += 1
        self._was_displaced, self.displaced = self.displaced, not restores

    def note_nothing_moved(self) -> None:
        """The latest call reset no rows, which is how a caller asks for the current info."""
        self.displaced = self._was_displaced
