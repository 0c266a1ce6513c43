"""Functions that give another view of the same memory, where NumPy does."""

import functools
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import as_array, copied, takes_array
from manyenv.compiler.library.numpy.dtypes import as_dtype, may_view
from manyenv.compiler.library.numpy.layout import (
    as_vector,
    in_order,
    int_at,
    is_contiguous,
    is_known,
    ranks_for,
    stand_in,
)
from manyenv.compiler.library.numpy.shapes import (
    Compact,
    Shape,
    along,
    as_axes,
    as_axis,
    as_index,
    as_integers,
    as_several,
    broadcasts_to,
    each,
    frozen,
    is_run_time_int,
    other_axes,
    product,
    replaced,
    require_constant,
    stretched,
    with_constant_axis,
)
from manyenv.compiler.library.primitives import allocate, cases, select, unrolled, view
from manyenv.compiler.library.registry import models, outlined, specialized, static


def _packed(a: Any, shape: Shape, stride: Any) -> Any:
    """A view in C order, whose last axis has this stride."""
    strides: Shape = ()
    for length in shape[::-1]:
        strides, stride = (stride, *strides), stride * length
    return view(a, shape, strides)


@models(np.reshape)
@takes_array
def reshape(a: Any, shape: Any, order: Any = "C") -> Any:
    require_constant(order, "order")
    if order not in ("C", "F"):
        raise NotImplementedError("`order` is neither 'C' nor 'F'")
    for wanted in cases(as_integers(shape)):
        lengths = _resolve_shape(wanted, a.size)
        return _reshape(a, lengths) if order == "C" else _reshape(a.T, lengths[::-1]).T


