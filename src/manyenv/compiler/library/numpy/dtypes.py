"""Dtypes, and the conversion of one number to a dtype."""

import collections
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.shapes import class_name
from manyenv.compiler.library.primitives import cast, is_constant, is_wide, load, widened
from manyenv.compiler.library.registry import specialized, static
from manyenv.core.numpy_versions import IS_NUMPY_1

NUMBERS = (int, float, np.integer, np.floating, np.bool_)
SEQUENCES = (tuple, list, collections.deque, range)
_CONSTANT_DTYPES = (type, np.dtype, str)


def is_one_number(x: Any) -> bool:
    return isinstance(x, NUMBERS) or (type(x) is np.ndarray and x.ndim == 0)


@static
def is_numeric(dtype: Any) -> bool:
    return dtype.char in "?bhilqBHILQfd" and dtype.isnative


@static
def as_dtype(dtype: Any, default: Any = None) -> Any:
    dtype = default if dtype is None else dtype
    if dtype is None:
        return None
    if not isinstance(dtype, _CONSTANT_DTYPES):
        raise NotImplementedError("`dtype` is not a constant")
    if not is_numeric(np.dtype(dtype)):
        raise NotImplementedError(f"arrays of {np.dtype(dtype)} are not compiled")
    return np.dtype(dtype)


@static
def may_view(memory: Any, dtype: Any) -> bool:
    """Compiled code takes a bool's byte to be 0 or 1, so no other dtype may share it."""
    return memory == dtype or "b" not in (memory.kind, dtype.kind)


@static
def dtype_of_class(cls: type) -> Any:
    """The dtype of an array that holds just one number of this class."""
    if issubclass(cls, np.generic | bool):
        return as_dtype(cls)
    if not issubclass(cls, int | float):
        raise NotImplementedError(f"an array that holds a {cls.__name__} is not compiled")
    return np.dtype(int if issubclass(cls, int) else float)


@static
def promoted(first: Any, second: Any) -> Any:
    return as_dtype(second if first is None else np.promote_types(first, second))


@static
def result_dtype(*samples: Any) -> Any:
    return as_dtype(np.result_type(*samples))


@static
def bounds(dtype: Any) -> tuple[int, int]:
    """Those of an integer dtype, as far as a 64-bit int reaches."""
    return int(np.iinfo(dtype).min), min(int(np.iinfo(dtype).max), 2**63 - 1)


@static
def _is_plain_cast(cls: type, dtype: Any) -> bool:
    if cls is int:
        return dtype.kind == "b" or (dtype.kind in "if" and dtype.itemsize == 8)
    if cls is bool or cls is float or issubclass(cls, np.generic):
        source = np.dtype(cls)
        exempt = dtype.kind in "bf" or (dtype.kind == "u" and cls is not float)
        return is_numeric(source) and (exempt or bool(np.can_cast(source, dtype)))
    return False


@specialized
def convert(x: Any, dtype: Any) -> Any:
    """The scalar that `a[i] = x` stores in an array of this dtype."""
    if is_constant(x) and not isinstance(x, (list, np.ndarray)):
        return _convert_constant(x, dtype)
    if _is_plain_cast(type(x), dtype):
        return cast(x, dtype)
    if type(x) is np.ndarray:
        if x.ndim == 0:
            return cast(load(x), dtype)
        if dtype.kind == "b":
            raise NotImplementedError("an array is stored in one element")
        raise ValueError("setting an array element with a sequence.")
    if isinstance(x, (float, np.floating)):
        x = _truncated(cast(x, float), dtype)
    elif isinstance(x, np.integer):
        if x > 2**63 - 1:
            raise OverflowError(_too_large(dtype))
        x = cast(x, int)
    elif isinstance(x, int):
        x = x + 0
    elif isinstance(x, SEQUENCES) and dtype.kind == "f":
        raise ValueError("setting an array element with a sequence.")
    elif isinstance(x, SEQUENCES) and dtype.kind != "b":
        raise TypeError(
            "int() argument must be a string, a bytes-like object or a real number, "
            f"not '{class_name(type(x))}'"
        )
    else:
        raise NotImplementedError("what is stored in the array is not a number")
    if dtype.kind in "bf":
        # A Python int is rounded twice on its way to a float32.
        return cast(cast(x, float), dtype)
    if is_wide(x) and x > 2**63 - 1:
        if dtype != np.uint64 or x >= 2**64:
            raise OverflowError(_too_large(dtype))
        return cast(x, dtype)
    low, high = bounds(dtype)
    # NumPy 1 lets it wrap.
    if type(x) is int and not IS_NUMPY_1 and not low <= x <= high:
        if _goes_through_int32(dtype) and not -(2**31) <= x < 2**31:
            raise OverflowError(_too_large(dtype))
        raise OverflowError(f"Python integer {x} out of bounds for {dtype.name}")
    return cast(x, dtype)


@static
def _goes_through_int32(dtype: Any) -> bool:
    """NumPy first makes a C `long` of a Python int, and on Windows that has 32 bits."""
    return dtype.char not in "qQ" and np.dtype("long").itemsize == 4


@static
def _too_large(dtype: Any) -> str:
    if dtype.char in "qQ":
        return "int too big to convert"
    return "Python int too large to convert to C long"


def _truncated(x: float, dtype: Any) -> Any:
    if dtype.kind == "u" and dtype.itemsize == 8:
        if 0 <= x < 2.0**64:
            return cast(x, np.uint64)
        if -(2.0**63) <= x <= -1:
            if IS_NUMPY_1:
                return cast(cast(x, int), np.uint64)
            raise OverflowError(f"Python integer {cast(x, int)} out of bounds for uint64")
        if -1 < x < 0:
            return np.uint64(0)
    elif -(2.0**63) <= x < 2.0**63:
        return cast(x, int)
    if x != x:
        raise ValueError("cannot convert float NaN to integer")
    if x - x != 0:
        raise OverflowError("cannot convert float infinity to integer")
    raise OverflowError(_too_large(dtype))


@static
def _convert_constant(x: Any, dtype: Any) -> Any:
    holder = np.zeros(1, dtype)
    holder[0] = x
    return holder[0]


@specialized
def coerce(x: Any, dtype: Any) -> Any:
    """The same for `np.array(x, dtype)`, which lets a NumPy scalar wrap."""
    return cast(x, dtype) if isinstance(x, (np.number, np.bool_)) else convert(x, dtype)


@specialized
def as_scalar(x: Any) -> Any:
    """A number, as the NumPy scalar that an array of it would hold."""
    return convert(x, dtype_of_class(type(x)))


def as_python(x: Any) -> Any:
    """What a NumPy scalar's `item` gives."""
    return widened(x) if isinstance(x, np.uint64) else cast(x, _python_class(type(x)))


@static
def _python_class(cls: type) -> type:
    return type(np.zeros((), cls).item())
