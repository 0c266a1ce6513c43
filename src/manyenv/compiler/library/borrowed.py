"""Memory that stays with a native object, such as a simulator, and is used in place.

The model of such an object has one more static method than `methods_of` lists: `regions(obj)`
gives its memory. The object itself is never rebuilt, so `from_fields` is not asked for it.

An array over that memory has no block. Its pointer is null, and its offset is its address.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.library.registry import heap_model

# Each tells whether an array's base belongs to a library whose objects lend their memory.
BASE_TESTS: list[Callable[[Any], bool]] = []


class BorrowedMemory(NamedTuple):
    address: int
    size: int
    used: int  # How much of its start holds state.


class _Loan:
    """The base of an array over a region. It keeps the region's owner alive."""

    def __init__(self, owner: Any, region: BorrowedMemory) -> None:
        self.owner = owner
        data, shape = (region.address, False), (region.size,)
        self.__array_interface__ = {"data": data, "shape": shape, "typestr": "|u1", "version": 3}


def bytes_of(owner: Any, region: BorrowedMemory) -> np.ndarray:
    return np.asarray(_Loan(owner, region))


def lends_memory(cls: type) -> bool:
    return bool(BASE_TESTS) and hasattr(heap_model(cls), "regions")


def regions_of(obj: Any) -> list[BorrowedMemory]:
    return heap_model(type(obj)).regions(obj)


def is_borrowed(array: Any) -> bool:
    if not BASE_TESTS or type(array) is not np.ndarray:
        return False
    base: Any = array.base
    # `as_strided` puts an object of its own between two arrays.
    while isinstance(base, np.ndarray | memoryview) or type(base).__name__ == "DummyArray":
        base = base.obj if isinstance(base, memoryview) else base.base
    return base is not None and (type(base) is _Loan or any(test(base) for test in BASE_TESTS))
