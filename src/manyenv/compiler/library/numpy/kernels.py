"""The ufuncs that are compiled inline, as functions of NumPy scalars of their loop's dtypes.

IEEE 754 fixes each of these results. All other ufuncs run NumPy's own loops.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import c_call, cast, intrinsic, select
from manyenv.compiler.library.registry import static

COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
# Given two zeros, x86 returns the second, and other processors look at the signs.
_SECOND_ZERO_WINS = bool(np.signbit(np.maximum(0.0, -0.0)))


def maximum(a: Any, b: Any) -> Any:
    if not isinstance(a, np.floating):
        return select(a > b, a, b)
    if _SECOND_ZERO_WINS:
        return select((a > b) | (a != a), a, b)
    return intrinsic("maximum", a, b)


def minimum(a: Any, b: Any) -> Any:
    if not isinstance(a, np.floating):
        return select(a < b, a, b)
    if _SECOND_ZERO_WINS:
        return select((a < b) | (a != a), a, b)
    return intrinsic("minimum", a, b)


def _sign(x: Any) -> Any:
    sign = cast(cast(x > 0, np.int8) - cast(x < 0, np.int8), type(x))
    return select(x != x, x, sign)


def _truncated_remainder(a: Any, b: Any) -> Any:
    remainder = a % b
    return select((remainder != 0) & ((a < 0) != (b < 0)), remainder - b, remainder)


def _same(x: Any) -> Any:
    return x


_ANY_DTYPE: dict[Any, Callable[..., Any]] = {
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.true_divide: lambda a, b: a / b,
    np.floor_divide: lambda a, b: a // b,
    np.remainder: lambda a, b: a % b,
    np.negative: lambda x: -x,
    np.positive: _same,
    np.conjugate: _same,
    np.absolute: lambda x: abs(x),
    np.square: lambda x: x * x,
    np.sign: _sign,
    np.maximum: maximum,
    np.minimum: minimum,
    np.equal: lambda a, b: a == b,
    np.not_equal: lambda a, b: a != b,
    np.less: lambda a, b: a < b,
    np.less_equal: lambda a, b: a <= b,
    np.greater: lambda a, b: a > b,
    np.greater_equal: lambda a, b: a >= b,
    np.logical_and: lambda a, b: cast(a, np.bool_) & cast(b, np.bool_),
    np.logical_or: lambda a, b: cast(a, np.bool_) | cast(b, np.bool_),
    np.logical_xor: lambda a, b: cast(a, np.bool_) ^ cast(b, np.bool_),
    np.logical_not: lambda x: ~cast(x, np.bool_),
    np.isnan: lambda x: x != x,
}
_INTEGERS: dict[Any, Callable[..., Any]] = {
    np.bitwise_and: lambda a, b: a & b,
    np.bitwise_or: lambda a, b: a | b,
    np.bitwise_xor: lambda a, b: a ^ b,
    np.invert: lambda x: ~x,
    np.left_shift: lambda a, b: a << b,
    np.right_shift: lambda a, b: a >> b,
    np.power: lambda a, b: a**b,
    np.fmod: _truncated_remainder,
    np.fmax: maximum,
    np.fmin: minimum,
    np.floor: _same,
    np.ceil: _same,
    np.trunc: _same,
    np.isinf: lambda x: np.False_,
    np.isfinite: lambda x: np.True_,
}
_FLOATS: dict[Any, Callable[..., Any]] = {
    np.sqrt: lambda x: intrinsic("sqrt", x),
    np.fabs: lambda x: abs(x),
    np.floor: lambda x: intrinsic("floor", x),
    np.ceil: lambda x: intrinsic("ceil", x),
    np.trunc: lambda x: intrinsic("trunc", x),
    np.rint: lambda x: intrinsic("rint", x),
    np.copysign: lambda a, b: intrinsic("copysign", a, b),
    np.reciprocal: lambda x: 1 / x,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
}


def _by_libm(name: str) -> Callable[..., Any]:
    for_doubles = f"manyenv_{name}" if name in ("sin", "cos") else name
    for_singles = f"{name}f"

    def kernel(x: Any, *others: Any) -> Any:
        return c_call(for_singles if type(x) is np.float32 else for_doubles, type(x), x, *others)

    return kernel


# These may differ from NumPy's own loops in the last place, and so need `is_fast_math`.
_FAST = {
    getattr(np, name): _by_libm(name.replace("arc", "a"))
    for name in "sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh "  # noqa: SIM905
    "exp exp2 expm1 log log2 log10 log1p hypot".split()
}


@static
def kernel_of(ufunc: Any, dtype: Any, fast_math: bool = False) -> Any:
    """None if the ufunc is not compiled inline."""
    if fast_math and dtype.kind == "f" and ufunc in _FAST:
        return _FAST[ufunc]
    return _ANY_DTYPE.get(ufunc) or (_FLOATS if dtype.kind == "f" else _INTEGERS).get(ufunc)
