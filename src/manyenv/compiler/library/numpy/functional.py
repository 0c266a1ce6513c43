"""Functions that take a function of the program."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import as_array, takes_array
from manyenv.compiler.library.numpy.dtypes import as_dtype, as_python, convert
from manyenv.compiler.library.numpy.elementwise import elementwise
from manyenv.compiler.library.numpy.layout import is_in_c_order
from manyenv.compiler.library.numpy.shapes import (
    along,
    as_axis,
    as_shape,
    each,
    moved,
    other_axes,
    picked,
)
from manyenv.compiler.library.primitives import (
    allocate,
    cases,
    indices,
    load,
    record,
    store,
    unrolled,
)
from manyenv.compiler.library.registry import methods_of, models, specialized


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


@specialized
def _call_for_each(function: Any, dtype: Any, *arrays: Any) -> Any:
    firsts: tuple[Any, ...] = ()
    for a in arrays:
        if not is_in_c_order(a):
            raise NotImplementedError("an array that is not in C order")
        if dtype is None:
            if a.size == 0:
                raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
            firsts += (load(a, *(0,) * a.ndim),)
    # NumPy makes one more call, to learn the dtype.
    for found in cases(_dtype_of_result(function(*firsts)) if dtype is None else as_dtype(dtype)):

        def kernel(*items: Any) -> Any:
            return convert(function(*each(as_python, items)), found)  # noqa: B023

        return as_array(elementwise(kernel, (*each(lambda a: a.dtype, arrays), found), arrays))


@specialized
def _dtype_of_result(result: Any) -> Any:
    if not isinstance(result, (int, float, np.number, np.bool_)):
        raise NotImplementedError("a function that does not give one number")
    return as_array(result).dtype


class _Vectorized:
    """One that is made while the env steps."""

    pyfunc: Any
    otypes: Any

    def __call__(self, first: Any, *rest: Any) -> Any:
        if self.otypes is not None and len(self.otypes) != 1:
            raise NotImplementedError("a function with several results")
        dtype = None if self.otypes is None else self.otypes[0]
        return _call_for_each(self.pyfunc, dtype, *each(as_array, (first, *rest)))


@models(np.vectorize)
def vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    return record(_Vectorized, pyfunc=pyfunc, otypes=otypes)


@methods_of(np.vectorize)
class Vectorize:
    def __call__(self: Any, *args: Any) -> Any:
        if self.cache or self.excluded or self.signature is not None:
            raise NotImplementedError("`cache`, `excluded` or `signature`")
        return vectorize(self.pyfunc, self.otypes)(*args)
