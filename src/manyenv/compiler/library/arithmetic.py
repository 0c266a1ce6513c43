"""The operators on numbers that take more than an instruction or two.

Floor division and remainder follow CPython's `float_divmod`, which NumPy's `npy_divmod` matches.
"""

import errno
import os
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import c_call, cast, intrinsic, is_constant, select
from manyenv.compiler.library.registry import outlined

_INFINITY = float("inf")
_EXACT = 2**53
_MOST_FACTORS = 2**16
_OUT_OF_RANGE = os.strerror(errno.ERANGE)


def _fmod(a: Any, b: Any) -> Any:
    return c_call("fmodf" if type(a) is np.float32 else "fmod", type(a), a, b)


def float_remainder(a: Any, b: Any) -> Any:
    remainder = _fmod(a, b)
    if remainder == 0:
        return intrinsic("copysign", remainder, b)
    return remainder + b if (b < 0) != (remainder < 0) else remainder


def float_floor_divide(a: Any, b: Any) -> Any:
    if b == 0:
        return a / b
    remainder = _fmod(a, b)
    quotient = (a - remainder) / b
    if remainder != 0 and (b < 0) != (remainder < 0):
        quotient -= 1
    if quotient == 0:
        return intrinsic("copysign", quotient, a / b)
    floor = intrinsic("floor", quotient)
    return floor + 1 if quotient - floor > 0.5 else floor


def float_power(a: float, b: float) -> Any:
    """For Python's floats. The caller has ruled out a complex result."""
    if b < 0 and a == 0 and b != -_INFINITY:
        raise ZeroDivisionError("0.0 cannot be raised to a negative power")
    result = c_call("pow", float, a, b)
    if intrinsic("fabs", result) == _INFINITY and a - a == 0 and b - b == 0:
        raise OverflowError(errno.ERANGE, _OUT_OF_RANGE)
    return result


def power_by_products(base: Any, exponent: int) -> Any:
    """For `is_fast_math`. Each product rounds, so a large exponent is left to `pow`."""
    is_square = is_constant(exponent) and exponent == 2
    if is_square:
        result = base * base
    elif not -_MOST_FACTORS <= exponent <= _MOST_FACTORS:
        return base ** cast(exponent, type(base))
    elif exponent >= 0:
        result = integer_power(base, exponent)
    elif type(base) is float and base == 0:
        raise ZeroDivisionError("0.0 cannot be raised to a negative power")
    else:
        result = cast(1 / cast(integer_power(base, -exponent), np.float64), type(base))
    is_infinite = (result if is_square else intrinsic("fabs", result)) == _INFINITY
    if type(base) is float and is_infinite & (intrinsic("fabs", base) < _INFINITY):
        raise OverflowError(errno.ERANGE, _OUT_OF_RANGE)
    return result


def has_complex_power(a: float, b: float) -> Any:
    return b != intrinsic("floor", b) and b == b and -_INFINITY < a < 0


def integer_power(base: Any, exponent: Any) -> Any:
    result = cast(1, type(base))
    while exponent > 0:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent > 0:
            base *= base
    return result


def true_divide(a: int, b: int) -> Any:
    """Python rounds the quotient of two ints once, even where floats cannot hold them."""
    if -_EXACT <= a <= _EXACT and -_EXACT <= b <= _EXACT:
        return cast(a, float) / cast(b, float)
    return _long_divide(a, b)


@outlined
def _long_divide(a: int, b: int) -> Any:
    top, bottom = _magnitude(a), _magnitude(b)
    quotient, remainder, scale = top // bottom, top % bottom, 1.0
    while top != 0 and quotient < 2**56:
        quotient, remainder, scale = quotient << 1, remainder << 1, scale / 2
        if remainder >= bottom:
            quotient, remainder = quotient | 1, remainder - bottom
    # The last bit stands for all that follow, so that the conversion rounds the right way.
    result = cast(quotient | cast(remainder != 0, np.uint64), float) * scale
    return -result if (a < 0) != (b < 0) else result


def _magnitude(number: int) -> Any:
    bits = cast(number, np.uint64)
    return select(number < 0, -bits, bits)
