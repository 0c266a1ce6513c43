"""The functions of `math` that add in extended precision: `fsum`, `hypot` and `dist`."""

import math
import sys
from typing import Any

import numpy as np

from manyenv.compiler.library.numbers import INFINITY
from manyenv.compiler.library.primitives import bit_cast, c_call, cast, intrinsic
from manyenv.compiler.library.registry import models, outlined
from manyenv.compiler.library.standard.math import exponent_of, fabs, is_finite, real

_SPLITS_PRODUCTS = sys.version_info < (3, 12)
_SMALLEST_NORMAL = sys.float_info.min


@models(math.fsum)
def fsum(items: Any, /) -> Any:
    """Shewchuk's algorithm: the sum is kept exactly, as floats whose bits do not overlap."""
    parts: list[float] = []
    special = infinite = 0.0
    for item in items:
        x = real(item)
        if is_finite(x):
            _add_part(parts, x)
        else:
            special += x
            infinite += x if x == x else 0.0
            parts.clear()
    if infinite != infinite:
        raise ValueError("-inf + inf in fsum")
    return special if special != 0.0 else _rounded_sum(parts)


@outlined
def _add_part(parts: list[float], x: float) -> None:
    kept = 0
    for y in parts:
        large, small = (y, x) if fabs(x) < fabs(y) else (x, y)
        x = large + small
        if (error := small - (x - large)) != 0.0:
            parts[kept] = error
            kept += 1
    del parts[kept:]
    if not is_finite(x):
        raise OverflowError("intermediate overflow in fsum")
    if x != 0.0:
        parts.append(x)


@outlined
def _rounded_sum(parts: list[float]) -> float:
    total, error = parts.pop() if parts else 0.0, 0.0
    while parts and error == 0.0:
        x, y = total, parts.pop()
        total = x + y
        error = y - (total - x)
    # What is left breaks a tie.
    if parts and (error < 0.0) == (parts[-1] < 0.0):
        nudged = total + 2.0 * error
        if nudged - total == 2.0 * error:
            return nudged
    return total


@models(math.hypot)
def hypot(*coordinates: Any) -> Any:
    return _norm(tuple([fabs(x) for x in coordinates]))


@models(math.dist)
def dist(p: Any, q: Any, /) -> Any:
    p, q = tuple(p), tuple(q)
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return _norm(tuple([fabs(real(p[i]) - real(q[i])) for i in range(len(p))]))


@outlined
def _norm(lengths: Any) -> Any:
    """CPython's sum of squares in extended precision, which changed in 3.12."""
    largest, has_nan = 0.0, False
    for x in lengths:
        largest, has_nan = x if x > largest else largest, has_nan or x != x
    if has_nan and largest != INFINITY:
        return math.nan
    if largest == INFINITY or largest == 0.0 or len(lengths) <= 1:
        return largest
    unit, sums = 1.0, (1.0, 0.0, 0.0, 0.0)
    if largest < 0.25 * _SMALLEST_NORMAL:
        if _SPLITS_PRODUCTS:
            total, error = 1.0, 0.0
            for x in lengths:
                total, error = _two_sum(total, error, (x / largest) * (x / largest))
            return largest * intrinsic("sqrt", total - 1.0 + error)
        unit = _SMALLEST_NORMAL
    exponent = (bit_cast(largest / unit, int) >> 52) - 1022
    if -1022 < exponent < 1023:
        scale = bit_cast((1023 - exponent) << 52, float)
    else:
        scale = c_call("ldexp", float, 1.0, cast(-exponent_of(largest / unit), np.int32))
    for x in lengths:
        sums = _add_square(sums, x / unit * scale, 1.0)
    root = intrinsic("sqrt", sums[0] - 1.0 + (sums[1] + sums[2] + sums[3]))
    sums = _add_square(sums, root, -1.0)
    root += (sums[0] - 1.0 + (sums[1] + sums[2] + sums[3])) / (2.0 * root)
    return unit * (root / scale)


def _two_sum(total: float, error: float, x: float) -> Any:
    added = total + x
    return added, error + ((total - added) + x)


def _add_square(sums: Any, x: float, sign: float) -> Any:
    total, first, second, third = sums
    if not _SPLITS_PRODUCTS:
        square = sign * x * x
        total, second = _two_sum(total, second, square)
        return total, first + intrinsic("fma", sign * x, x, -square), second, third
    spread = x * (2.0**27 + 1.0)
    high = spread - (spread - x)
    low = x - high
    total, first = _two_sum(total, first, sign * high * high)
    total, second = _two_sum(total, second, sign * 2.0 * high * low)
    if sign > 0.0:
        return total, first, second, third + low * low
    total, third = _two_sum(total, third, -low * low)
    return total, first, second, third
