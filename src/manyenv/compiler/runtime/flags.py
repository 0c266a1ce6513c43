"""Finds the rows whose flag is set. This is compiled, and never runs as Python."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import cast, intrinsic

_BITS = 64
# The product of these gathers the low bit of each of a word's bytes in its top byte.
_LOW_BITS, _TO_TOP_BYTE = np.uint64(0x0101010101010101), np.uint64(0x0102040810204080)


def flagged_rows(start: Any, stop: Any, flags_at: Callable[[Any, Any], Any]) -> Iterator[Any]:
    """In order, with no branch for each row, which the processor could only guess.

    `flags_at(row, cls)` reads an unsigned number with a row's flag in the low bit of each byte.
    """
    while start < stop:
        bits = np.uint64(0)
        if start + _BITS <= stop:
            for i in range(0, _BITS, 8):
                flags = flags_at(start + i, np.uint64) & _LOW_BITS
                bits = bits >> 8 | flags * _TO_TOP_BYTE >> 56 << 56
        else:
            for i in range(stop - start):
                bits = bits << 1 | cast(flags_at(stop - 1 - i, np.uint8) & 1, np.uint64)
        while bits:
            yield start + cast(intrinsic("cttz", bits), type(start))
            bits &= bits - 1
        start += _BITS
