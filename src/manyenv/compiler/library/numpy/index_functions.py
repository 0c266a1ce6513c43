"""Functions that take indices, make them, or turn one kind into another."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import as_array, check_cast, takes_array
from manyenv.compiler.library.numpy.dtypes import result_dtype
from manyenv.compiler.library.numpy.elementwise import as_operand, elementwise
from manyenv.compiler.library.numpy.layout import is_in_c_order
from manyenv.compiler.library.numpy.shapes import (
    Shape,
    as_axis,
    as_integers,
    as_shape,
    each,
    product,
    replaced,
)
from manyenv.compiler.library.numpy.views import ravel, read_only
from manyenv.compiler.library.primitives import (
    allocate,
    cases,
    cast,
    indices,
    load,
    position,
    sample,
    store,
    unrolled,
)
from manyenv.compiler.library.registry import models, specialized, static

_INTP = np.dtype(np.intp)


@specialized
def as_indices(x: Any, casting: str = "same_kind") -> Any:
    for found in cases(as_array(x)):
        if type(x) is np.ndarray and found.dtype.kind == "f":
            check_cast(found.dtype, _INTP, casting, found.ndim)
        return found.astype(np.intp, copy=False)


def _adjusted(i: Any, length: Any, mode: Any) -> Any:
    if mode == "wrap":
        return i % length
    return min(max(cast(i, int), 0), length - 1) if mode == "clip" else i


@static
def _check_mode(mode: Any) -> None:
    if mode not in ("raise", "wrap", "clip"):
        raise NotImplementedError("this `mode`")


@models(np.take)
@takes_array
def take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Any:
    _check_mode(mode)
    source = ravel(a) if axis is None or a.ndim == 0 else a
    return _take(source, as_indices(indices), as_axis(axis or 0, source.ndim), mode)


@specialized
def _take(a: Any, chosen: Any, axis: int, mode: str) -> Any:
    out = allocate(a.shape[:axis] + chosen.shape + a.shape[axis + 1 :], a.dtype)
    if a.shape[axis] == 0 and out.size > 0:
        raise IndexError("cannot do a non-empty take from an empty axes.")
    for outer in indices(a.shape[:axis]):
        for index in indices(chosen.shape):
            i = position(_adjusted(load(chosen, *index), a.shape[axis], mode), a.shape[axis], axis)
            for inner in indices(a.shape[axis + 1 :]):
                store(out, load(a, *outer, i, *inner), *outer, *index, *inner)
    return out if out.ndim else load(out)


def _axis_keys(a: Any, chosen: Any, axis: Any) -> Shape:
    if type(chosen) is not np.ndarray or chosen.ndim != a.ndim or chosen.dtype.kind not in "iu":
        raise NotImplementedError("`indices` is not an array of ints with as many axes")
    at, ones = as_axis(axis, a.ndim), (1,) * a.ndim
    keys = each(lambda k: np.arange(a.shape[k]).reshape(replaced(ones, k, -1)), range(a.ndim))
    return replaced(keys, at, chosen)


@models(np.take_along_axis)
@takes_array
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    return arr[_axis_keys(arr, indices, axis)]


@models(np.put_along_axis)
@specialized
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    arr[_axis_keys(arr, indices, axis)] = values


def unravel(flat: Any, shape: Shape) -> Shape:
    """The flat index is known to be within the shape."""
    index: Shape = ()
    for length in shape[:0:-1]:
        index, flat = (flat % length, *index), flat // length
    return (flat, *index) if shape else ()


@models(np.put)
@specialized
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    _check_mode(mode)
    places, values = as_indices(ind).flatten(), np.array(v, a.dtype).ravel()
    if a.size == 0 and len(places) > 0:
        raise IndexError("cannot replace elements of an empty array")
    if len(values):
        for i in range(len(places)):
            flat = position(_adjusted(load(places, i), a.size, mode), a.size, 0)
            store(a, load(values, i % len(values)), *unravel(flat, a.shape))


@models(np.putmask)
@specialized
def putmask(a: Any, mask: Any, values: Any) -> None:
    if type(values) is np.ndarray:
        check_cast(values.dtype, a.dtype, "safe", values.ndim)
    flags, source = np.array(mask, bool).ravel(), np.array(values, a.dtype).ravel()
    if len(flags) != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    for i in range(len(flags) if len(source) else 0):
        if load(flags, i):
            store(a, load(source, i % len(source)), *unravel(i, a.shape))


@models(np.place)
@specialized
def place(arr: Any, mask: Any, vals: Any) -> None:
    if type(vals) is np.ndarray:
        check_cast(vals.dtype, arr.dtype, "safe", vals.ndim)
    if np.size(mask) != arr.size:
        raise ValueError("place: mask and data must be the same size")
    places = np.flatnonzero(mask)
    if len(places) > 0 and np.size(vals) == 0:
        raise ValueError("Cannot insert from an empty array!")
    put(arr, places, vals)


@models(np.ix_)
def ix_(*args: Any) -> Any:
    return each(lambda k: _along_axis(args[k], k, len(args)), range(len(args)))


def _along_axis(given: Any, axis: int, ndim: int) -> Any:
    for a in cases(as_array(given)):
        if a.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if a.dtype.kind == "b" or (type(given) is not np.ndarray and len(a) == 0):
            a = np.flatnonzero(a)
        return a[replaced((None,) * ndim, axis, slice(None))]


@models(np.unravel_index)
@takes_array
def unravel_index(indices: Any, shape: Any) -> Any:
    if indices.dtype.kind == "f":
        raise TypeError("only int indices permitted")
    if not is_in_c_order(indices):
        raise NotImplementedError("`indices` is not in C order")
    lengths = as_shape(shape)
    return _unravel_all(indices, lengths, product(lengths))


def _unravel_all(flat: Any, shape: Shape, size: Any) -> Any:
    out = allocate((*flat.shape, len(shape)), np.intp)
    for index in indices(flat.shape):
        i = cast(load(flat, *index), int)
        if not 0 <= i < size:
            raise ValueError(f"index {i} is out of bounds for array with size {size}")
        found = unravel(i, shape)
        for axis in unrolled(range(len(shape))):
            store(out, found[axis], *index, axis)
    return each(lambda k: out[..., k] if flat.ndim else load(out, k), range(len(shape)))


@models(np.ravel_multi_index)
@specialized
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise") -> Any:
    _check_mode(mode)
    shape = as_integers(dims)
    if len(multi_index) != len(shape):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(shape)}")
    return _ravel_all(shape, mode, *each(lambda k: as_operand(multi_index[k]), range(len(shape))))


@specialized
def _ravel_all(shape: Shape, mode: str, *coordinates: Any) -> Any:
    def kernel(*index: Any) -> Any:
        flat = 0
        for axis in unrolled(range(len(shape))):
            if shape[axis] <= 0:
                raise ValueError("invalid dims: array size defined by dims is not positive")
            i = _adjusted(cast(index[axis], int), shape[axis], mode)
            if not 0 <= i < shape[axis]:
                raise ValueError("invalid entry in coordinates array")
            flat = flat * shape[axis] + i
        return flat

    for x in coordinates:
        if result_dtype(sample(x)).kind == "f":
            raise TypeError("only int indices permitted")
    return elementwise(kernel, (_INTP,) * (len(shape) + 1), coordinates)


@models(np.ndindex)
def ndindex(*shape: Any) -> Iterator[Shape]:
    return _each_index(as_shape(shape[0] if len(shape) == 1 else shape))


def _each_index(shape: Shape) -> Iterator[Shape]:
    for index in indices(shape):  # noqa: UP028
        yield index


@models(np.ndenumerate)
@takes_array
def ndenumerate(arr: Any) -> Iterator[Any]:
    for index in indices(arr.shape):
        yield index, load(arr, *index)


@models(np.nditer)
@specialized
def nditer(op: Any) -> Iterator[Any]:
    if isinstance(op, (tuple, list)):
        return _each_together(np.broadcast_arrays(*op))
    if type(op) is not np.ndarray or not is_in_c_order(op):
        raise NotImplementedError("anything but one array in C order")
    if op.size == 0:
        raise ValueError("Iteration of zero-sized operands is not enabled")
    for axis in unrolled(range(op.ndim)):
        if op.strides[axis] < 0:
            op = np.flip(op, axis)
    return _each_cell(read_only(op))


def _each_together(arrays: Any) -> Iterator[Any]:
    if arrays[0].size == 0:
        raise ValueError("Iteration of zero-sized operands is not enabled")
    for a in arrays:
        strides = [stride for stride in a.strides if stride]
        if strides != sorted(strides, reverse=True) or min(strides, default=0) < 0:
            raise ValueError("compiled nditer() takes several arrays only in C order")
    for index in indices(arrays[0].shape):
        cells = each(_cell, arrays, index)
        yield cells if len(cells) > 1 else cells[0]


def _cell(a: Any, index: Any) -> Any:
    return read_only(a)[(*index, ...)]


def _each_cell(a: Any) -> Iterator[Any]:
    for index in indices(a.shape):
        yield a[(*index, ...)]
