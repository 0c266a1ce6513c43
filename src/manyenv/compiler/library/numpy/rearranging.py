"""Functions that copy elements to other places."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.assignment import assign, fill
from manyenv.compiler.library.numpy.conversion import as_array, copied, copy_elements, takes_array
from manyenv.compiler.library.numpy.dtypes import is_one_number
from manyenv.compiler.library.numpy.layout import (
    allocate_like,
    allocate_ranked,
    is_contiguous,
    is_in_c_order,
)
from manyenv.compiler.library.numpy.shapes import (
    Shape,
    as_axis,
    as_index,
    as_integers,
    as_several,
    as_shape,
    each,
    frozen,
    is_run_time_int,
    refuse_float,
    replaced,
    require_constant,
    section,
    stretched,
    with_constant_axis,
)
from manyenv.compiler.library.numpy.views import ravel, writable_diagonal
from manyenv.compiler.library.primitives import (
    allocate,
    cases,
    cast,
    indices,
    is_constant,
    load,
    select,
    store,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import models, static


@models(np.roll)
@takes_array
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    shifts = as_integers(refuse_float(shift))
    if axis is None:
        return _roll_along(ravel(a), sum(shifts), 0).reshape(a.shape)
    if is_run_time_int(axis):
        return with_constant_axis(lambda known: roll(a, shift, known), axis, a.ndim)
    require_constant(axis, "axis")
    for k, at in unrolled(_pairs(len(shifts), frozen(axis), a.ndim)):
        a = _roll_along(a, shifts[k], at)
    return a


@static
def _pairs(count: int, axis: Any, ndim: int) -> Shape:
    pairs = np.broadcast(np.arange(count), np.ravel(axis))
    return tuple((int(k), as_axis(at, ndim)) for k, at in pairs)


def _roll_along(a: Any, shift: Any, axis: int) -> Any:
    out, length = allocate_like(a, a.dtype), a.shape[axis]
    shift %= length or 1
    copy_elements(section(out, axis, shift, length - shift), section(a, axis, 0, length - shift))
    copy_elements(section(out, axis, 0, shift), section(a, axis, length - shift, shift))
    return out


@models(np.tile)
@takes_array
def tile(A: Any, reps: Any) -> Any:
    counts = as_shape(refuse_float(reps))
    a = A[(None,) * (len(counts) - A.ndim) + (...,)]
    counts = (1,) * (a.ndim - len(counts)) + counts
    if a.ndim > 1 and counts == (1,) * a.ndim:
        return copied(a, None, "K")
    shape: Shape = ()
    pairs: Shape = ()
    strides: Shape = ()
    for axis in unrolled(range(a.ndim)):
        shape += (counts[axis] * a.shape[axis],)
        pairs += (counts[axis], a.shape[axis])
        strides += (0, a.strides[axis])
    out = allocate(shape, a.dtype)
    steps: Shape = ()
    for axis in unrolled(range(a.ndim)):
        steps += (out.strides[axis] * a.shape[axis], out.strides[axis])
    copy_elements(view(out, pairs, steps), view(a, pairs, strides))
    return out


@models(np.repeat)
@takes_array
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if axis is None or a.ndim == 0:
        a = ravel(a)
    at = as_axis(0 if axis is None else axis, a.ndim)
    length = a.shape[at]
    for given in cases(as_array(repeats)):
        if given.ndim > 1 or (given.dtype.kind == "f" and given.ndim == 0):
            raise NotImplementedError("`repeats` is not an int or a vector of them")
        if given.dtype.kind == "f" and given.size > 0:
            raise TypeError(
                f"Cannot cast array data from {given.dtype!r} to dtype('int64') according to the "
                "rule 'safe'"
            )
        if given.size != 1 and given.size != length:
            raise ValueError(
                f"operands could not be broadcast together with shape ({length},) ({given.size},)"
            )
        counts = stretched(given, (length,))
        if given.ndim == 0:
            total = as_shape(as_index(repeats) * length)[0]
        else:
            total = 0
            for i in range(length):
                if load(counts, i) < 0:
                    raise ValueError("repeats may not contain negative values.")
                total += cast(load(counts, i), int)
        out, start = allocate(replaced(a.shape, at, total), a.dtype), 0
        for i in range(length):
            target = section(out, at, start, cast(load(counts, i), int))
            source = section(a, at, i, 1)
            copy_elements(target, view(source, target.shape, replaced(a.strides, at, 0)))
            start += target.shape[at]
        return out


@models(np.resize)
@takes_array
def resize(a: Any, new_shape: Any) -> Any:
    flat, out = ravel(a), allocate(as_shape(new_shape), a.dtype, True)
    target = ravel(out)
    if len(flat):
        for i in range(len(target)):
            store(target, load(flat, i % len(flat)), i)
    return out


def _allocate_as(a: Any, shape: Shape) -> Any:
    """In Fortran order if the array is in that order and not in C order too."""
    ranks: Shape = (*range(a.ndim),)
    if a.ndim > 1 and not is_contiguous(a.shape, a.strides, a.itemsize):  # noqa: SIM102
        if is_contiguous(a.shape[::-1], a.strides[::-1], a.itemsize):
            ranks = ranks[::-1]
    return allocate_ranked(shape, a.dtype, ranks)


@models(np.pad)
@takes_array
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    require_constant(mode, "mode")
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise NotImplementedError("this `mode`")
    if constant_values is not None and (mode != "constant" or not is_one_number(constant_values)):
        raise NotImplementedError("`constant_values` is not one number")
    widths = _widths(pad_width, array.ndim)
    shape: Shape = ()
    offset = 0
    for before, after in widths:
        if before < 0 or after < 0:
            raise ValueError("index can't contain negative values")
        shape += (before + array.shape[len(shape)] + after,)
    out = _allocate_as(array, shape)
    if mode != "constant":
        _pad_with_elements(out, array, widths, mode)
        return out
    fill(out, 0 if constant_values is None else np.asarray(constant_values)[()])
    for axis in unrolled(range(array.ndim)):
        offset += widths[axis][0] * out.strides[axis]
    copy_elements(view(out, array.shape, out.strides, offset), array)
    return out


def _widths(given: Any, ndim: int) -> Shape:
    if is_one_number(given):
        return ((as_index(given),) * 2,) * ndim
    if not isinstance(given, (tuple, list, np.ndarray)):
        raise NotImplementedError("this kind of `pad_width`")
    if is_one_number(given[0]):
        pairs: Shape = (_as_pair(given),)
    else:
        require_constant(len(given), "the length of `pad_width`")
        pairs = each(lambda i: _as_pair(given[i]), range(len(given)))
    if len(pairs) not in (1, ndim):
        raise NotImplementedError("`pad_width` does not fit the array")
    return pairs * ndim if len(pairs) == 1 else pairs


def _as_pair(widths: Any) -> Shape:
    pair = as_integers(widths)
    if len(pair) not in (1, 2):
        raise NotImplementedError("`pad_width` does not fit the array")
    return pair[0], pair[-1]


def _pad_with_elements(out: Any, a: Any, widths: Shape, mode: str) -> None:
    for axis in unrolled(range(a.ndim)):
        if a.shape[axis] == 0 and out.shape[axis] != 0:
            raise ValueError(
                f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
            )
    for index in indices(out.shape):
        source: Shape = ()
        for i in index:
            source += (_source_of(i - widths[len(source)][0], a.shape[len(source)], mode),)
        store(out, load(a, *source), *index)


def _source_of(i: Any, length: Any, mode: str) -> Any:
    if mode == "edge" or length == 1:
        return min(max(i, 0), length - 1)
    if mode == "wrap":
        return i % length
    period = 2 * length - 2 if mode == "reflect" else 2 * length
    i %= period
    return i if i < length else period - i - (mode == "symmetric")


def _checked(index: Any, length: Any, most: Any, axis: int) -> Any:
    if not -length <= index <= most:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")
    return index + length if index < 0 else index


@models(np.delete)
@takes_array
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a = ravel(arr) if axis is None else arr
    at = as_axis(0 if axis is None else axis, a.ndim)
    length = a.shape[at]
    if isinstance(obj, (int, np.integer)) and not isinstance(obj, bool):
        i = _checked(as_index(obj), length, length - 1, at)
        out = _allocate_as(a, replaced(a.shape, at, length - 1))
        copy_elements(section(out, at, 0, i), section(a, at, 0, i))
        copy_elements(section(out, at, i, length - 1 - i), section(a, at, i + 1, length - 1 - i))
        return out
    kept = np.ones(length, bool)
    if type(obj) is slice:
        kept[obj] = False
    else:
        for gone in cases(as_array(obj)):
            if gone.dtype.kind == "b" and (gone.ndim != 1 or len(gone) != length):
                raise ValueError(
                    "boolean array argument obj to delete must be one dimensional and match the "
                    f"axis length of {length}"
                )
            if gone.size > 0 or type(obj) is np.ndarray:
                kept[gone] = False
    result = a[(slice(None),) * at + (kept,)]
    if a.ndim > 1 and (type(obj) is slice or np.size(obj) == 1):
        out = _allocate_as(a, result.shape)
        copy_elements(out, result)
        return out
    return result


@models(np.insert)
@takes_array
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if not isinstance(obj, (int, np.integer)) or isinstance(obj, bool):
        raise NotImplementedError("`obj` is not one int")
    a = ravel(arr) if axis is None else arr
    at = as_axis(0 if axis is None else axis, a.ndim)
    length = a.shape[at]
    i = _checked(as_index(obj), length, length, at)
    for added in cases(np.moveaxis(np.array(values, a.dtype, ndmin=a.ndim), 0, at)):
        count = added.shape[at]
        out = _allocate_as(a, replaced(a.shape, at, length + count))
        copy_elements(section(out, at, 0, i), section(a, at, 0, i))
        assign(section(out, at, i, count), added)
        copy_elements(section(out, at, i + count, length - i), section(a, at, i, length - i))
        return out


@models(np.diag)
@takes_array
def diag(v: Any, k: Any = 0) -> Any:
    if v.ndim == 2:
        return v.diagonal(k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    size = len(v) + abs(as_index(k))
    out = allocate((size, size), v.dtype, True)
    copy_elements(writable_diagonal(out, k, 0, 1), v)
    return out


@models(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if wrap and a.ndim == 2:
        a.flat[:: a.shape[1] + 1] = val
        return
    stride = 0
    for axis in unrolled(range(a.ndim)):
        if a.ndim > 2 and a.shape[axis] != a.shape[0]:
            raise ValueError("All dimensions of input must be of equal length")
        stride += a.strides[axis]
    fill_cyclically(view(a, (min(a.shape),), (stride,)), val)


def fill_cyclically(vector: Any, values: Any) -> None:
    for source in cases(np.array(values, vector.dtype).ravel()):
        if len(source):
            for i in range(len(vector)):
                store(vector, load(source, i % len(source)), i)


def _triangle(m: Any, k: Any, is_lower: bool) -> Any:
    if m.ndim < 2 or (m.ndim > 2 and not is_in_c_order(m)):
        raise NotImplementedError("the triangle of anything but matrices")
    out, zero = allocate(m.shape, m.dtype), cast(0, m.dtype)
    for index in indices(m.shape):
        above = index[-1] - index[-2] - as_index(refuse_float(k))
        store(out, select(above <= 0 if is_lower else above >= 0, load(m, *index), zero), *index)
    return out


@models(np.tril)
@takes_array
def tril(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, True)


@models(np.triu)
@takes_array
def triu(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, False)


@models(np.meshgrid)
def meshgrid(*xi: Any, indexing: Any = "xy") -> Any:
    if not is_constant(indexing) or indexing not in ("xy", "ij"):
        raise NotImplementedError("this `indexing`")
    vectors = each(ravel, xi)
    axes = (1, 0, *range(2, len(xi))) if indexing == "xy" and len(xi) > 1 else (*range(len(xi)),)
    shape = each(lambda k: len(vectors[k]), axes)
    return as_several(each(lambda k: _spread(vectors[k], shape, axes[k]), range(len(xi))))


def _spread(vector: Any, shape: Shape, axis: int) -> Any:
    return copied(view(vector, shape, replaced((0,) * len(shape), axis, vector.strides[0])))
