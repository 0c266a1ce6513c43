"""Shapes, axes and broadcasting. A length or a stride is a constant or a run-time int."""

import collections
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.library.primitives import is_constant, is_fixed, select, unrolled, view
from manyenv.compiler.library.registry import specialized, static
from manyenv.core.numpy_versions import IS_NUMPY_1, normalize_axis_tuple

Shape = tuple[Any, ...]


class Compact(NamedTuple):
    """A shape as NumPy's error messages print it."""

    shape: Shape

    def __str__(self) -> str:
        return str(self.shape).replace(" ", "")


class CompactShapes(NamedTuple):
    shapes: tuple[Shape, ...]

    def __str__(self) -> str:
        return "".join(f"{Compact(shape)} " for shape in self.shapes)


def each(function: Callable[..., Any], items: Any, *args: Any) -> tuple[Any, ...]:
    """Map over a fixed container, into a tuple."""
    results: tuple[Any, ...] = ()
    for item in unrolled(items):
        results += (function(item, *args),)
    return results


def as_several(arrays: tuple[Any, ...]) -> Any:
    """What a function gives that has an array for each of its arguments."""
    return list(arrays) if IS_NUMPY_1 else arrays


def require_constant(value: Any, name: str) -> None:
    if not is_constant(value):
        raise NotImplementedError(f"`{name}` is not a constant")


def frozen(value: Any) -> Any:
    """A constant as a static function can read it: with a tuple in place of a list."""
    return (*value,) if type(value) is list else value


def require_fixed(items: Any, what: str) -> None:
    if not is_fixed(items):
        raise NotImplementedError(f"the number of {what} is not a constant")


@specialized
def as_index(x: Any) -> Any:
    """The Python int that `operator.index` gives."""
    if type(x) is int:
        return x
    if isinstance(x, np.integer):
        return operator.index(x)
    if isinstance(x, int):
        return x + 0
    if type(x) is np.ndarray:
        return x.__index__()
    raise TypeError(f"'{class_name(type(x))}' object cannot be interpreted as an integer")


def refuse_float(x: Any) -> Any:
    """For where NumPy's code is Python, which lets some floats pass for ints."""
    if isinstance(x, (float, np.floating)):
        raise NotImplementedError("a float in place of an int")
    return x


@static
def class_name(cls: type) -> str:
    return f"numpy.{cls.__name__}" if cls.__module__ == "numpy" else cls.__name__


@specialized
def as_integers(items: Any) -> Shape:
    """An int, or a sequence of them, as a tuple."""
    if type(items) is np.ndarray and items.ndim == 1:
        require_constant(len(items), "the length of a shape")
        return each(_integer_at, range(len(items)), items)
    if isinstance(items, (range, collections.deque)):
        require_constant(items, "shape")
        return each(as_index, (*items,))
    if not isinstance(items, (tuple, list)):
        return (as_index(items),)
    if not is_constant(items):
        require_fixed(items, "dimensions")
    return each(as_index, items)


def _integer_at(index: int, items: Any) -> Any:
    return as_index(items[index])


def as_shape(size: Any) -> Shape:
    shape = as_integers(size)
    for length in shape:
        if length < 0:
            raise ValueError("negative dimensions are not allowed")
    return shape


@static
def as_axis(axis: Any, ndim: int) -> int:
    if not isinstance(axis, int | np.integer):
        raise NotImplementedError("`axis` is not a constant int")
    return normalize_axis_tuple(int(axis), ndim)[0]


def with_constant_axis(function: Callable[[Any], Any], axis: Any, ndim: int) -> Any:
    """Compile the call once for each axis that a run-time int can be."""
    for known in unrolled(range(ndim)):
        if axis == known or axis == known - ndim:
            return function(known)
    raise np.exceptions.AxisError(f"axis {axis} is out of bounds for array of dimension {ndim}")


def is_run_time_int(x: Any) -> bool:
    return isinstance(x, (int, np.integer)) and not is_constant(x)


@static
def as_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """None stands for every axis."""
    if axes is None:
        return tuple(range(ndim))
    found = tuple(as_axis(n, ndim) for n in (axes if isinstance(axes, tuple | list) else [axes]))
    if len(set(found)) < len(found):
        raise ValueError("duplicate value in 'axis'")
    return found


@static
def other_axes(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(ndim) if axis not in axes)


@static
def picked(items: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(items[axis] for axis in axes)


@static
def replaced(items: Shape, axes: int | tuple[int, ...], value: Any) -> Shape:
    chosen = axes if isinstance(axes, tuple) else (axes,)
    return tuple(value if axis in chosen else item for axis, item in enumerate(items))


def product(shape: Shape) -> Any:
    size = 1
    for length in shape:
        size *= length
    return size


def along(a: Any, axes: tuple[int, ...]) -> Any:
    """A view with just these axes, in this order."""
    return view(a, picked(a.shape, axes), picked(a.strides, axes))


def section(a: Any, axis: int, start: Any, length: Any) -> Any:
    """A slice along one axis, which is not checked."""
    return view(a, replaced(a.shape, axis, length), a.strides, start * a.strides[axis])


def broadcast_shape(shapes: tuple[Shape, ...]) -> tuple[Shape, Any]:
    """The common shape, and whether there is one."""
    result: Shape = ()
    fits = True
    for column in unrolled(_columns(shapes)):
        length = column[0]
        for other in column[1:]:
            fits &= (other == length) | (other == 1) | (length == 1)
            if not is_constant(length) or length == 1:
                length = select(length == 1, other, length)
        result += (length,)
    return result, fits


@static
def _columns(shapes: tuple[Shape, ...]) -> tuple[Shape, ...]:
    """The lengths that meet on each axis, with those that are known first."""
    columns = []
    for axis in range(-max(map(len, shapes)), 0):
        lengths = [shape[axis] for shape in shapes if len(shape) >= -axis]
        known = dict.fromkeys(n for n in lengths if type(n) is int and n != 1)
        unknown = {id(n): n for n in lengths if type(n) is not int}
        columns.append((*known, *unknown.values()) or (1,))
    return tuple(columns)


def broadcasts_to(source: Shape, shape: Shape) -> Any:
    if len(source) > len(shape):
        return False
    fits = True
    for axis in unrolled(range(-len(source), 0)):
        fits &= (source[axis] == shape[axis]) | (source[axis] == 1)
    return fits


def stretched(a: Any, shape: Shape) -> Any:
    """A view with a shape that the array is known to broadcast to."""
    strides: Shape = (0,) * (len(shape) - a.ndim)
    for axis in unrolled(range(-a.ndim, 0)):
        if _is_same(a.shape[axis], shape[axis]):
            strides += (a.strides[axis],)
        else:
            strides += (select(a.shape[axis] == 1, 0, a.strides[axis]),)
    return view(a, shape, strides)


@static
def _is_same(first: Any, second: Any) -> bool:
    return first is second or (type(first) is type(second) is int and first == second)


def moved(a: Any, index: Shape, strides: Shape) -> Any:
    """The same view, at this index of some other axes."""
    offset = 0
    for axis in unrolled(range(len(index))):
        offset += index[axis] * strides[axis]
    return view(a, a.shape, a.strides, offset)
