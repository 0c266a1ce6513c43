"""Gives each row's result as an array of its own, without making new arrays at every call.

To make and free one array for each row costs three times a cheap step. So a set of arrays that the
caller has let go of, and has left as they were made, is filled and handed out again.
"""

import ctypes
import functools
import sys
from typing import Any

import numpy as np

from manyenv.compiler.abi import WORD
from manyenv.compiler.c_functions import compile_function
from manyenv.compiler.library.primitives import read

# Where NumPy's `PyArrayObject` has these. Before them are the reference count and the class.
_HEAD = object.__basicsize__
_RANK, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS, _WEAK_REFERENCES = range(_HEAD + 8, _HEAD + 64, 8)
# A caller usually holds one call's results until the next call has returned.
_SETS = 3


class RowArrays:
    def __init__(self, values: np.ndarray) -> None:
        self._values = values
        self._sets: list[_Set] = []

    def copies(self) -> list[np.ndarray]:
        """An array for each row of the values, as they are now."""
        for each in self._sets:
            if each.is_free():
                return each.filled()
        self._sets = [*self._sets[1 - _SETS :], _Set(self._values)]
        return self._sets[-1].filled()


class _Set:
    def __init__(self, values: np.ndarray) -> None:
        # The last array never leaves, and shows what one that nobody has touched looks like.
        self._memory = np.empty((len(values) + 1, *values.shape[1:]), values.dtype)
        self._arrays = list(self._memory)
        self._addresses = np.array(list(map(id, self._arrays)), np.int64)
        self._holders = sys.getrefcount(self._memory)
        self._are_alike = functools.partial(_checker(), self._addresses.ctypes.data, len(values))
        self._fill = functools.partial(
            ctypes.memmove, self._memory.ctypes.data, values.ctypes.data, values.nbytes
        )

    def is_free(self) -> bool:
        """A view of one of the arrays holds the memory, and not the array."""
        return sys.getrefcount(self._memory) == self._holders and bool(self._are_alike())

    def filled(self) -> list[np.ndarray]:
        self._fill()
        return self._arrays[:-1]


@functools.cache
def _checker() -> Any:
    """`_are_like_the_last` as machine code. It reads Python's objects, so it keeps the GIL."""
    return ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 3)(compile_function(_are_like_the_last, 2))


def _are_like_the_last(addresses: int, count: int) -> int:
    """Whether each array's header, reference count included, equals that of the last."""
    last = read(addresses + WORD * count)
    rank = read(last + _RANK, np.int32)
    for i in range(count):
        array = read(addresses + WORD * i)
        if read(array + _RANK, np.int32) != rank:
            return 0
        if read(array + _FLAGS, np.int32) != read(last + _FLAGS, np.int32):
            return 0
        differences = _differences(array, last, _HEAD // WORD)
        differences |= _differences(array + _BASE, last + _BASE, 2) | read(array + _WEAK_REFERENCES)
        differences |= _differences(read(array + _SHAPE), read(last + _SHAPE), rank)
        if differences | _differences(read(array + _STRIDES), read(last + _STRIDES), rank):
            return 0
    return 1


def _differences(first: int, second: int, words: Any) -> int:
    found = 0
    for i in range(words):
        found |= read(first + WORD * i) ^ read(second + WORD * i)
    return found
