"""Rows as plain copies of memory, for snapshots that are quick enough to search with.

Only the shard that packed a row can take it back so. For any other use, it is first expanded to
the arrays that `Shard.save` would have given.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

from manyenv.core.buffers import Arrays

# Rows of a shard, in any order. None is all of them.
Places = list[int] | None


class RowPacker(Protocol):
    """A shard has a new one whenever the rows that it packed before no longer fit.

    Attributes:
        columns: State that lies in arrays, by its names in `Shard.save`. The pool copies it.
        expand: Given a number of rows and what `pack` returned, the rest of `Shard.save`'s answer.
            It outlives the shard, and any thread may call it.
    """

    columns: Arrays
    expand: Callable[[int, Sequence[Sequence[Any]]], Arrays]

    def pack(self, places: Places) -> Sequence[Sequence[Any]]:
        """The rest of the rows' state, as any number of lists with an item for each row."""

    def unpack(self, places: Places, parts: Sequence[Sequence[Any]]) -> None: ...


@runtime_checkable
class PacksRows(Protocol):
    def row_packer(self, places: Places, to_pack: bool) -> RowPacker | None:
        """One that is ready to pack these rows, or to unpack into them. None if there is none."""


def packing_shard(shard: Any, rows: list[int]) -> list[PacksRows | None]:
    """A `Query` for a shard in this process."""
    return [shard if isinstance(shard, PacksRows) else None]
