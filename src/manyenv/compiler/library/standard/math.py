"""`math`. Like CPython's, it calls the C library and turns NaN and infinity into errors."""

import math
import operator
from typing import Any

import numpy as np

from manyenv.compiler.library.equality import NUMBERS
from manyenv.compiler.library.numbers import INFINITY, truncated
from manyenv.compiler.library.objects import type_name
from manyenv.compiler.library.primitives import (
    c_call,
    cast,
    dynamic,
    intrinsic,
    is_constant,
    is_fast_math,
)
from manyenv.compiler.library.registry import models, specialized

_DOMAIN, _RANGE = "math domain error", "math range error"


@specialized
def real(value: Any) -> Any:
    if isinstance(value, NUMBERS):
        return cast(value, float)
    if not hasattr(type(value), "__float__") and not hasattr(type(value), "__index__"):
        raise TypeError(f"must be real number, not {type_name(type(value))}")
    return float(value)


def is_finite(x: float) -> Any:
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
        if not is_finite(result) and x == x:
            if result != result or (is_finite(x) and not can_overflow):
                raise ValueError(_DOMAIN)
            if is_finite(x):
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
    if not is_finite(result) and is_finite(x) and is_finite(y):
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
    if is_finite(x) and not is_finite(result):
        raise OverflowError(_RANGE)
    return result


@models(math.frexp)
def frexp(value: Any, /) -> Any:
    x = real(value)
    if x == 0.0 or not is_finite(x):
        return x, 0
    exponent = exponent_of(x)
    return c_call("ldexp", float, x, cast(-exponent, np.int32)), exponent


def exponent_of(x: float) -> Any:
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
    return is_finite(real(x))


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
    if a == b or not (is_finite(a) and is_finite(b)):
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
