"""Sorting, by NumPy's own routines, and the set operations that rest on it."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import copied, copy_elements, takes_array
from manyenv.compiler.library.numpy.native import call_dtype_function
from manyenv.compiler.library.numpy.shapes import (
    Shape,
    along,
    as_axis,
    moved,
    other_axes,
    picked,
    require_constant,
)
from manyenv.compiler.library.numpy.views import flatten, ravel
from manyenv.compiler.library.primitives import address_of, allocate, indices, load, store
from manyenv.compiler.library.registry import models, specialized, static
from manyenv.core.numpy_versions import IS_NUMPY_1


@static
def _routine(name: str, kind: Any, stable: Any) -> str:
    if (kind, stable) in ((None, None), (None, False), ("quicksort", None)):
        return name
    if (kind, stable) in ((None, True), ("stable", None), ("mergesort", None)):
        return f"stable {name}"
    raise NotImplementedError("this `kind` of sort")


def _line(a: Any, axis: int, index: Shape) -> Any:
    return moved(along(a, (axis,)), index, picked(a.strides, other_axes((axis,), a.ndim)))


@specialized
def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    at, routine = as_axis(axis, a.ndim), _routine("sort", kind, stable)
    length = a.shape[at]
    if length < 2:
        return
    buffer = allocate((length,), a.dtype)
    for index in indices(picked(a.shape, other_axes((at,), a.ndim))):
        line = _line(a, at, index)
        copy_elements(buffer, line)
        if call_dtype_function(routine, a.dtype, np.int32, address_of(buffer, True), length) < 0:
            raise MemoryError
        copy_elements(line, buffer)


@models(np.sort)
@takes_array
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    out = flatten(a) if axis is None else copied(a, None, "K")
    sort_in_place(out, -1 if axis is None else axis, kind, stable=stable)
    return out


@models(np.argsort)
@takes_array
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if axis is None or a.ndim == 0:
        a = ravel(a)
    at, routine = as_axis(axis or 0, a.ndim), _routine("argsort", kind, stable)
    length = a.shape[at]
    out = allocate(a.shape, np.intp)
    keys, order = allocate((length,), a.dtype), allocate((length,), np.intp)
    for index in indices(picked(a.shape, other_axes((at,), a.ndim))):
        copy_elements(keys, _line(a, at, index))
        for i in range(length):
            store(order, i, i)
        arguments = address_of(keys), address_of(order, True), length
        if length > 1 and call_dtype_function(routine, a.dtype, np.int32, *arguments) < 0:
            raise MemoryError
        copy_elements(_line(out, at, index), order)
    return out


@models(np.unique)
@takes_array
def unique(
    ar: Any, return_index: Any = False, return_inverse: Any = False, return_counts: Any = False
) -> Any:
    require_constant((return_index, return_inverse, return_counts), "return_...")
    if return_index or return_inverse:
        order = argsort(ar, None, "stable" if return_index else None)
        ordered = ravel(ar)[order]
    else:
        ordered = sort(ar, None)
    starts, count = allocate((ar.size + 1,), np.intp), 0
    for i in range(ar.size):
        # NaNs come last, and count as one.
        if i == 0 or (ordered[i - 1] != ordered[i]) & (ordered[i - 1] == ordered[i - 1]):
            store(starts, i, count)
            count += 1
    store(starts, ar.size, count)
    results: Shape = (ordered[starts[:count]],)
    if return_index:
        results += (order[starts[:count]],)
    if return_inverse:
        inverse = allocate((ar.size,), np.intp)
        for group in range(count):
            for i in range(load(starts, group), load(starts, group + 1)):
                inverse[order[i]] = group
        results += (inverse if IS_NUMPY_1 else inverse.reshape(ar.shape),)
    if return_counts:
        results += (starts[1 : count + 1] - starts[:count],)
    return results[0] if len(results) == 1 else results


@models(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.append(ar1, ar2))


@models(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any) -> Any:
    both = sort(np.append(unique(ar1), unique(ar2)))
    return both[:-1][both[1:] == both[:-1]]


@models(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    kept = ravel(ar1) if assume_unique else unique(ar1)
    return kept[np.isin(kept, ar2, invert=True)]
