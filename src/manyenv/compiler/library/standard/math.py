"""`math`. Like CPython's, it calls the C library and turns NaN and infinity into errors."""

import math
import operator
import sys
from typing import Any

import numpy as np

from manyenv.compiler.library.equality import NUMBERS
from manyenv.compiler.library.hashing import type_name
from manyenv.compiler.library.numbers import INFINITY, truncated
from manyenv.compiler.library.primitives import (
    bit_cast,
    c_call,
    cast,
    dynamic,
    intrinsic,
    is_constant,
    is_fast_math,
)
from manyenv.compiler.library.registry import models, outlined, specialized

_DOMAIN, _RANGE = "math domain error", "math range error"
_SPLITS_PRODUCTS = sys.version_info < (3, 12)
_SMALLEST_NORMAL = sys.float_info.min


@specialized
def real(value: Any) -> Any:
    if isinstance(value, NUMBERS):
        return cast(value, float)
    if not hasattr(type(value), "__float__") and not hasattr(type(value), "__index__"):
        raise TypeError(f"must be real number, not {type_name(type(value))}")
    return float(value)


def _is_finite(x: float) -> Any:
    return intrinsic("fabs", x) < INFINITY


def _model_unary(name: str, can_overflow: bool) -> None:
    @models(getattr(math, name))
    def model(value: Any, /) -> Any:
        x = real(value)
        if name in ("sin", "cos") and is_fast_math():
            if intrinsic("fabs", x) == INFINITY:
                raise ValueError(_DOMAIN)
            return c_call("manyenv_" + name, float, x)
        result = c_call(name, float, x)
        if not _is_finite(result) and x == x:
            if result != result or (_is_finite(x) and not can_overflow):
                raise ValueError(_DOMAIN)
            if _is_finite(x):
                raise OverflowError(_RANGE)
        return result


for _name in ("exp", "exp2", "expm1", "sinh", "cosh"):
    _model_unary(_name, True)
for _name in (
    *("sin", "cos", "tan", "asin", "acos", "atan", "tanh", "asinh", "acosh", "atanh"),
    *("cbrt", "erf", "erfc", "log1p", "log2", "log10"),
):
    _model_unary(_name, False)


@models(math.sqrt)
def sqrt(value: Any, /) -> Any:
    x = real(value)
    if x < 0.0:
        raise ValueError(_DOMAIN)
    return intrinsic("sqrt", x)


@models(math.log)
def log(value: Any, /, *base: Any) -> Any:
    return _log(value) / _log(*base) if base else _log(value)


def _log(value: Any) -> Any:
    x = real(value)
    if x <= 0.0:
        raise ValueError(_DOMAIN)
    return c_call("log", float, x)


@models(math.pow)
def pow_(base: Any, exponent: Any, /) -> Any:
    x, y = real(base), real(exponent)
    is_square = is_fast_math() and is_constant(y) and y == 2
    result = x * x if is_square else c_call("pow", float, x, y)
    if not _is_finite(result) and _is_finite(x) and _is_finite(y):
        if result != result or x == 0.0:
            raise ValueError(_DOMAIN)
        raise OverflowError(_RANGE)
    return result


@models(math.atan2)
def atan2(y: Any, x: Any, /) -> Any:
    return c_call("atan2", float, real(y), real(x))


def _remainder(name: str, x: float, y: float) -> Any:
    result = c_call(name, float, x, y)
    if result != result and x == x and y == y:
        raise ValueError(_DOMAIN)
    return result


@models(math.fmod)
def fmod(x: Any, y: Any, /) -> Any:
    return _remainder("fmod", real(x), real(y))


@models(math.remainder)
def remainder(x: Any, y: Any, /) -> Any:
    return _remainder("remainder", real(x), real(y))


@models(math.nextafter)
def nextafter(x: Any, y: Any, /) -> Any:
    return c_call("nextafter", float, real(x), real(y))


@models(math.ldexp)
def ldexp(value: Any, exponent: Any, /) -> Any:
    if not isinstance(exponent, int):
        raise TypeError("Expected an int as second argument to ldexp.")
    x = real(value)
    result = c_call("ldexp", float, x, cast(max(-9999, min(exponent + 0, 9999)), np.int32))
    if _is_finite(x) and not _is_finite(result):
        raise OverflowError(_RANGE)
    return result


@models(math.frexp)
def frexp(value: Any, /) -> Any:
    x = real(value)
    if x == 0.0 or not _is_finite(x):
        return x, 0
    exponent = _exponent(x)
    return c_call("ldexp", float, x, cast(-exponent, np.int32)), exponent


