"""Finding elements, and turning indices of one kind into another."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.advanced_indexing import (
    columns,
    count_true,
    true_indices,
)
from manyenv.compiler.library.numpy.conversion import as_array, check_cast, copied, takes_array
from manyenv.compiler.library.numpy.dtypes import VERSION, promoted, result_dtype
from manyenv.compiler.library.numpy.elementwise import as_operand, elementwise
from manyenv.compiler.library.numpy.layout import is_in_c_order
from manyenv.compiler.library.numpy.shapes import (
    Shape,
    as_axis,
    as_index,
    as_integers,
    as_shape,
    each,
    product,
    replaced,
    require_constant,
)
from manyenv.compiler.library.numpy.views import atleast_1d, ravel, read_only
from manyenv.compiler.library.primitives import (
    allocate,
    cases,
    cast,
    indices,
    load,
    position,
    sample,
    select,
    store,
    unrolled,
)
from manyenv.compiler.library.registry import models, specialized, static

_BOOL, _INTP = np.dtype(bool), np.dtype(np.intp)


@models(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    return _choose(as_operand(condition), as_operand(choices[0]), as_operand(choices[1]))


@specialized
def _choose(condition: Any, x: Any, y: Any) -> Any:
    dtype = result_dtype(sample(x), sample(y))
    operands = condition, _wrapped(x, dtype), _wrapped(y, dtype)
    return as_array(elementwise(select, (_BOOL, dtype, dtype, dtype), operands))


def _wrapped(x: Any, dtype: Any) -> Any:
    """Before NumPy 2.5, `where` let a Python int wrap."""
    return x if type(x) is np.ndarray or VERSION >= (2, 5) else cast(x, dtype)


@models(np.nonzero)
@takes_array
def nonzero(a: Any) -> Any:
    if a.ndim == 0:
        raise NotImplementedError("`nonzero` of a scalar")
    return columns(true_indices(a))


@models(np.argwhere)
@takes_array
def argwhere(a: Any) -> Any:
    return copied(true_indices(a), None, "F") if a.ndim > 1 else true_indices(a)


@models(np.flatnonzero)
@takes_array
def flatnonzero(a: Any) -> Any:
    out = allocate((count_true(a),), np.intp)
    at = found = 0
    for index in indices(a.shape):
        if load(a, *index):
            store(out, at, found)
            found += 1
        at += 1  # noqa: SIM113
    return out


@models(np.isin)
@takes_array
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    out = allocate(element.shape, bool)
    for tests in cases(as_array(test_elements)):
        for index in indices(element.shape):
            x, found = load(element, *index), np.False_
            for other in indices(tests.shape):
                found |= x == load(tests, *other)
            store(out, found != bool(invert), *index)
    return out


def sorts_before(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a))


@models(np.searchsorted)
@takes_array
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    require_constant(side, "side")
    if a.ndim != 1 or side not in ("left", "right"):
        raise NotImplementedError("these arguments")
    for keys in cases(as_array(v)):
        dtype, out = promoted(a.dtype, keys.dtype), allocate(keys.shape, np.intp)
        low, high, last, is_first = 0, len(a), cast(0, dtype), True
        for index in indices(keys.shape):
            key = cast(load(keys, *index), dtype)
            # The steps of the search show if the array is not sorted.
            if VERSION >= (2, 5):
                store(out, _search_by_halves(a, key, side), *index)
                continue
            if not is_first and _is_left_of(last, key, side):
                high = len(a)
            elif not is_first:
                low, high = 0, min(high + 1, len(a))
            last, is_first = key, False
            while low < high:
                middle = (low + high) >> 1
                if _is_left_of(cast(load(a, middle), dtype), key, side):
                    low = middle + 1
                else:
                    high = middle
            store(out, low, *index)
        return out if out.ndim else load(out)


def _search_by_halves(a: Any, key: Any, side: str) -> Any:
    low, length = 0, len(a)
    while length > 1:
        half = length >> 1
        low += select(_is_left_of(cast(load(a, low + half), type(key)), key, side), half, 0)
        length -= half
    return low + bool(length and _is_left_of(cast(load(a, low), type(key)), key, side))


def _is_left_of(x: Any, key: Any, side: str) -> Any:
    return sorts_before(x, key) if side == "left" else ~sorts_before(key, x)


@models(np.digitize)
@specialized
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    require_constant(right, "right")
    side = "left" if right else "right"
    for edges in cases(as_array(bins)):
        if edges.ndim != 1:
            raise NotImplementedError("`bins` is not a vector")
        rises = falls = np.False_
        for i in range(1, len(edges)):
            rises |= load(edges, i) > load(edges, i - 1)
            falls |= load(edges, i) < load(edges, i - 1)
        if rises & falls:
            raise ValueError("bins must be monotonically increasing or decreasing")
        if falls:
            return len(edges) - searchsorted(edges[::-1], x, side)
        return searchsorted(edges, x, side)


@specialized
def _as_indices(x: Any, casting: str = "same_kind") -> Any:
    for found in cases(as_array(x)):
        if type(x) is np.ndarray and found.dtype.kind == "f":
            check_cast(found.dtype, _INTP, casting, found.ndim)
        return found.astype(np.intp, copy=False)


@models(np.bincount)
@specialized
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    values, length = _as_indices(x, "safe"), as_index(minlength)
    if values.ndim != 1:
        raise NotImplementedError("`x` is not a vector")
    if length < 0:
        raise ValueError("'minlength' must not be negative")
    for i in range(len(values)):
        if load(values, i) < 0:
            raise ValueError("'list' argument must have no negative elements")
        length = max(length, cast(load(values, i), int) + 1)
    if weights is None or len(values) == 0:
        out = allocate((length,), np.intp, True)
        for i in range(len(values)):
            out[load(values, i)] += 1
        return out
    amounts, out = np.asarray(weights, float), allocate((length,), float, True)
    if len(amounts) != len(values):
        raise ValueError("The weights and list don't have the same length.")
    for i in range(len(values)):
        out[load(values, i)] += amounts[i]
    return out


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
    return _take(source, _as_indices(indices), as_axis(axis or 0, source.ndim), mode)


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
    places, values = _as_indices(ind).flatten(), np.array(v, a.dtype).ravel()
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
    places = flatnonzero(mask)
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
            a = flatnonzero(a)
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
    if type(op) is not np.ndarray or not is_in_c_order(op):
        raise NotImplementedError("anything but one array in C order")
    if op.size == 0:
        raise ValueError("Iteration of zero-sized operands is not enabled")
    for axis in unrolled(range(op.ndim)):
        if op.strides[axis] < 0:
            op = np.flip(op, axis)
    return _each_cell(read_only(op))


def _each_cell(a: Any) -> Iterator[Any]:
    for index in indices(a.shape):
        yield a[(*index, ...)]


@models(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return take(arr, flatnonzero(condition))


@models(np.trim_zeros)
@specialized
def trim_zeros(filt: Any, trim: Any = "fb") -> Any:
    require_constant(trim, "trim")
    if type(filt) is not np.ndarray or filt.ndim != 1 or trim not in ("f", "b", "fb", "bf"):
        raise NotImplementedError("these arguments")
    kept = flatnonzero(atleast_1d(filt))
    if len(kept) == 0:
        return filt[:0]
    return filt[kept[0] if "f" in trim else 0 : kept[-1] + 1 if "b" in trim else len(filt)]
