"""Dot products, matrix products and norms. For floats they are NumPy's own calls of BLAS."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import as_array, copied, takes_array
from manyenv.compiler.library.numpy.dtypes import promoted
from manyenv.compiler.library.numpy.native import call_dtype_function, call_loop
from manyenv.compiler.library.numpy.shapes import (
    Compact,
    as_axis,
    broadcast_shape,
    moved,
    require_constant,
    stretched,
)
from manyenv.compiler.library.numpy.views import atleast_1d, ravel
from manyenv.compiler.library.primitives import (
    address_of,
    allocate,
    cast,
    indices,
    load,
    store,
    view,
)
from manyenv.compiler.library.registry import models, outlined, specialized
from manyenv.core.numpy_versions import NUMPY_VERSION

_CROSS_SHAPES = ((2,), (3,)) if NUMPY_VERSION < (2, 5) else ((3,),)
_SIGNATURE = "(n?,k),(k,m?)->(n?,m?)"


def _vector_product(a: Any, b: Any) -> Any:
    if a.dtype.kind == "f":
        return _blas_dot(a.dtype, address_of(a), a.strides[0], address_of(b), b.strides[0], len(a))
    total = cast(0, a.dtype)
    for i in range(len(a)):
        total += load(a, i) * load(b, i)
    return total


@outlined
def _blas_dot(dtype: Any, a: int, a_stride: int, b: int, b_stride: int, length: int) -> Any:
    out = allocate((), dtype)
    call_dtype_function("dot", dtype, None, a, a_stride, b, b_stride, address_of(out, True), length)
    return load(out)


def _as_matrix(a: Any, is_left: bool) -> Any:
    if a.ndim > 1:
        return a
    if is_left:
        return view(a, (1, len(a)), (0, a.strides[0]))
    return view(a, (len(a), 1), (a.strides[0], 0))


def _matrix_product(a: Any, b: Any) -> Any:
    """The two have one dtype, and lengths that agree."""
    if a.ndim == b.ndim == 1:
        return _vector_product(a, b)
    left, right = _as_matrix(a, True), _as_matrix(b, False)
    stack, fits = broadcast_shape((left.shape[:-2], right.shape[:-2]))
    if not fits:
        raise ValueError(
            f"operands could not be broadcast together with shapes {Compact(a.shape)} "
            f"{Compact(b.shape)}"
        )
    out = allocate(stack + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ()), a.dtype)
    shape = left.shape[-2], right.shape[-1]
    strides = (
        out.strides[len(stack)] if a.ndim > 1 else 0,
        out.strides[-1] if b.ndim > 1 else 0,
    )
    left = stretched(left, stack + left.shape[-2:])
    right = stretched(right, stack + right.shape[-2:])
    for index in indices(stack):
        x = moved(view(left, left.shape[-2:], left.strides[-2:]), index, left.strides)
        y = moved(view(right, right.shape[-2:], right.strides[-2:]), index, right.strides)
        _multiply_matrices(x, y, moved(view(out, shape, strides), index, out.strides))
    return out


def _multiply_matrices(x: Any, y: Any, out: Any) -> None:
    if out.dtype.kind == "f":
        addresses = address_of(x), address_of(y), address_of(out, True)
        strides = (0, 0, 0, *x.strides, *y.strides, *out.strides)
        call_loop(np.matmul, (out.dtype,) * 3, addresses, (1, *x.shape, y.shape[1]), strides)
        return
    for i, j in indices(out.shape):
        total = cast(0, out.dtype)
        for k in range(len(y)):
            total += load(x, i, k) * load(y, k, j)
        store(out, total, i, j)


@models(np.matmul)
def matmul(a: Any, b: Any) -> Any:
    return _matmul(as_array(a), as_array(b))


@specialized
def _matmul(a: Any, b: Any) -> Any:
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(
            f"matmul: Input operand {1 if a.ndim else 0} does not have enough dimensions (has 0, "
            f"gufunc core with signature {_SIGNATURE} requires 1)"
        )
    inner = b.shape[-2 if b.ndim > 1 else 0]
    if inner != a.shape[-1]:
        raise ValueError(
            "matmul: Input operand 1 has a mismatch in its core dimension 0, with gufunc "
            f"signature {_SIGNATURE} (size {inner} is different from {a.shape[-1]})"
        )
    dtype = promoted(a.dtype, b.dtype)
    return _matrix_product(_converted(a, dtype), _converted(b, dtype))


def _converted(a: Any, dtype: Any) -> Any:
    return a if a.dtype == dtype else copied(a, dtype, "C")


@models(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    product = _dot(as_array(a), as_array(b))
    if out is None:
        return product
    if out.dtype != product.dtype or out.ndim != product.ndim or not out.flags.c_contiguous:
        raise ValueError(
            "output array is not acceptable (must have the right datatype, number of dimensions, "
            "and be a C-Array)"
        )
    if out.shape != product.shape:
        raise ValueError("output array has wrong dimensions")
    out[...] = product
    return out


@specialized
def _dot(a: Any, b: Any) -> Any:
    if a.ndim > 2 or b.ndim > 2:
        raise NotImplementedError("`dot` with more than two axes")
    dtype = promoted(a.dtype, b.dtype)
    if a.ndim == 0 and b.ndim == 0:
        return cast(load(a), dtype) * cast(load(b), dtype)
    if a.ndim == 0 or b.ndim == 0:
        if dtype.kind == "f":
            raise NotImplementedError("`dot` of floats with a scalar")
        return a * b
    if a.shape[-1] != len(b):
        raise ValueError(
            f"shapes {Compact(a.shape)} and {Compact(b.shape)} not aligned: {a.shape[-1]} "
            f"(dim {a.ndim - 1}) != {len(b)} (dim 0)"
        )
    out = _matrix_product(_for_blas(a, dtype), _for_blas(b, dtype))
    if dtype.kind == "f" and a.size == 1 and b.size == 1:
        # NumPy multiplies these two directly, which keeps the sign of a zero.
        single = cast(a.item(), dtype) * cast(b.item(), dtype)
        return np.full_like(out, single) if out.ndim else single
    if dtype.kind == "f" and out.ndim and (_is_single_zero(a) or _is_single_zero(b)):
        # BLAS skips a factor of zero, even beside a NaN.
        out.fill(0)
    return out


def _is_single_zero(a: Any) -> Any:
    return a.size == 1 and a.item() == 0


def _for_blas(a: Any, dtype: Any) -> Any:
    if a.dtype != dtype:
        return copied(a, dtype, "K")
    if dtype.kind != "f":
        return a
    if a.ndim == 1:
        return a if a.strides[0] > 0 else copied(a)
    for axis in (0, 1):
        if a.strides[axis] < 0 or (a.strides[axis] == 0 and a.shape[axis] > 1):
            return copied(a)
    is_vector = a.shape[0] == 1 or a.shape[1] == 1
    return a if is_vector or a.flags.c_contiguous or a.flags.f_contiguous else copied(a)


@models(np.inner)
@takes_array
def inner(a: Any, b: Any) -> Any:
    return dot(a, as_array(b).T)


@models(np.vdot)
@takes_array
def vdot(a: Any, b: Any) -> Any:
    return _vdot(a.reshape(-1), as_array(b).reshape(-1))


@specialized
def _vdot(a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise ValueError(f"cannot reshape array of size {len(b)} into shape ({len(a)},)")
    return _matmul(a, b)


@models(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(ravel(a)[:, None], ravel(b)[None, :], out=out)


@models(np.kron)
@takes_array
def kron(a: Any, b: Any) -> Any:
    return _kron(a, as_array(b))


@specialized
def _kron(a: Any, b: Any) -> Any:
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    ndim = max(a.ndim, b.ndim)
    a, b = a[(None,) * (ndim - a.ndim)], b[(None,) * (ndim - b.ndim)]
    shape: tuple[Any, ...] = ()
    for length in a.shape:
        shape += (length * b.shape[len(shape)],)
    blocks = a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]
    return blocks.reshape(shape)


@models(np.cross)
@takes_array
def cross(a: Any, b: Any) -> Any:
    return _cross(a, as_array(b))


@specialized
def _cross(a: Any, b: Any) -> Any:
    require_constant((a.shape, b.shape), "the shape of a vector")
    if a.shape != b.shape or a.shape not in _CROSS_SHAPES:
        raise NotImplementedError("anything but two vectors of one length")
    dtype = promoted(a.dtype, b.dtype)
    a, b = a.astype(dtype), b.astype(dtype)
    z = a[0] * b[1] - a[1] * b[0]
    if len(a) == 2:
        return np.array(z)
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], z])


@models(np.linalg.norm)
@takes_array
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    require_constant((ord, keepdims), "ord")
    if x.dtype.kind != "f":
        x = x.astype(float)
    if axis is None and (ord is None or (ord, x.ndim) in ((2, 1), ("fro", 2))):
        flat = ravel(x, "K")
        length = np.sqrt(_vector_product(flat, flat))
        return np.full((1,) * x.ndim, length) if keepdims else length
    if (axis is None and x.ndim != 1) or isinstance(ord, str):
        raise NotImplementedError("this norm of a matrix")
    at = as_axis(axis or 0, x.ndim)
    if ord is None or ord == 2:
        return np.sqrt((x * x).sum(at, keepdims=keepdims))
    if ord == 1:
        return abs(x).sum(at, keepdims=keepdims)
    if ord == 0:
        return (x != 0).astype(x.dtype).sum(at, keepdims=keepdims)
    if ord == np.inf:
        return abs(x).max(at, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return abs(x).min(at, keepdims=keepdims)
    powers = abs(x)
    powers **= ord
    total = powers.sum(at, keepdims=keepdims)
    total **= np.reciprocal(ord, dtype=total.dtype)
    return total


@models(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    return _convolve(atleast_1d(a), atleast_1d(v), mode)


@specialized
def _convolve(a: Any, v: Any, mode: Any) -> Any:
    require_constant(mode, "mode")
    dtype = promoted(a.dtype, v.dtype)
    if a.ndim != 1 or v.ndim != 1 or dtype.kind == "f" or mode not in ("full", "same", "valid"):
        raise NotImplementedError("anything but two vectors of ints")
    if len(a) == 0 or len(v) == 0:
        raise ValueError("v cannot be empty" if len(a) else "a cannot be empty")
    full = allocate((len(a) + len(v) - 1,), dtype, True)
    for i, j in indices((len(a), len(v))):
        store(full, load(full, i + j) + cast(load(a, i), dtype) * cast(load(v, j), dtype), i + j)
    margin = min(len(a), len(v)) - 1
    if mode == "same":
        return full[margin // 2 : margin // 2 + len(full) - margin]
    return full if mode == "full" else full[margin : len(full) - margin]
