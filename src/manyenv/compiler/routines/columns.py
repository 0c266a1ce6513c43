"""A column as an operation sees it. This is compiled, and never runs as Python."""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    bit_cast,
    cast,
    read_element,
    record,
    stack_memory,
    write_element,
)
from manyenv.compiler.library.registry import static


class ColumnView:
    """Rows of `width` elements, indexed as one flat list with no check. Booleans are bytes."""

    address: int
    width: int
    scalar: Any  # The class of an element.
    name: str  # Columns of unlike names never overlap.

    def __getitem__(self, index: int) -> Any:
        return read_element(self.address, index, self.scalar, self.name)

    def __setitem__(self, index: int, number: Any) -> None:
        write_element(self.address, index, cast(number, self.scalar), self.name)

    def row_address(self, row: int) -> int:
        return self.address + row * self.width * size_of(self.scalar)


def column_at(address: int, width: int, cls: Any, name: str) -> ColumnView:
    return record(ColumnView, address=address, width=width, scalar=cls, name=name)


def temporary(count: int, name: str) -> ColumnView:
    """A constant number of floats on the stack."""
    return column_at(stack_memory(8 * count), 1, np.float64, name)


def blend(flag: Any, first: Any, second: Any) -> Any:
    """`first if flag else second`, for 64-bit numbers and a flag of 0 or 1.

    Of a `select` that keeps an element, LLVM makes a masked store, which is slow on AMD's cores.
    """
    ones = np.int64(0) - cast(flag, np.int64)
    bits = (bit_cast(first, np.int64) & ones) | (bit_cast(second, np.int64) & ~ones)
    return bit_cast(bits, type(first))


@static
def size_of(cls: Any) -> int:
    return np.dtype(cls).itemsize


@static
def is_float(cls: Any) -> bool:
    return np.dtype(cls).kind == "f"
