"""Finding and counting elements."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.advanced_indexing import (
    columns,
    count_true,
    true_indices,
)
from manyenv.compiler.library.numpy.conversion import as_array, copied, takes_array
from manyenv.compiler.library.numpy.dtypes import promoted, result_dtype
from manyenv.compiler.library.numpy.elementwise import as_operand, elementwise
from manyenv.compiler.library.numpy.index_functions import as_indices, take
from manyenv.compiler.library.numpy.shapes import (
    as_index,
    require_constant,
)
from manyenv.compiler.library.numpy.value_based import as_numpy_1_takes
from manyenv.compiler.library.numpy.views import atleast_1d
from manyenv.compiler.library.primitives import (
    allocate,
    cases,
    cast,
    indices,
    load,
    sample,
    select,
    store,
)
from manyenv.compiler.library.registry import models, specialized
from manyenv.core.numpy_versions import IS_NUMPY_1, NUMPY_VERSION

_BOOL = np.dtype(bool)


@models(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    return _choose(as_operand(condition), as_operand(choices[0]), as_operand(choices[1]))


@specialized
def _choose(condition: Any, x: Any, y: Any) -> Any:
    if IS_NUMPY_1:
        x, y = as_numpy_1_takes(False, x, y)
    dtype = result_dtype(sample(x), sample(y))
    operands = condition, _wrapped(x, dtype), _wrapped(y, dtype)
    return as_array(elementwise(select, (_BOOL, dtype, dtype, dtype), operands))


def _wrapped(x: Any, dtype: Any) -> Any:
    """Before NumPy 2.5, `where` let a Python int wrap."""
    return x if type(x) is np.ndarray or NUMPY_VERSION >= (2, 5) else cast(x, dtype)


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
            if NUMPY_VERSION >= (2, 5):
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


@models(np.bincount)
@specialized
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    values, length = as_indices(x, "safe"), as_index(minlength)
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
