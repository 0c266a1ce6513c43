"""Functions that make an array from a shape or a range."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.assignment import copyto
from manyenv.compiler.library.numpy.conversion import as_array, takes_array
from manyenv.compiler.library.numpy.dtypes import NUMBERS, as_dtype, convert, result_dtype
from manyenv.compiler.library.numpy.fusing import multiply_add
from manyenv.compiler.library.numpy.layout import allocate_like, allocate_ranked, fixed_ranks
from manyenv.compiler.library.numpy.shapes import as_index, as_shape
from manyenv.compiler.library.primitives import allocate, cases, cast, intrinsic, sample, store
from manyenv.compiler.library.registry import models, specialized, static


# What `empty` holds is arbitrary in NumPy. Zeros keep a row from seeing another's data.
@models(np.zeros, np.empty)
@specialized
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _new(shape, dtype, order, True)


def _new(size: Any, dtype: Any, order: Any, zeroed: bool) -> Any:
    shape = as_shape(size)
    return allocate_ranked(shape, as_dtype(dtype, float), fixed_ranks(len(shape), order), zeroed)


@models(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return full(shape, 1.0, dtype, order)


@models(np.full)
@specialized
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    for value in cases(as_array(fill_value) if dtype is None else fill_value):
        out = _new(shape, value.dtype if dtype is None else dtype, order, False)
        copyto(out, value, "unsafe")
        return out


@models(np.zeros_like, np.empty_like)
@takes_array
def zeros_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    if shape is None:
        return allocate_like(a, as_dtype(dtype, a.dtype), order, True)
    if a.ndim > 1 and order != "C":
        raise NotImplementedError("`shape` with an array of several axes")
    return zeros(shape, as_dtype(dtype, a.dtype))


@models(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, order, shape=shape)


@models(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    out = zeros_like(a, dtype, order, shape=shape)
    copyto(out, fill_value, "unsafe")
    return out


@models(np.eye)
@specialized
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    out = zeros((N, N if M is None else M), dtype)
    k = as_index(k)
    for i in range(max(-k, 0), min(out.shape[0], out.shape[1] - k)):
        store(out, 1, i, i + k)
    return out


@models(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@models(np.arange)
@specialized
def arange(start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    step = 1 if step is None else step
    dtype = _range_dtype(sample(start), sample(stop), sample(step), dtype)
    if isinstance(step, int) and isinstance(start, int) and isinstance(stop, int):
        if step == 0:
            raise ZeroDivisionError("division by zero")
        length = -((start - stop) // step)
    else:
        ratio = cast((stop - start) / step, float)
        if ratio != ratio:
            raise ValueError("arange: cannot compute length")
        if abs(ratio) >= 2.0**63:
            raise ValueError("Maximum allowed size exceeded")
        length = cast(intrinsic("ceil", ratio), int)
    out = allocate((max(length, 0),), dtype)
    if length > 0:
        first = convert(start, dtype)
        store(out, first, 0)
        if length > 1:
            second = convert(start + step, dtype)
            store(out, second, 1)
            for i in range(2, length):
                store(out, multiply_add(cast(i, dtype), second - first, first), i)
    return out


@static
def _range_dtype(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    if not all(isinstance(x, NUMBERS) for x in (start, stop, step)):
        raise NotImplementedError("the bounds of `arange` are not numbers")
    if isinstance(start, np.unsignedinteger) or isinstance(step, np.unsignedinteger):
        raise NotImplementedError("an unsigned start or step")
    found = as_dtype(np.arange(start, stop, step, dtype=as_dtype(dtype)).dtype)
    if found.kind == "b":
        raise NotImplementedError("a range of bools")
    return found


@models(np.linspace)
@specialized
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None
) -> Any:
    if not isinstance(start, NUMBERS) or not isinstance(stop, NUMBERS):
        raise NotImplementedError("the ends of `linspace` are not numbers")
    num = as_index(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    inexact = result_dtype(sample(start), sample(stop), 1.0)
    first, last = convert(start, inexact), convert(stop, inexact)
    out = allocate((num,), as_dtype(dtype, inexact))
    parts = num - 1 if endpoint else num
    span = last - first
    step = span / parts if parts > 0 else span
    for i in range(num):
        if endpoint and i == parts and i > 0:
            x = last
        elif step == 0 and parts > 0:
            x = cast(i, inexact) / parts * span + first
        else:
            x = cast(i, inexact) * step + first
        store(out, intrinsic("floor", x) if out.dtype.kind in "iu" else x, i)
    return out
