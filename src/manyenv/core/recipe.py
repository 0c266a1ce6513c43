"""The constructor arguments of every row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RowKwargs:
    shared: Mapping[str, Any] = field(default_factory=dict)
    # Arguments that differ by row, as one dict for each row from `first_row` on.
    own: Sequence[Mapping[str, Any]] = ()
    first_row: int = 0

    def of(self, row: int) -> dict[str, Any]:
        return {**self.shared, **(self.own[row - self.first_row] if self.own else {})}

    def names(self) -> set[str]:
        return set(self.shared).union(*self.own)

    def for_block(self, block: range) -> "RowKwargs":
        return RowKwargs(self.shared, self.own[block.start : block.stop], block.start)
