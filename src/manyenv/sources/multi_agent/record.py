"""Where each part of one env's results lies in the piece of memory that holds them all."""

from collections.abc import Iterable

import numpy as np

from manyenv.core.buffers import Column, Role, ShardSpec

# The outcomes by agent, apart from the rewards.
FLAGS = ("agents_valid", "agents_terminated", "agents_truncated")
# These begin each step afresh. They lie end to end, so that one copy sets them all.
MARKS = ("alive", "active", *FLAGS)
_ALIGNMENT = 16


class AgentRecord:
    """It starts with the rewards and the marks. The other CURRENT columns follow, in order.

    Attributes:
        columns: Those that it has, which are all of a fixed size.
        offsets: Where each begins.
        fresh_bytes: The size of the rewards and the marks.
        size: That of the whole.
    """

    def __init__(self, spec: ShardSpec) -> None:
        columns = spec.columns()
        self.columns: dict[str, Column] = {name: columns[name] for name in ("rewards", *MARKS)}
        self.offsets: dict[str, int] = {}
        self.fresh_bytes = 0
        for name, column in self.columns.items():
            self.offsets[name] = self.fresh_bytes
            self.fresh_bytes += column.row_bytes
        others = {
            name: column
            for name, column in columns.items()
            if column.role is Role.CURRENT and name not in MARKS and not column.dtype.hasobject
        }
        sizes = [self.fresh_bytes, *(column.row_bytes for column in others.values())]
        _, *offsets, self.size = end_to_end(sizes)
        self.columns |= others
        self.offsets |= zip(others, offsets, strict=True)

    def arrays(self, memory: np.ndarray) -> dict[str, np.ndarray]:
        """Each column as an array of one row."""
        return {
            name: np.ndarray((1, *column.shape), column.dtype, memory, self.offsets[name])
            for name, column in self.columns.items()
        }


def end_to_end(sizes: Iterable[int]) -> list[int]:
    """Where pieces of these sizes begin, and where the last ends."""
    offsets = [0]
    for size in sizes:
        offsets.append(offsets[-1] + size + -size % _ALIGNMENT)
    return offsets
