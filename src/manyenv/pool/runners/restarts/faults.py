"""What each row still suffers from a fault."""

import enum
from typing import Any

import numpy as np


class Fault(enum.IntFlag):
    """A row may have several at once. Each is cleared when it has been made good."""

    ENV_LOST = enum.auto()  # The env must be built again.
    EPISODE_LOST = enum.auto()  # The caller has yet to be told, by the row's next step.
    COMMAND_LOST = enum.auto()  # The results of the command under way do not count.
    AUTORESET_LOST = enum.auto()  # Its step counts, but the reset after it failed.


class RowFaults:
    """`rows` is any index, and by default every row."""

    def __init__(self, count: int) -> None:
        self._flags = np.zeros(count, np.uint8)

    def __bool__(self) -> bool:
        return bool(np.count_nonzero(self._flags))

    def has(self, fault: Fault, rows: Any = ...) -> np.ndarray:
        return (self._flags[rows] & fault.value) != 0

    def add(self, fault: Fault, rows: Any) -> None:
        self._flags[rows] |= fault.value

    def clear(self, fault: Fault, rows: Any = ...) -> None:
        self._flags[rows] &= 0xFF ^ fault.value