def _exponent(x: float) -> Any:
    return cast(c_call("ilogb", np.int32, x), int) + 1


@models(math.modf)
def modf(value: Any, /) -> Any:
    x = real(value)
    whole = intrinsic("trunc", x)
    return intrinsic("copysign", 0.0 if whole == x else x - whole, x), whole


@models(math.fabs)
def fabs(x: Any, /) -> Any:
    return intrinsic("fabs", real(x))


@models(math.copysign)
def copysign(x: Any, y: Any, /) -> Any:
    return intrinsic("copysign", real(x), real(y))


@models(math.degrees)
def degrees(x: Any, /) -> Any:
    return real(x) * (180.0 / math.pi)


@models(math.radians)
def radians(x: Any, /) -> Any:
    return real(x) * (math.pi / 180.0)


@models(math.isfinite)
def isfinite(x: Any, /) -> Any:
    return _is_finite(real(x))


@models(math.isinf)
def isinf(x: Any, /) -> Any:
    return intrinsic("fabs", real(x)) == INFINITY


@models(math.isnan)
def isnan(value: Any, /) -> Any:
    x = real(value)
    return x != x


@models(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    a, b, rel_tol, abs_tol = real(a), real(b), real(rel_tol), real(abs_tol)
    if rel_tol < 0.0 or abs_tol < 0.0:
        raise ValueError("tolerances must be non-negative")
    if a == b or not (_is_finite(a) and _is_finite(b)):
        return a == b
    gap = fabs(b - a)
    return gap <= fabs(rel_tol * b) or gap <= fabs(rel_tol * a) or gap <= abs_tol


@specialized
def _to_integer(value: Any, name: str, method: str) -> Any:
    if hasattr(type(value), method):
        if not isinstance(value, NUMBERS):
            return getattr(value, method)()
        if isinstance(value, (int, np.integer)):
            return int(value)
    elif name == "trunc":
        raise TypeError(f"type {type_name(type(value))} doesn't define __trunc__ method")
    return truncated(intrinsic(name, real(value)))


@models(math.floor)
def floor(x: Any, /) -> Any:
    return _to_integer(x, "floor", "__floor__")


@models(math.ceil)
def ceil(x: Any, /) -> Any:
    return _to_integer(x, "ceil", "__ceil__")


@models(math.trunc)
def trunc(x: Any, /) -> Any:
    return _to_integer(x, "trunc", "__trunc__")


@models(math.gcd)
def gcd(*integers: Any) -> Any:
    result = 0
    for number in integers:
        rest = dynamic(abs(operator.index(number)))
        while rest:
            result, rest = rest, result % rest
    return result


@models(math.lcm)
def lcm(*integers: Any) -> Any:
    result = 1
    for number in integers:
        size = abs(operator.index(number))
        result = result // gcd(result, size) * size if size and result else 0
    return result


@models(math.isqrt)
def isqrt(value: Any, /) -> Any:
    n = operator.index(value)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = cast(intrinsic("sqrt", cast(n, float)), int)
    return root - 1 if root * root > n else root


@models(math.factorial)
def factorial(value: Any, /) -> Any:
    n = operator.index(value)
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return perm(n, n)


def _counts(n: Any, k: Any) -> Any:
    n, k = operator.index(n), operator.index(k)
    if n < 0:
        raise ValueError("n must be a non-negative integer")
    if k < 0:
        raise ValueError("k must be a non-negative integer")
    return n, k


@models(math.perm)
def perm(n: Any, k: Any = None, /) -> Any:
    if k is None:
        return factorial(n)
    n, k = _counts(n, k)
    return prod(range(n - k + 1, n + 1)) if k <= n else 0


@models(math.comb)
def comb(n: Any, k: Any, /) -> Any:
    n, k = _counts(n, k)
    result = 1 if k <= n else 0
    for i in range(1, min(k, n - k) + 1):
        # Dividing first keeps the product within 64 bits whenever the result is.
        shared = gcd(result, i)
        result = result // shared * ((n - i + 1) // (i // shared))
    return result


@models(math.prod)
def prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@models(math.fsum)
def fsum(items: Any, /) -> Any:
    """Shewchuk's algorithm: the sum is kept exactly, as floats whose bits do not overlap."""
    parts: list[float] = []
    special = infinite = 0.0
    for item in items:
        x = real(item)
        if _is_finite(x):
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
    if not _is_finite(x):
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
        scale = c_call("ldexp", float, 1.0, cast(-_exponent(largest / unit), np.int32))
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
