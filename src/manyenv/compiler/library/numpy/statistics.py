"""Means, variances and their kin, in the steps that NumPy takes."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import as_array, takes_array
from manyenv.compiler.library.numpy.reductions import reduce, reduced_count
from manyenv.compiler.library.numpy.shapes import as_axis, other_axes
from manyenv.compiler.library.primitives import cases, cast, sample
from manyenv.compiler.library.registry import models, static


def _divided(total: Any, count: Any) -> Any:
    divisor = cast(count, np.float64)
    if type(total) is np.ndarray:
        return np.true_divide(total, divisor, out=total, casting="unsafe")
    return cast(total / divisor, type(total))


def _sum_dtype(a: Any, dtype: Any) -> Any:
    return np.float64 if dtype is None and a.dtype.kind != "f" else dtype


@models(np.mean)
@takes_array
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    total = reduce(np.add, a, axis, _sum_dtype(a, dtype), out, keepdims)
    return _divided(total, reduced_count(a.shape, axis))


@models(np.var)
@takes_array
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    deviations = np.asarray(a - mean(a, axis, dtype, None, True))
    np.square(deviations, out=deviations)
    total = reduce(np.add, deviations, axis, _sum_dtype(a, dtype), out, keepdims)
    freedom = reduced_count(a.shape, axis) - ddof
    return _divided(total, freedom if freedom > 0 else 0)


@models(np.std)
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise NotImplementedError("a `dtype` that is not a float")
    return np.sqrt(var(a, axis, dtype, out, ddof, keepdims))


@models(np.average)
@takes_array
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(a, axis)
    for w in cases(as_array(weights)):
        if a.ndim != 1 or w.ndim != 1:
            raise NotImplementedError("`weights` with several axes")
        if len(w) != len(a) and axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if len(w) != len(a):
            raise ValueError(
                "Shape of weights must be consistent with shape of a along specified axis."
            )
        dtype = _weighted_dtype(sample(a), sample(w))
        scale = w.sum(axis, dtype)
        if scale == 0:
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        return np.multiply(a, w, dtype=dtype).sum(axis) / scale


@static
def _weighted_dtype(a: Any, weights: Any) -> Any:
    return np.average(np.ones(1, a.dtype), weights=np.ones(1, weights.dtype)).dtype


@models(np.median)
@takes_array
def median(a: Any, axis: Any = None) -> Any:
    if axis is not None and other_axes((as_axis(axis, a.ndim),), a.ndim):
        if a.ndim > 2:
            raise NotImplementedError("`axis` with more than two axes")
        return np.apply_along_axis(_median, axis, a)
    return _median(a)


def _median(a: Any) -> Any:
    ordered = np.sort(a, axis=None)
    size = len(ordered)
    if a.dtype.kind == "f" and size > 0 and ordered[-1] != ordered[-1]:
        return ordered[-1]
    return mean(ordered[(size - 1) // 2 : size // 2 + 1])


def _without_nan(a: Any, replacement: Any) -> Any:
    return np.nan_to_num(a, True, replacement, np.inf, -np.inf)


@models(np.nansum)
@takes_array
def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(_without_nan(a, 0), axis, dtype, keepdims=keepdims)


@models(np.nanmean)
@takes_array
def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if a.dtype.kind != "f":
        return mean(a, axis, keepdims=keepdims)
    total, count = nansum(a, axis, keepdims=keepdims), np.sum(a == a, axis, keepdims=keepdims)
    return (total / count).astype(a.dtype)
