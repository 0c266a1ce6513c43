"""The operators of arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.elementwise import as_operand
from manyenv.compiler.library.numpy.ufuncs import apply
from manyenv.compiler.library.primitives import is_constant, sample
from manyenv.compiler.library.registry import specialized, static
from manyenv.core.numpy_versions import NUMPY_VERSION

_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "divmod": np.divmod,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}


def add_operators(model: type) -> None:
    for name, ufunc in (_ARITHMETIC | _COMPARISONS).items():
        setattr(model, f"__{name}__", _forward(ufunc))
    for name, ufunc in _ARITHMETIC.items():
        setattr(model, f"__r{name}__", _reflected(ufunc))
        setattr(model, f"__i{name}__", _in_place(ufunc))
    for name, ufunc in _UNARY.items():
        setattr(model, f"__{name}__", _unary(ufunc))


@specialized
def _operate(ufunc: Any, a: Any, b: Any, out: Any) -> Any:
    if a is None or b is None:
        return _with_none(ufunc, a, b)
    if NUMPY_VERSION < (2, 3) and ufunc is np.power and type(a) is np.ndarray:  # noqa: SIM102
        # These versions take short cuts for more exponents, of more classes.
        if not (type(b) in (int, float) and is_constant(b) and b not in (-1, 0, 1)):
            raise NotImplementedError("this power of an array, before NumPy 2.3")
    if ufunc is np.power and type(a) is np.ndarray and type(b) in (int, float):
        if a.dtype.kind == "b":
            raise NotImplementedError("a power of bools")
        if is_constant(b) and (b == 2 or b == 0.5) and (type(b) is int or a.dtype.kind == "f"):
            return apply(np.square if b == 2 else np.sqrt, out, None, "same_kind", as_operand(a))
    return apply(ufunc, out, None, "same_kind", as_operand(a), as_operand(b))


def _with_none(ufunc: Any, a: Any, b: Any) -> Any:
    if ufunc is np.equal or ufunc is np.not_equal:
        return np.full_like(b if a is None else a, ufunc is np.not_equal, bool)[()]
    _raise_as_numpy(ufunc, sample(a), sample(b))


@static
def _raise_as_numpy(ufunc: Any, a: Any, b: Any) -> None:
    ufunc(a, b)
    raise NotImplementedError("an operand is None")


def _unary(ufunc: Any) -> Callable[..., Any]:
    return lambda a: apply(ufunc, None, None, "same_kind", as_operand(a))


def _forward(ufunc: Any) -> Callable[..., Any]:
    return lambda a, b: _operate(ufunc, a, b, None)


def _reflected(ufunc: Any) -> Callable[..., Any]:
    return lambda a, b: _operate(ufunc, b, a, None)


def _in_place(ufunc: Any) -> Callable[..., Any]:
    return lambda a, b: _operate(ufunc, a, b, a)