def _resolve_shape(wanted: Shape, size: Any) -> Shape:
    known, unknown = 1, 0
    for length in wanted:
        known *= select(length < 0, 1, length)
        unknown += select(length < 0, 1, 0)
    if unknown > 1:
        raise ValueError("can only specify one unknown dimension")
    if (known == 0 or size % known != 0) if unknown else known != size:
        raise ValueError(f"cannot reshape array of size {size} into shape {_Wanted(wanted)}")
    return each(_length_or, wanted, size // known if unknown else 0)


def _length_or(length: Any, rest: Any) -> Any:
    return rest if length < 0 else length


class _Wanted(Compact):
    __slots__ = ()

    def __str__(self) -> str:
        lengths = list(self.shape)
        while lengths and lengths[0] < 0:
            del lengths[0]
        text = ",".join("newaxis" if length < 0 else str(length) for length in lengths)
        return f"({text},)" if len(self.shape) == 1 else f"({text})"


def _reshape(a: Any, shape: Shape) -> Any:
    if a.ndim < 2:
        return _packed(a, shape, a.strides[0] if a.ndim else a.itemsize)
    if is_contiguous(a.shape, a.strides, a.itemsize):
        return _packed(a, shape, a.itemsize)
    if is_known(a.shape, a.strides, shape):
        strides = _known_view_strides(a.shape, a.strides, a.dtype, shape)
        if strides is not None:
            return view(a, shape, strides)
    else:
        found = allocate((len(shape),), np.int64, True)
        if _find_view_strides(as_vector(a.shape), as_vector(a.strides), as_vector(shape), found):
            return view(a, shape, each(int_at, range(len(shape)), found))
    return _packed(copied(a), shape, a.itemsize)


@static
@functools.cache
def _known_view_strides(shape: Shape, strides: Shape, dtype: Any, wanted: Shape) -> Any:
    original = stand_in(shape, strides, dtype)
    reshaped = original.reshape(wanted)
    return reshaped.strides if np.may_share_memory(original, reshaped) else None


@outlined
def _find_view_strides(shape: Any, strides: Any, wanted: Any, found: Any) -> bool:
    """From the last axis on, share out each stretch of evenly spaced elements among new axes."""
    old, left, stride = len(shape), np.int64(1), np.int64(0)
    for new in range(len(wanted) - 1, -1, -1):
        while left % wanted[new] != 0:
            old -= 1
            if left == 1:
                stride = strides[old]
            elif shape[old] != 1 and strides[old] != stride * left:
                return False
            left *= shape[old]
        found[new] = stride
        left, stride = left // wanted[new], stride * wanted[new]
    return True


@models(np.ravel)
@takes_array
def ravel(a: Any, order: Any = "C") -> Any:
    if a.ndim > 1 and order != "C":
        a = in_order(a, ranks_for(a, order))
    if not is_contiguous(a.shape, a.strides, a.itemsize):
        a = copied(a)
    return view(a, (a.size,), (a.itemsize,))


@takes_array
def flatten(a: Any, order: Any = "C") -> Any:
    if a.ndim > 1 and order != "C":
        a = in_order(a, ranks_for(a, order))
    return view(copied(a), (a.size,), (a.itemsize,))


@static
def _axes_after(function: Any, ndim: int, *args: Any) -> tuple[int, ...]:
    """Where NumPy's function takes each axis from."""
    marked = np.broadcast_to(0, tuple(range(2, ndim + 2)))
    return tuple(length - 2 for length in function(marked, *args).shape)


def _permute(function: Any, a: Any, *args: Any) -> Any:
    require_constant(args, "axes")
    return along(a, _axes_after(function, a.ndim, *each(frozen, args)))


@models(np.transpose)
@takes_array
def transpose(a: Any, axes: Any = None) -> Any:
    return _permute(np.transpose, a, axes)


@models(np.swapaxes)
@takes_array
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    return _permute(np.swapaxes, a, axis1, axis2)


@models(np.moveaxis)
@takes_array
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    return _permute(np.moveaxis, a, source, destination)


@models(np.flip)
@takes_array
def flip(m: Any, axis: Any = None) -> Any:
    if is_run_time_int(axis):
        return with_constant_axis(lambda known: flip(m, known), axis, m.ndim)
    for at in as_axes(frozen(axis), m.ndim):
        stride = m.strides[at]
        last = select(m.shape[at] > 0, m.shape[at] - 1, 0)
        m = view(m, m.shape, replaced(m.strides, at, -stride), last * stride)
    return m if m.ndim else m[()]


@models(np.flipud)
@takes_array
def flipud(m: Any) -> Any:
    if m.ndim < 1:
        raise ValueError("Input must be >= 1-d.")
    return flip(m, 0)


@models(np.fliplr)
@takes_array
def fliplr(m: Any) -> Any:
    if m.ndim < 2:
        raise ValueError("Input must be >= 2-d.")
    return flip(m, 1)


@models(np.rot90)
@takes_array
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    require_constant(axes, "axes")
    axes = frozen(axes)
    _axes_after(np.rot90, m.ndim, 1, axes)
    k = (k if isinstance(k, (float, np.floating)) else as_index(k)) % 4
    if k == 0:
        return m
    if k == 2:
        return flip(m, axes)
    return swapaxes(flip(m, axes[1]) if k == 1 else flip(m, axes[0]), axes[0], axes[1])


@models(np.squeeze)
@takes_array
def squeeze(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        axes = () if a.ndim == 0 and axis in (0, -1) else as_axes(axis, a.ndim)
        for at in axes:
            if a.shape[at] != 1:
                raise ValueError(
                    "cannot select an axis to squeeze out which has size not equal to one"
                )
        return along(a, other_axes(axes, a.ndim))
    return _squeeze_from(a, a.ndim - 1)


def _squeeze_from(a: Any, axis: int) -> Any:
    """A run-time length gives one of two ranks."""
    if axis < 0:
        return a
    if a.shape[axis] == 1:
        return _squeeze_from(along(a, other_axes((axis,), a.ndim)), axis - 1)
    return _squeeze_from(a, axis - 1)


@models(np.expand_dims)
@takes_array
def expand_dims(a: Any, axis: Any) -> Any:
    require_constant(axis, "axis")
    axis = frozen(axis)
    return view(a, _expanded(a.shape, axis, 1), _expanded(a.strides, axis, a.itemsize))


@static
def _expanded(items: Shape, axis: Any, value: int) -> Shape:
    lengths, rest = np.expand_dims(np.zeros((0,) * len(items)), axis).shape, iter(items)
    return tuple(value if length else next(rest) for length in lengths)


@takes_array
def atleast_1d(a: Any) -> Any:
    return a if a.ndim else expand_dims(a, 0)


@takes_array
def atleast_2d(a: Any) -> Any:
    return a if a.ndim > 1 else expand_dims(a, 0 if a.ndim else (0, 1))


@takes_array
def atleast_3d(a: Any) -> Any:
    return a if a.ndim > 2 else expand_dims(a, ((0, 1, 2), (0, 2), 2)[a.ndim])


def _for_each_argument(real: Any, model: Any) -> None:
    models(real)(lambda *arys: model(arys[0]) if len(arys) == 1 else as_several(each(model, arys)))


_for_each_argument(np.atleast_1d, atleast_1d)
_for_each_argument(np.atleast_2d, atleast_2d)
_for_each_argument(np.atleast_3d, atleast_3d)


@models(np.broadcast_to)
@takes_array
def broadcast_to(array: Any, shape: Any) -> Any:
    for lengths in cases(as_integers(shape)):
        if array.ndim > len(lengths):
            raise NotImplementedError("a shape with too few axes")
        for length in lengths:
            if length < 0:
                raise ValueError("all elements of broadcast shape must be non-negative")
        if not broadcasts_to(array.shape, lengths):
            raise ValueError(
                "operands could not be broadcast together with remapped shapes "
                f"[original->remapped]: {Compact(array.shape)}  and requested shape "
                f"{Compact(lengths)}"
            )
        return read_only(stretched(array, lengths))


def read_only(a: Any) -> Any:
    return view(a, a.shape, a.strides, read_only=True)


@models(np.lib.stride_tricks.sliding_window_view)
@takes_array
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    window, shape = as_integers(window_shape), x.shape
    axes = each(as_axis, axis, x.ndim) if isinstance(axis, tuple) else as_axes(frozen(axis), x.ndim)
    if len(window) != len(axes):
        raise NotImplementedError("a window that does not fit the axes")
    for k in unrolled(range(len(axes))):
        if window[k] < 0:
            raise ValueError("`window_shape` cannot contain negative values")
        if window[k] > shape[axes[k]]:
            raise ValueError("window shape cannot be larger than input array shape")
        shape = replaced(shape, axes[k], shape[axes[k]] - window[k] + 1)
    return read_only(view(x, shape + window, x.strides + along(x, axes).strides))


@models(np.diagonal)
@takes_array
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return read_only(writable_diagonal(a, offset, axis1, axis2))


def writable_diagonal(a: Any, offset: Any, axis1: Any, axis2: Any) -> Any:
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    first, second, k = as_axis(axis1, a.ndim), as_axis(axis2, a.ndim), as_index(offset)
    if first == second:
        raise ValueError("axis1 and axis2 cannot be the same")
    row, column = max(-k, 0), max(k, 0)
    length = max(min(a.shape[first] - row, a.shape[second] - column), 0)
    rest = along(a, other_axes((first, second), a.ndim))
    start = row * a.strides[first] + column * a.strides[second] if length else 0
    stride = a.strides[first] + a.strides[second]
    return view(a, (*rest.shape, length), (*rest.strides, stride), start)


@specialized
def reinterpret(a: Any, dtype: Any = None) -> Any:
    """`a.view(dtype)`."""
    dtype = as_dtype(dtype, as_array(a).dtype)
    if dtype.itemsize != a.itemsize or not may_view(a.dtype, dtype):
        raise NotImplementedError("a view as bools, or as a dtype of another size")
    return view(a, a.shape, a.strides, 0, dtype)


@models(np.shape)
@takes_array
def shape_of(a: Any) -> Any:
    return a.shape


@models(np.ndim)
@takes_array
def ndim_of(a: Any) -> Any:
    return a.ndim


@models(np.size)
@takes_array
def size_of(a: Any, axis: Any = None) -> Any:
    return product(a.shape) if axis is None else a.shape[as_axis(axis, a.ndim)]
