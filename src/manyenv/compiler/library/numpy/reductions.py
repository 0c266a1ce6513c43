"""Reductions and accumulations along axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy import summation
from manyenv.compiler.library.numpy.advanced_indexing import count_true
from manyenv.compiler.library.numpy.conversion import copied, takes_array
from manyenv.compiler.library.numpy.dtypes import as_dtype, convert
from manyenv.compiler.library.numpy.kernels import kernel_of
from manyenv.compiler.library.numpy.layout import (
    allocate_ranked,
    axis_ranks,
    geometry,
    in_order,
    simplified,
)
from manyenv.compiler.library.numpy.shapes import (
    Shape,
    along,
    as_axes,
    as_axis,
    moved,
    other_axes,
    picked,
    replaced,
    require_constant,
)
from manyenv.compiler.library.numpy.views import ravel
from manyenv.compiler.library.primitives import (
    allocate,
    cast,
    indices,
    is_constant,
    load,
    store,
    view,
)
from manyenv.compiler.library.registry import models, static

_EXTREMES = (np.maximum, np.minimum)


def reduce(
    ufunc: Any,
    a: Any,
    axis: Any,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
) -> Any:
    if out is not None:
        return _into(out, reduce(ufunc, a, axis, dtype, None, keepdims, initial))
    require_constant(keepdims, "keepdims")
    dtype, kernel, start, axes, kept = _plan(ufunc, a.dtype, a.ndim, axis, dtype)
    if initial is not None:
        start = convert(initial, dtype)
    part = along(a, axes) if kept else a
    if start is None and part.size == 0:
        raise ValueError(
            f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        )
    if part.ndim > 1:
        if dtype.kind == "f":
            part = in_order(part, axis_ranks(part.ndim, (geometry(part),)))
        part = simplified(part)
    if not kept and not keepdims:
        return _fold(ufunc, kernel, part, part.size, dtype, start, initial is None)
    ranks = axis_ranks(a.ndim, (geometry(a),))
    run = summation.run_length(a.shape, ranks, axes, kept) if dtype.kind == "f" else 1
    whole = allocate_ranked(replaced(a.shape, axes, 1), dtype, ranks)
    result = along(whole, kept)
    for index in indices(result.shape):
        source = moved(part, index, picked(a.strides, kept))
        store(result, _fold(ufunc, kernel, source, run, dtype, start, initial is None), *index)
    if keepdims:
        return whole[()] if whole.ndim == 0 else whole
    return result


def _into(out: Any, result: Any) -> Any:
    require_constant((out.shape, result.shape), "the shape of `out`")
    if out.dtype != result.dtype or out.shape != result.shape or out.ndim > 1:
        raise NotImplementedError("an `out` that is not a vector of the result's dtype and length")
    out[...] = result
    return out


@static
def _plan(ufunc: Any, source: Any, ndim: int, axis: Any, dtype: Any) -> Any:
    dtype, kernel = _kernel(ufunc, source, dtype)
    if ufunc.identity is None and ufunc not in _EXTREMES:
        raise NotImplementedError(f"{ufunc.__name__} has no identity")
    start = None if ufunc.identity is None else ufunc.reduce(np.zeros(0, source), dtype=dtype)
    axes = () if ndim == 0 and axis in (0, -1) else tuple(sorted(as_axes(axis, ndim)))
    return dtype, kernel, start, axes, other_axes(axes, ndim)


@static
def _kernel(ufunc: Any, source: Any, dtype: Any) -> Any:
    dtype = as_dtype(ufunc.reduce(np.ones(1, source), dtype=as_dtype(dtype)).dtype)
    if (kernel := kernel_of(ufunc, dtype)) is None:
        raise NotImplementedError(f"a reduction with {ufunc.__name__}")
    return dtype, kernel


def _fold(
    ufunc: Any, kernel: Any, part: Any, run: Any, dtype: Any, start: Any, from_identity: bool
) -> Any:
    is_float_sum = dtype.kind == "f" and ufunc is np.add
    if is_float_sum and not (from_identity and summation.is_sequential(part.size, run)):
        return summation.reduce_in_runs(ufunc, part, run, start, 0)
    total = first = cast(load(part, *(0,) * part.ndim), dtype) if start is None else start
    for index in indices(part.shape):
        total = kernel(total, cast(load(part, *index), dtype))
    if dtype.kind == "f" and ufunc in _EXTREMES and not (is_constant(run) and run <= 2):  # noqa: SIM102
        # Only the sign of a zero and the bits of a NaN depend on the order.
        if not (total < 0) | (total > 0) and run > 1:
            return summation.reduce_in_runs(ufunc, part, run, first, 1 if start is None else 0)
    return total


def _with_dtype(ufunc: Any) -> Callable[..., Any]:
    @takes_array
    def model(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
    ) -> Any:
        return reduce(ufunc, a, axis, dtype, out, keepdims, initial)

    return model


def _without_dtype(ufunc: Any) -> Callable[..., Any]:
    @takes_array
    def model(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None
    ) -> Any:
        return reduce(ufunc, a, axis, None, out, keepdims, initial)

    return model


sum_ = models(np.sum)(_with_dtype(np.add))
prod = models(np.prod)(_with_dtype(np.multiply))
amax = models(np.max, np.amax)(_without_dtype(np.maximum))
amin = models(np.min, np.amin)(_without_dtype(np.minimum))
any_ = models(np.any)(_without_dtype(np.logical_or))
all_ = models(np.all)(_without_dtype(np.logical_and))


@models(np.ptp)
@takes_array
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.subtract(amax(a, axis, None, keepdims), amin(a, axis, None, keepdims))


@models(np.count_nonzero)
@takes_array
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if axis is None and not keepdims:
        return cast(count_true(a), _COUNT)
    return reduce(np.add, a.astype(bool, copy=False), axis, np.intp, None, keepdims)


_COUNT = type(np.count_nonzero(()))


def _arg_extreme(name: str, beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def search(vector: Any) -> Any:
        best, found = load(vector, 0), 0
        for i in range(1, len(vector)):
            x = load(vector, i)
            # The first NaN beats everything.
            if beats(x, best) | ((x != x) & (best == best)):
                best, found = x, i
        return cast(found, np.intp)

    @takes_array
    def model(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        require_constant(keepdims, "keepdims")
        is_flat = axis is None or a.ndim == 0
        source = ravel(a) if is_flat and a.ndim != 1 else a
        at = as_axis(0 if axis is None else axis, source.ndim)
        if source.shape[at] == 0:
            raise ValueError(f"attempt to get {name} of an empty sequence")
        kept = other_axes((at,), source.ndim)
        if not kept and not (keepdims and a.ndim):
            return search(source)
        out = allocate(picked(source.shape, kept), np.intp)
        vector = along(source, (at,))
        for index in indices(out.shape):
            store(out, search(moved(vector, index, picked(source.strides, kept))), *index)
        if keepdims:
            return out.reshape((1,) * a.ndim if is_flat else replaced(a.shape, at, 1))
        return out

    return model


argmax = models(np.argmax)(_arg_extreme("argmax", lambda x, best: x > best))
argmin = models(np.argmin)(_arg_extreme("argmin", lambda x, best: x < best))


def accumulate(ufunc: Any, a: Any, axis: Any, dtype: Any, out: Any) -> Any:
    if out is not None:
        return _into(out, accumulate(ufunc, a, axis, dtype, None))
    dtype, kernel = _kernel(ufunc, a.dtype, dtype)
    if axis is None or a.ndim == 0:
        a = ravel(a)
    at = as_axis(0 if axis is None else axis, a.ndim)
    result = copied(a, dtype, "K")
    kept = other_axes((at,), a.ndim)
    first = view(result, (a.shape[at],), (result.strides[at],))
    for index in indices(picked(a.shape, kept)):
        line = moved(first, index, picked(result.strides, kept))
        for i in range(1, len(line)):
            store(line, kernel(load(line, i - 1), load(line, i)), i)
    return result


@models(np.cumsum)
@takes_array
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(np.add, a, axis, dtype, out)


@models(np.cumprod)
@takes_array
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(np.multiply, a, axis, dtype, out)


@models(np.trace)
@takes_array
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return reduce(np.add, a.diagonal(offset, axis1, axis2), -1, dtype)


def reduced_count(shape: Shape, axis: Any) -> Any:
    count = 1
    for length in picked(shape, as_axes(axis, len(shape))):
        count *= length
    return count
