"""What the methods of NumPy's generators do with `size` and with their parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import check_cast
from manyenv.compiler.library.numpy.shapes import broadcast_shape, each, stretched
from manyenv.compiler.library.primitives import (
    allocate,
    bit_cast,
    cast,
    dynamic,
    indices,
    load,
    store,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import specialized, static

# The integers of `RandomState` are C's `long`, which has 32 bits on Windows.
LONG = np.dtype("long")
LARGEST_LONG = int(np.iinfo(LONG).max)
_LARGEST_RATE, _LARGEST_LEGACY_RATE = (
    float(most - np.sqrt(most) * 10) for most in (2**63 - 1, LARGEST_LONG)
)


@static
def integer_dtype(cls: type) -> Any:
    """The dtype of the counts and indices that this kind of generator gives."""
    return LONG if issubclass(cls, np.random.RandomState) else np.dtype(np.int64)


@static
def has_length(cls: type) -> bool:
    """`hasattr` would also find the `__len__` of an enum's metaclass."""
    return any("__len__" in vars(base) for base in cls.__mro__)


@specialized
def is_scalar(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return not has_length(type(value))


@specialized
def empty(size: Any, dtype: Any) -> Any:
    return np.empty(size, dtype)


def flat(array: Any) -> Any:
    """A new array, as one row."""
    return array if array.ndim == 1 else view(array, (array.size,), (array.itemsize,))


@specialized
def broadcast(size: Any, arrays: Any, dtype: Any) -> Any:
    """A new array for the draws, and the parameters in its shape."""
    shapes = each(np.shape, arrays)
    if size is not None:
        out = empty(size, dtype)
        shapes = (out.shape, *shapes)
    shape, fits = broadcast_shape(shapes)
    if not fits:
        # NumPy raises the error, in its own words.
        raise ValueError(np.broadcast_shapes(*shapes))
    if size is None:
        out = allocate(shape, dtype)
    elif shape != out.shape:
        raise ValueError(
            f"Output size {out.shape} is not compatible with broadcast dimensions of inputs "
            f"{shape}."
        )
    return out, each(stretched, arrays, out.shape)


def draw(sampler: Callable[..., Any], rng: Any, size: Any, dtype: Any, *parameters: Any) -> Any:
    """`sampler(rng, *numbers)`, once or for each element.

    Each parameter is its value, its name, and the rule that checks and converts one number.
    """
    scalars = True
    for value, _, _ in unrolled(parameters):
        scalars = scalars and is_scalar(value)
    if not scalars:
        return _draw_each(sampler, rng, size, dtype, parameters)
    numbers = [rule(value, name, False) for value, name, rule in parameters]
    if size is None:
        number = sampler(rng, *numbers)
        return cast(number, float) if isinstance(number, np.float32) else number
    out = empty(size, dtype)
    row = flat(out)
    for i in range(dynamic(len(row))):
        store(row, sampler(rng, *numbers), i)
    return out


def _draw_each(sampler: Any, rng: Any, size: Any, dtype: Any, parameters: Any) -> Any:
    checked = tuple([checked_array(value, name, rule) for value, name, rule in parameters])
    out, arrays = broadcast(size, checked, dtype)
    for index in indices(out.shape):
        store(out, sampler(rng, *[load(array, *index).item() for array in arrays]), *index)
    return out


def checked_array(value: Any, name: str, rule: Any) -> Any:
    given = np.asarray(value)
    array = allocate(given.shape, np.int64 if rule is count or rule is legacy_count else np.float64)
    if type(value) is np.ndarray and value.dtype.kind == "f":
        check_cast(value.dtype, array.dtype, "safe", value.ndim)
    for index in indices(given.shape):
        store(array, rule(load(given, *index), name, True), *index)
    return array


# Rules. NumPy words some errors differently if any parameter is an array.


def _is_nan(name: str, in_array: bool) -> str:
    return name + (" contains NaNs" if in_array else " is NaN")


def real(value: Any, name: str, in_array: bool) -> float:
    return float(value)


def non_negative(value: Any, name: str, in_array: bool) -> float:
    number = float(value)
    if bit_cast(number, int) < 0 and number == number:
        raise ValueError(f"{name} < 0")
    return number


def positive(value: Any, name: str, in_array: bool) -> float:
    number = float(value)
    if number <= 0:
        raise ValueError(f"{name} <= 0")
    return number


def probability(value: Any, name: str, in_array: bool) -> float:
    number = float(value)
    if not 0 <= number <= 1:
        raise ValueError(f"{name} < 0, {name} > 1 or {_is_nan(name, in_array)}")
    return number


def positive_probability(value: Any, name: str, in_array: bool) -> float:
    number = float(value)
    if not 0 < number <= 1:
        raise ValueError(f"{name} <= 0, {name} > 1 or {name} contains NaNs")
    return number


def above_one(value: Any, name: str, in_array: bool) -> float:
    number = float(value)
    if not number > 1:
        raise ValueError(f"{name} <= 1 or {_is_nan(name, in_array)}")
    return number


def rate(value: Any, name: str, in_array: bool) -> float:
    number = float(value)
    if number > _LARGEST_RATE or (in_array and number != number):
        raise ValueError(f"{name} value too large")
    if not number >= 0:
        raise ValueError(f"{name} < 0 or {_is_nan(name, in_array)}")
    return number


def legacy_rate(value: Any, name: str, in_array: bool) -> float:
    if float(value) > _LARGEST_LEGACY_RATE:
        raise ValueError(f"{name} value too large")
    return rate(value, name, in_array)


def legacy_count(value: Any, name: str, in_array: bool) -> int:
    if int(value) > LARGEST_LONG:
        raise ValueError(
            f"{name} is out of bounds for long, consider using the new generator API for 64bit "
            "integers."
        )
    return count(value, name, in_array)


def count(value: Any, name: str, in_array: bool) -> int:
    number = int(value)
    if number < 0:
        raise ValueError(f"{name} < 0")
    return number
