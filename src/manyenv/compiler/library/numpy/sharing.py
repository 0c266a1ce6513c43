"""Rarer functions whose result may be their argument, or a view of it.

A call back into Python gets copies, so it could not give that.
"""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import as_array, takes_array
from manyenv.compiler.library.numpy.dtypes import as_dtype, may_view
from manyenv.compiler.library.numpy.layout import extent
from manyenv.compiler.library.numpy.shapes import as_index, as_integers, as_several, each, stretched
from manyenv.compiler.library.primitives import call_out, cases, view
from manyenv.compiler.library.registry import models, specialized


@models(np.real)
@specialized
def real(val: Any) -> Any:
    return as_array(val).real if isinstance(val, (list, tuple)) else val.real


@models(np.imag)
@specialized
def imag(val: Any) -> Any:
    return as_array(val).imag if isinstance(val, (list, tuple)) else val.imag


@models(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None) -> Any:
    array = np.asarray(a, dtype)
    if not np.isfinite(array).all():
        raise ValueError("array must not contain infs or NaNs")
    return array


@models(np.asfortranarray)
@takes_array
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.ascontiguousarray(a.T, dtype).T


@models(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> Any:
    arrays = each(as_array, args)
    total = np.zeros((), bool)
    for array in arrays:
        total = total | np.zeros(array.shape, bool)
    return as_several(each(stretched, arrays, np.shape(total)))


@models(np.lib.stride_tricks.as_strided)
@takes_array
def as_strided(x: Any, shape: Any = None, strides: Any = None) -> Any:
    if shape is None or strides is None:
        raise NotImplementedError("as_strided() without a shape and strides")
    for lengths in cases(as_integers(shape)):
        steps = as_integers(strides)
        if len(steps) != len(lengths):
            raise ValueError("mismatch in length of strides and shape")
        low, high = extent(lengths, steps)
        first, last = extent(x.shape, x.strides)
        if min(lengths) < 0 or (min(lengths) > 0 and (low < first or high > last or not x.size)):
            # NumPy does not check, and the memory beyond may be another row's.
            raise ValueError("as_strided() reaches beyond the array")
        return view(x, lengths, steps)


@models(np.frombuffer)
@specialized
def frombuffer(buffer: Any, dtype: Any = float) -> Any:
    if type(buffer) is not np.ndarray:
        raise NotImplementedError("a buffer that is not an array")
    kind = as_dtype(dtype)
    if not may_view(buffer.dtype, kind):
        raise NotImplementedError("a view as bools, or of them")
    if not buffer.flags.c_contiguous:
        raise ValueError("ndarray is not C-contiguous")
    if buffer.nbytes % kind.itemsize:
        raise ValueError("buffer size must be a multiple of element size")
    return view(buffer, (buffer.nbytes // kind.itemsize,), (kind.itemsize,), 0, kind)


@models(np.linalg.matrix_power)
@takes_array
def matrix_power(a: Any, n: Any) -> Any:
    if as_index(n) == 1 and a.ndim > 1 and a.shape[-1] == a.shape[-2]:
        return a
    return call_out(_matrix_power, a, n)


def _matrix_power(a: Any, n: Any) -> Any:
    return np.linalg.matrix_power(a, n).copy()


_matrix_power.__name__ = "matrix_power"


@models("numpy.polynomial.polyutils:trimseq")
@specialized
def trimseq(seq: Any) -> Any:
    end = len(seq)
    while end > 1 and seq[end - 1] == 0:
        end -= 1
    return seq[:end]
