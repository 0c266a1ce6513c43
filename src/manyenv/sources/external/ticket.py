"""A simulator's call that may have to wait. Threads and the server each wait in their own way."""

from collections.abc import Callable
from typing import Any


class Ticket:
    __slots__ = ("done", "episode", "error", "missing", "value", "wake")

    def __init__(self, wake: Callable[[], object]) -> None:
        """`wake` is called once, from any thread and under the exchange's lock."""
        self.wake = wake
        self.done = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.episode: Any = None
        self.missing = 0  # How many agents still lack their action.

    def settle(self, error: BaseException | None = None) -> None:
        if not self.done:
            self.error = error
            self.done = True
            self.wake()

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value
