"""Elementwise functions that are not ufuncs, and comparisons of whole arrays."""

import functools
import math
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.assignment import apart_from
from manyenv.compiler.library.numpy.conversion import as_array, copied, present, takes_array
from manyenv.compiler.library.numpy.dtypes import (
    NUMBERS,
    as_dtype,
    as_scalar,
    bounds,
    result_dtype,
)
from manyenv.compiler.library.numpy.elementwise import as_operand, elementwise
from manyenv.compiler.library.numpy.fusing import multiply_add
from manyenv.compiler.library.numpy.layout import geometry, merged
from manyenv.compiler.library.numpy.shapes import Shape, as_axis, as_index, each
from manyenv.compiler.library.numpy.ufuncs import kind_of
from manyenv.compiler.library.numpy.value_based import as_numpy_1_takes
from manyenv.compiler.library.primitives import (
    allocate,
    cases,
    cast,
    indices,
    intrinsic,
    is_constant,
    load,
    sample,
    select,
    store,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import models, specialized, static
from manyenv.core.numpy_versions import IS_NUMPY_1, NUMPY_VERSION


def _as_strong(x: Any) -> Any:
    """An array, or a NumPy scalar in place of one with no axes."""
    x = present(x)
    return as_scalar(x) if isinstance(x, NUMBERS) else as_array(x)


@models(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    dtype: Any = None,
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    low, high = None if low is None else as_operand(low), None if high is None else as_operand(high)
    return _clip(_as_strong(a), low, high, out, dtype)


@specialized
def _clip(a: Any, low: Any, high: Any, out: Any, dtype: Any) -> Any:
    if IS_NUMPY_1:
        if low is not None and high is not None:
            a, low, high = as_numpy_1_takes(False, a, low, high)
    elif a.dtype.kind in "iu" and a.dtype != np.int64:
        # A Python int beyond the dtype's range is no bound at all.
        least, most = bounds(a.dtype)
        if type(low) is int and low <= least:
            low = None if is_constant(low) else least
        if type(high) is int and high >= most and a.dtype != np.uint64:
            high = None if is_constant(high) else most
    if low is None:
        if high is None:
            return np.positive(a, out=out, dtype=dtype)
        return np.minimum(a, high, out=out, dtype=dtype)
    if high is None:
        return np.maximum(a, low, out=out, dtype=dtype)
    operands = a, low, high
    target = None if out is None else out.dtype
    dtypes, kernel = _plan_clip(each(kind_of, operands), each(geometry, operands), target, dtype)
    if out is not None:
        operands = each(lambda x: apart_from(out, x), operands)
    return elementwise(kernel, dtypes, operands, out)


@static
def _plan_clip(kinds: Shape, geometries: Shape, out: Any, dtype: Any) -> Any:
    shapes = tuple(tuple(n if type(n) is int else 2 for n in one[0]) for one in geometries)
    return _plan_clip_once(kinds, tuple(map(type, kinds)), shapes, out, as_dtype(dtype))


@functools.cache
def _plan_clip_once(kinds: Shape, _: Shape, shapes: Shape, out: Any, dtype: Any) -> Any:
    samples = [kind(1) if isinstance(kind, type) else np.ones((), kind) for kind in kinds]
    found = as_dtype(np.clip(*samples, dtype=dtype).dtype)
    if out is not None:
        np.clip(*samples, out=np.zeros((), out), dtype=dtype)
    # NumPy has a loop for bounds that repeat, which differs from the other in the sign of a zero.
    try:
        zeros = np.full(shapes[0], -0.0), np.zeros(shapes[1]), np.ones(shapes[2])
        keeps_zero = np.signbit(np.clip(*zeros)).any()
    except ValueError:
        keeps_zero = False
    return (found,) * 4, _clip_keeping_ties if keeps_zero else _clip_replacing_ties


def _clip_keeping_ties(x: Any, low: Any, high: Any) -> Any:
    x = select(x < low, low, x)
    x = select(x > high, high, x)
    return select(low != low, low, select(high != high, high, x))


def _clip_replacing_ties(x: Any, low: Any, high: Any) -> Any:
    x = select((x > low) | (x != x), x, low)
    return select((x < high) | (x != x), x, high)


@models(np.round, np.around)
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    rounded = _round(_as_strong(a), as_index(decimals))
    return rounded if out is None else np.positive(rounded, out)


@specialized
def _round(a: Any, decimals: Any) -> Any:
    if a.dtype.kind == "b":
        raise NotImplementedError("rounding bools gives float16")
    if a.dtype.kind != "f" and decimals >= 0:
        return (
            copied(a, None, "K")[()] if type(a) is np.ndarray and NUMPY_VERSION >= (2, 4) else a[()]
        )
    dtype = a.dtype if a.dtype.kind == "f" else np.dtype(float)
    power = 1.0
    for _ in range(abs(decimals)):
        power *= 10.0
    scale = cast(power, dtype)

    def kernel(x: Any) -> Any:
        if decimals < 0:
            return intrinsic("rint", x / scale) * scale
        return intrinsic("rint", x * scale) / scale

    if decimals == 0 or a.ndim < 2:
        return elementwise(kernel, (dtype, a.dtype), (a,))
    is_fortran = a.flags.f_contiguous and not a.flags.c_contiguous
    out = np.empty(a.shape, a.dtype, "F") if is_fortran else np.empty(a.shape, a.dtype)
    return elementwise(kernel, (dtype, a.dtype), (a,), out)


@models(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)


@models(np.isposinf)
def isposinf(x: Any, out: Any = None) -> Any:
    return np.equal(x, math.inf, out=out)


@models(np.isneginf)
def isneginf(x: Any, out: Any = None) -> Any:
    return np.equal(x, -math.inf, out=out)


@models(np.nan_to_num)
@takes_array
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    out = copied(x, None, "K") if copy else x
    if x.dtype.kind == "f":
        largest = np.finfo(x.dtype).max
        high = cast(largest if posinf is None else posinf, x.dtype)
        low = cast(-largest if neginf is None else neginf, x.dtype)
        for index in indices(x.shape):
            item = load(x, *index)
            finite = select(item == math.inf, high, select(item == -math.inf, low, item))
            store(out, select(item != item, cast(nan, x.dtype), finite), *index)
    return out if out.ndim else load(out)


@models(np.isclose)
@specialized
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y = as_operand(a), as_operand(b)
    for y in cases(y):  # noqa: B020
        if type(y) in (int, float, bool):
            y = cast(y, float)
        else:
            y = y.astype(result_dtype(sample(y), 1.0), copy=False)
        close = np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
        return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@models(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@models(np.array_equal)
@specialized
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    if a1 is None or a2 is None:
        return a1 is None and a2 is None
    try:
        a, b = as_array(a1), as_array(a2)
    except ValueError:  # A sequence is ragged.
        return False
    return _all_equal(a, b, equal_nan)


@specialized
def _all_equal(a: Any, b: Any, equal_nan: Any) -> bool:
    if a.ndim != b.ndim:
        return False
    for axis in unrolled(range(a.ndim)):
        if a.shape[axis] != b.shape[axis]:
            return False
    if a.ndim > 1:
        shape, first, second = merged(a.shape, a.strides, b.strides)
        a, b = view(a, shape, first), view(b, shape, second)
    for index in indices(a.shape):
        x, y = load(a, *index), load(b, *index)
        if x != y and not (equal_nan and x != x and y != y):
            return False
    return True


@models(np.diff)
@takes_array
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if a.ndim and n == 0:
        return a
    if a.ndim and n < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    if a.ndim == 0:
        raise NotImplementedError("these arguments")
    at = as_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        a = np.concatenate((*_edge(a, prepend, at), a, *_edge(a, append, at)), at)
    before = (slice(None),) * at
    for _ in unrolled(range(n)) if is_constant(n) else range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(None, -1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


def _edge(a: Any, given: Any, axis: int) -> Shape:
    if given is None:
        return ()
    if isinstance(given, NUMBERS):
        return (np.full((*a.shape[:axis], 1, *a.shape[axis + 1 :]), given),)
    return (given,)


@models(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    return _interp(np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float), left, right)


@specialized
def _interp(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    if xp.ndim != 1 or fp.ndim != 1:
        raise NotImplementedError("the points are not vectors")
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length.")
    if len(xp) == 0:
        raise ValueError("array of sample points is empty")
    out = allocate(x.shape, float)
    below = fp[0] if left is None else cast(left, np.float64)
    above = fp[-1] if right is None else cast(right, np.float64)
    guess = 0
    for index in indices(x.shape):
        at = load(x, *index)
        if at != at and len(xp) > 1:
            value = at
        elif at > xp[-1]:
            value, guess = above, len(xp)
        elif at < xp[0]:
            value, guess = below, -1
        else:
            guess = _interval(at, xp, guess)
            value = _between(at, xp, fp, guess)
        store(out, value, *index)
    return out if out.ndim else load(out)


def _interval(x: Any, xp: Any, guess: int) -> int:
    """NumPy's search, whose steps show if the points are not in order."""
    low, high = 0, len(xp)
    if high <= 4:
        while low + 1 < high and x >= xp[low + 1]:
            low += 1
        return low
    guess = max(min(guess, high - 3), 1)
    if x < xp[guess]:
        if x >= xp[guess - 1]:
            return guess - 1
        high = guess - 1
        if guess > 8 and x >= xp[guess - 8]:
            low = guess - 8
    elif x < xp[guess + 1]:
        return guess
    elif x < xp[guess + 2]:
        return guess + 1
    else:
        low = guess + 2
        if guess < high - 9 and x < xp[guess + 8]:
            high = guess + 8
    while low < high:
        middle = (low + high) >> 1
        if x >= xp[middle]:
            low = middle + 1
        else:
            high = middle
    return low - 1


def _between(x: Any, xp: Any, fp: Any, j: int) -> Any:
    if j == len(xp) - 1 or xp[j] == x:
        return fp[j]
    slope = (fp[j + 1] - fp[j]) / (xp[j + 1] - xp[j])
    value = multiply_add(slope, x - xp[j], fp[j])
    if value != value:
        value = slope * (x - xp[j + 1]) + fp[j + 1]
    return fp[j] if value != value and fp[j] == fp[j + 1] else value
