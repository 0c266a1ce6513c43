"""Stand-ins for everyday functions that Numba lacks, or has in a form that differs from Python's.

The linear algebra is plain loops: Numba's needs SciPy and equal dtypes, and an env's matrices are
too small for BLAS to pay.
"""

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.core.extending import overload
from numba.np.numpy_support import as_dtype, is_nonelike

from manyenv.sources.compiled.compiler.diagnostics import refuse


def _compiled_only(select: Any) -> Any:
    """A function for compiled code, whose body `select` picks by the types of the arguments."""

    def stand_in(*args: Any) -> Any:
        raise TypeError(f"{select.__name__} runs only in compiled code")

    stand_in.__name__ = select.__name__.strip("_")
    overload(stand_in, strict=False)(select)
    return stand_in


def _truncate(x: float) -> Any:
    if not abs(x) < 2.0**63:
        raise ValueError("int() of NaN, infinity or a float beyond 64 bits")
    return np.int64(x)


@_compiled_only
def _int(x: Any) -> Any:
    # Numba's own `int` and `float` keep a small type as it is.
    if isinstance(x, types.IntEnumMember):
        return lambda x: np.int64(x.value)
    return _truncate if isinstance(x, types.Float) else lambda x: np.int64(x)


@_compiled_only
def _float(x: Any) -> Any:
    if isinstance(x, types.Array):
        return lambda x: np.float64(x.item())
    return (lambda x: float(x)) if isinstance(x, types.StringLiteral) else lambda x: np.float64(x)


@_compiled_only
def clip(a: Any, low: Any, high: Any) -> Any:
    if is_nonelike(low):
        return lambda a, low, high: np.minimum(a, high)
    if is_nonelike(high):
        return lambda a, low, high: np.maximum(a, low)
    return lambda a, low, high: np.minimum(np.maximum(a, low), high)


@_compiled_only
def matmul(a: Any, b: Any) -> Any:
    if not all(isinstance(x, types.Array) and x.ndim in (1, 2) for x in (a, b)):
        raise refuse("a matrix product needs arrays of one or two dimensions")
    number = np.result_type(as_dtype(a.dtype), as_dtype(b.dtype)).type

    def vectors(a: Any, b: Any) -> Any:
        if len(a) != len(b):
            raise ValueError("the shapes in a matrix product do not match")
        total = number(0)
        for i in range(len(a)):
            total = number(total + a[i] * b[i])
        return total

    def rows(a: Any, b: Any) -> Any:
        out = np.empty((len(a), *b.shape[1:]), number)
        for i in range(len(a)):
            out[i] = matmul(a[i], b)
        return out

    if a.ndim == 2:
        return rows
    return vectors if b.ndim == 1 else lambda a, b: matmul(b.T, a)


@_compiled_only
def _norm(x: Any) -> Any:
    def length(x: Any) -> Any:
        total = 0.0
        for value in np.asarray(x).flat:
            total += np.float64(value) ** 2
        return math.sqrt(total)

    return length


# By the function and its number of arguments, all positional. Other calls are left to Numba.
_STAND_INS = [
    (int, 1, _int),
    (float, 1, _float),
    (np.clip, 3, clip),
    (np.dot, 2, matmul),
    (np.matmul, 2, matmul),
    (np.linalg.norm, 1, _norm),
]


def stand_in_for(function: Any, count: int) -> Any:
    return next((ours for f, n, ours in _STAND_INS if f is function and n == count), None)
