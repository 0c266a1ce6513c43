"""Functions that take a function of the program."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import as_array, takes_array
from manyenv.compiler.library.numpy.shapes import (
    along,
    as_axis,
    as_shape,
    each,
    moved,
    other_axes,
    picked,
)
from manyenv.compiler.library.primitives import allocate, cases, indices, store, unrolled
from manyenv.compiler.library.registry import models


@models(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    return _apply_to_lines(arr, axis, lambda line: func1d(line, *args, **kwargs))


@takes_array
def _apply_to_lines(a: Any, axis: Any, function: Any) -> Any:
    at = as_axis(axis, a.ndim)
    kept = other_axes((at,), a.ndim)
    shape, line = picked(a.shape, kept), along(a, (at,))
    if along(a, kept).size == 0:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    # The first result decides the dtype.
    for first in cases(as_array(function(line))):
        if first.ndim > 1:
            raise NotImplementedError("a function that gives a matrix")
        out, is_first = allocate(shape + first.shape, first.dtype), True
        for index in indices(shape):
            if is_first:
                out[(*index, ...)] = first
            else:
                out[(*index, ...)] = as_array(function(moved(line, index, picked(a.strides, kept))))
            is_first = False
        return np.moveaxis(out, -1, at) if first.ndim else out


@models(np.indices)
def grid_indices(dimensions: Any, dtype: Any = int) -> Any:
    shape = as_shape(dimensions)
    out = np.zeros((len(shape), *shape), dtype)
    for axis in unrolled(range(len(shape))):
        for index in indices(shape):
            store(out, index[axis], axis, *index)
    return out


@models(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float) -> Any:
    grid = grid_indices(shape, dtype)
    return function(*each(lambda axis: grid[axis], range(len(grid))))
