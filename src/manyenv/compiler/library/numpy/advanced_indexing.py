"""Indexing with arrays of ints and with masks.

The axes that the arrays index come first in the view that these functions are given.
"""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.assignment import apart_from, fit
from manyenv.compiler.library.numpy.conversion import as_array
from manyenv.compiler.library.numpy.dtypes import NUMBERS, coerce
from manyenv.compiler.library.numpy.layout import (
    allocate_ranked,
    axis_ranks,
    geometry,
    simplified,
)
from manyenv.compiler.library.numpy.shapes import (
    Compact,
    CompactShapes,
    Shape,
    along,
    broadcast_shape,
    each,
    stretched,
)
from manyenv.compiler.library.primitives import (
    allocate,
    cases,
    cast,
    indices,
    is_constant,
    load,
    position,
    select,
    store,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import static


def count_true(a: Any) -> Any:
    if is_constant(a):
        return int(np.count_nonzero(a))
    # An int64 wraps, so the loop has no check and can be vectorized.
    count, flat = np.int64(0), simplified(a)
    for index in indices(flat.shape):
        count += cast(load(flat, *index) != 0, np.int64)
    return cast(count, int)


def true_indices(a: Any) -> Any:
    """The index of each element that is not zero, a row for each."""
    if is_constant(a):
        return np.ascontiguousarray(np.argwhere(a))
    out = allocate((count_true(a), a.ndim), np.intp)
    row = 0
    for index in indices(a.shape):
        if load(a, *index):
            for axis in unrolled(range(a.ndim)):
                store(out, index[axis], row, axis)
            row += 1
    return out


def columns(table: Any) -> Shape:
    return each(_column, range(table.shape[1]), table)


def _column(j: int, table: Any) -> Any:
    return view(table, table.shape[:1], table.strides[:1], j * table.strides[1])


def gather(part: Any, arrays: Shape, axes: Shape, place: int) -> Any:
    if _is_whole_mask(part, arrays):
        return _gather_masked(part, arrays[0], axes[0])
    offsets, rest = _offsets(part, arrays, axes)
    shape = offsets.shape + rest.shape
    if is_constant(rest.size) and rest.size == 1:
        ranks = (*axis_ranks(offsets.ndim, (geometry(offsets),)), *range(offsets.ndim, len(shape)))
    else:
        inner = axis_ranks(rest.ndim, (geometry(rest),))
        ranks = (*range(offsets.ndim), *each(_shifted, inner, offsets.ndim))
    out = allocate_ranked(shape, part.dtype, ranks)
    for outer in indices(offsets.shape):
        source = view(rest, rest.shape, rest.strides, cast(load(offsets, *outer), int))
        for index in indices(rest.shape):
            store(out, load(source, *index), *outer, *index)
    if out.ndim == 0:
        return load(out)
    return along(out, _result_axes(offsets.ndim, place, out.ndim)) if place else out


def _shifted(rank: Any, by: int) -> Any:
    return rank + by


@static
def _result_axes(count: int, place: int, ndim: int) -> tuple[int, ...]:
    return (*range(count, count + place), *range(count), *range(count + place, ndim))


@static
def _loop_axes(count: int, place: int, ndim: int) -> tuple[int, ...]:
    return (*range(place, place + count), *range(place), *range(place + count, ndim))


def scatter(part: Any, arrays: Shape, axes: Shape, place: int, value: Any) -> None:
    if _is_whole_mask(part, arrays) and isinstance(value, NUMBERS):
        mask = apart_from(part, arrays[0])
        _check_mask(part.shape, mask, axes[0])
        scalar = coerce(value, part.dtype)
        for index in indices(part.shape):
            store(part, select(load(mask, *index), scalar, load(part, *index)), *index)
        return
    for source in cases(as_array(value, part.dtype)):
        offsets, rest = _offsets(part, arrays, axes)
        shape = rest.shape[:place] + offsets.shape + rest.shape[place:]
        trimmed, fits = fit(source, shape)
        if _is_whole_mask(part, arrays) and part.ndim > 0:
            _check_masked_values(source, shape[0])
        if not fits:
            raise ValueError(
                f"shape mismatch: value array of shape {Compact(source.shape)} could not be "
                f"broadcast to indexing result of shape {Compact(shape)}"
            )
        values = stretched(apart_from(part, trimmed), shape)
        values = along(values, _loop_axes(offsets.ndim, place, len(shape)))
        for outer in indices(offsets.shape):
            target = view(rest, rest.shape, rest.strides, cast(load(offsets, *outer), int))
            for index in indices(rest.shape):
                store(target, load(values, *outer, *index), *index)


def _check_masked_values(source: Any, count: Any) -> None:
    if source.ndim > 1:
        raise TypeError(
            "NumPy boolean array indexing assignment requires a 0 or 1-dimensional input, "
            f"input has {source.ndim} dimensions"
        )
    if source.size != 1 and source.size != count:
        raise ValueError(
            f"NumPy boolean array indexing assignment cannot assign {source.size} input values "
            f"to the {count} output values where the mask is true"
        )


def _is_whole_mask(part: Any, arrays: Shape) -> bool:
    return len(arrays) == 1 and arrays[0].dtype.kind == "b" and arrays[0].ndim == part.ndim


def _gather_masked(part: Any, mask: Any, axis: int) -> Any:
    _check_mask(part.shape, mask, axis)
    out = allocate((count_true(mask),), part.dtype)
    i = 0
    for index in indices(mask.shape):
        if load(mask, *index):
            store(out, load(part, *index), i)
            i += 1
    return out


def _check_mask(shape: Shape, mask: Any, axis: int) -> None:
    for k in unrolled(range(mask.ndim)):
        if mask.shape[k] != shape[k] and mask.shape[k] != 0:
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis + k}; size of axis "
                f"is {shape[k]} but size of corresponding boolean axis is {mask.shape[k]}"
            )


def _offsets(part: Any, arrays: Shape, axes: Shape) -> tuple[Any, Any]:
    """The checked offset of each place that the arrays name, and a view of the other axes."""
    lookups: Shape = ()  # Indices, with the length, stride and number of their axis.
    lead = 0
    for k in unrolled(range(len(arrays))):
        array = arrays[k]
        if array.dtype.kind != "b":
            lookups += ((array, part.shape[lead], part.strides[lead], axes[k]),)
            lead += 1
        elif array.ndim == 0:
            lookups += ((allocate((count_true(array),), np.intp, True), 1, 0, 0),)
        else:
            _check_mask(part.shape[lead:], array, axes[k])
            for column in columns(true_indices(array)):
                lookups += ((column, part.shape[lead], part.strides[lead], axes[k]),)
                lead += 1
    shapes = each(_shape_of, lookups)
    shape, fits = broadcast_shape(shapes)
    if not fits:
        raise IndexError(
            "shape mismatch: indexing arrays could not be broadcast together with shapes "
            f"{CompactShapes(shapes)}"
        )
    ranks = axis_ranks(len(shape), each(_geometry_of, lookups))
    offsets = allocate_ranked(shape, np.dtype(np.intp), ranks, True)
    for array, length, stride, axis in lookups:
        source = stretched(array, shape)
        for index in indices(shape):
            step = position(load(source, *index), length, axis) * stride
            store(offsets, load(offsets, *index) + step, *index)
    return offsets, view(part, part.shape[lead:], part.strides[lead:])


def _shape_of(lookup: Any) -> Shape:
    return lookup[0].shape


def _geometry_of(lookup: Any) -> Any:
    return geometry(lookup[0])
