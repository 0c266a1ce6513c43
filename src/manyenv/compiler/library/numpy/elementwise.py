"""The loop that applies a function of scalars to operands that broadcast."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import as_array, present
from manyenv.compiler.library.numpy.dtypes import NUMBERS, as_scalar, convert
from manyenv.compiler.library.numpy.layout import (
    Geometry,
    allocate_ranked,
    axis_ranks,
    geometry,
    is_known,
    merged,
)
from manyenv.compiler.library.numpy.shapes import (
    Compact,
    CompactShapes,
    Shape,
    broadcast_shape,
    each,
    stretched,
)
from manyenv.compiler.library.primitives import cast, indices, load, store, unrolled, view
from manyenv.compiler.library.registry import specialized, static

_PLAIN = (int, float, bool)


def as_operand(x: Any) -> Any:
    """An array, a NumPy scalar, or a Python number, which takes its dtype from the others."""
    return _as_operand(present(x))


@specialized
def _as_operand(x: Any) -> Any:
    if type(x) in _PLAIN or isinstance(x, (np.number, np.bool_)):
        return x
    return as_scalar(x) if isinstance(x, NUMBERS) else as_array(x)


def result_shape(geometries: tuple[Geometry, ...], out: Any) -> Shape:
    shapes = _shapes(geometries) if out is None else (*_shapes(geometries), out.shape)
    shape = _known_shape(shapes)
    if shape is None:
        shape, fits = broadcast_shape(shapes)
        if not fits:
            raise ValueError(
                f"operands could not be broadcast together with shapes {CompactShapes(shapes)}"
            )
    if out is None:
        return shape
    if shape != out.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {Compact(out.shape)} doesn't match the "
            f"broadcast shape {Compact(shape)}"
        )
    return out.shape


@static
def _shapes(geometries: tuple[Geometry, ...]) -> tuple[Shape, ...]:
    return tuple(shape for shape, _, _ in geometries)


@static
def _known_shape(shapes: tuple[Shape, ...]) -> Any:
    """The common shape, if it takes no check at run time."""
    arrays = [shape for shape in shapes if shape]
    if len(arrays) == 1:
        return arrays[0]
    try:
        return np.broadcast_shapes(*shapes) if is_known(shapes) else None
    except ValueError:
        return None


def allocate_result(shape: Shape, dtype: Any, geometries: tuple[Geometry, ...]) -> Any:
    return allocate_ranked(shape, dtype, axis_ranks(len(shape), geometries))


def elementwise(kernel: Callable[..., Any], dtypes: Shape, operands: Shape, out: Any = None) -> Any:
    """`dtypes` are those that the kernel takes, and then that of its result.

    `out` must not overlap an operand, unless it is that operand.
    """
    geometries = each(geometry, operands)
    if out is None and _has_no_axes(geometries):
        scalars: Shape = ()
        for x in operands:
            scalars += (prepared(x, dtypes[len(scalars)]),)
        return cast(kernel(*scalars), dtypes[-1])
    shape = result_shape(geometries, out)
    if out is None:
        out = allocate_result(shape, dtypes[-1], geometries)
    loop = _known_loop(shape, out.strides, geometries)
    inputs: Shape = ()
    for x in operands:
        k = len(inputs)
        if type(x) is not np.ndarray or x.ndim == 0:
            inputs += (prepared(x, dtypes[k]),)
        else:
            inputs += (stretched(x, shape) if loop is None else view(x, loop[0], loop[k + 2]),)
    target = out if loop is None else view(out, loop[0], loop[1])
    for index in indices(target.shape):
        items: Shape = ()
        for x in unrolled(inputs):
            items += (cast(load(x, *index), dtypes[len(items)]) if type(x) is np.ndarray else x,)
        store(target, kernel(*items), *index)
    return out


def prepared(x: Any, dtype: Any) -> Any:
    """An operand with no axes, as a scalar. With `int` for a dtype, a Python int stays one."""
    if type(x) is np.ndarray:
        return cast(load(x), dtype)
    return convert(x, dtype) if type(x) is int and dtype is not int else cast(x, dtype)


@static
def _has_no_axes(geometries: tuple[Geometry, ...]) -> bool:
    return not any(shape for shape, _, _ in geometries)


@static
def _known_loop(shape: Shape, out_strides: Shape, geometries: tuple[Geometry, ...]) -> Any:
    """The shortest nest of loops: its shape, the result's strides, and those of each operand."""
    if not is_known(shape, _shapes(geometries)):
        return None
    strides = [out_strides]
    for lengths, steps, _ in geometries:
        own = tuple(0 if n == 1 else step for n, step in zip(lengths, steps, strict=True))
        strides.append((0,) * (len(shape) - len(own)) + own)
    return merged(shape, *strides)
