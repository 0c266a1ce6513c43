"""`concatenate`, and the functions that are built on it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy import text_arrays
from manyenv.compiler.library.numpy.conversion import as_array, copy_elements, takes_array
from manyenv.compiler.library.numpy.dtypes import SEQUENCES, as_dtype
from manyenv.compiler.library.numpy.layout import (
    allocate_ranked,
    axis_ranks,
    geometry,
    is_in_c_order,
    ranks_from_table,
)
from manyenv.compiler.library.numpy.shapes import Shape, as_axis, each, replaced, section
from manyenv.compiler.library.numpy.views import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    expand_dims,
    ravel,
)
from manyenv.compiler.library.primitives import (
    allocate,
    cases,
    get_field,
    is_fixed,
    item_classes,
    store,
    unrolled,
)
from manyenv.compiler.library.registry import models, specialized, static


@specialized
def _join(
    parts: Any, prepare: Callable[..., Any], axis: Any, dtype: Any, casting: Any = "same_kind"
) -> Any:
    """An `axis` of None is the second if the parts have several, and the first if not."""
    _require_sequence(parts)
    if len(parts) == 0:
        raise ValueError("need at least one array to concatenate")
    if is_fixed(parts):
        parts, prepare = each(prepare, parts), _same
    for first in cases(prepare(parts[0])):
        if first.ndim == 0:
            raise ValueError("zero-dimensional arrays cannot be concatenated")
        at = as_axis(min(first.ndim - 1, 1) if axis is None else axis, first.ndim)
        total, found, number, in_c_order = 0, as_dtype(dtype, first.dtype), 0, True
        for part in parts:
            for a in cases(prepare(part)):
                if a.ndim > 1 or first.ndim > 1 or a.ndim == 0:
                    _check_shapes(first, a, at, number)
                    in_c_order &= is_in_c_order(a)
                found = _common_dtype(found, a.dtype, dtype is None, casting)
                total += a.shape[at]
            number += 1  # noqa: SIM113
        ranks = (*range(first.ndim),) if in_c_order else _ranks(parts, prepare, first.ndim)
        return _copy_parts(parts, prepare, at, replaced(first.shape, at, total), found, ranks)


def _require_sequence(parts: Any) -> None:
    if not isinstance(parts, SEQUENCES) and type(parts) is not np.ndarray:
        raise NotImplementedError("the arrays to join are not in a sequence")


def _same(a: Any) -> Any:
    return a


def _check_shapes(first: Any, a: Any, axis: int, number: Any) -> None:
    if a.ndim != first.ndim:
        raise ValueError(
            "all the input arrays must have same number of dimensions, but the array at index 0 "
            f"has {first.ndim} dimension(s) and the array at index {number} has {a.ndim} "
            "dimension(s)"
        )
    for k in unrolled(range(a.ndim)):
        if k != axis and a.shape[k] != first.shape[k]:
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match "
                f"exactly, but along dimension {k}, the array at index 0 has size "
                f"{first.shape[k]} and the array at index {number} has size {a.shape[k]}"
            )


@specialized
def _common_dtype(found: Any, dtype: Any, promotes: bool, casting: Any) -> Any:
    return _promote(found, dtype, promotes, casting)


@static
def _promote(found: Any, dtype: Any, promotes: bool, casting: Any) -> Any:
    common = np.promote_types(found, dtype) if promotes else found
    if common == np.int32 and common not in (found, dtype):
        raise NotImplementedError("uint16 with signed ints, where the order of promotion matters")
    if not isinstance(casting, str):
        raise NotImplementedError("`casting` is not a constant")
    np.concatenate([np.zeros(1, dtype)], dtype=common, casting=casting)  # type: ignore[call-overload]
    return common


def _ranks(parts: Any, prepare: Callable[..., Any], ndim: int) -> Shape:
    if is_fixed(parts):
        return axis_ranks(ndim, each(_geometry, parts, ndim), True)
    table = allocate((len(parts), ndim), np.int64)
    for row in range(len(parts)):
        shape, strides, _ = _geometry(prepare(parts[row]), ndim)
        for axis in unrolled(range(ndim)):
            store(table, 0 if shape[axis] == 1 else abs(strides[axis]), row, axis)
    return ranks_from_table(table, True)


@specialized
def _geometry(a: Any, ndim: int) -> Any:
    if a.ndim != ndim:
        raise AssertionError("the ranks were checked")
    return geometry(a)


@specialized
def _copy_parts(parts: Any, prepare: Any, axis: int, shape: Shape, dtype: Any, ranks: Shape) -> Any:
    out = allocate_ranked(shape, dtype, ranks)
    start = 0
    for part in parts:
        for a in cases(prepare(part)):
            if a.ndim != out.ndim:
                raise AssertionError("the ranks were checked")
            copy_elements(section(out, axis, start, a.shape[axis]), a)
            start += a.shape[axis]
    return out


@models(np.concatenate)
def concatenate(
    arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if dtype is None and _holds_text(arrays):
        return text_arrays.join(arrays, axis, False)
    if axis is None:
        return _join(arrays, _flat, 0, dtype, casting)
    return _join(arrays, as_array, axis, dtype, casting)


@specialized
def _holds_text(arrays: Any) -> bool:
    if isinstance(arrays, (list, tuple)):
        items = arrays if is_fixed(arrays) else get_field(arrays, "_items_")
        return text_arrays.TextArray in item_classes(items)
    return isinstance(arrays, text_arrays.TextArray) and arrays.ndim > 1


@specialized
def _flat(part: Any) -> Any:
    if type(part) in (int, float):
        raise NotImplementedError("a Python number with `axis=None`")
    return ravel(part)


@models(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return _join(tup, atleast_1d, None, dtype, casting)


@models(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return _join(tup, atleast_2d, 0, dtype, casting)


@models(np.dstack)
def dstack(tup: Any) -> Any:
    return _join(tup, atleast_3d, 2, None)


@models(np.column_stack)
def column_stack(tup: Any) -> Any:
    return _join(tup, _as_column, 1, None)


@takes_array
def _as_column(a: Any) -> Any:
    return a if a.ndim > 1 else atleast_2d(a).T


@models(np.stack)
@specialized
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    _require_sequence(arrays)
    if len(arrays) == 0:
        raise ValueError("need at least one array to stack")
    if out is None and dtype is None and _holds_text(arrays):
        return text_arrays.join(arrays, axis, True)
    if is_fixed(arrays):
        arrays = each(as_array, arrays)
    for first in cases(as_array(arrays[0])):
        for part in arrays:
            if as_array(part).shape != first.shape:
                raise ValueError("all input arrays must have the same shape")
    if out is None:
        return _join(arrays, lambda part: expand_dims(part, axis), axis, dtype, casting)
    joined = _join(arrays, lambda part: expand_dims(part, axis), axis, out.dtype, casting)
    if joined.shape != out.shape:
        raise ValueError("Output array is the wrong shape")
    copy_elements(out, joined)
    return out


@models(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return _join((arr, values), ravel if axis is None else as_array, axis or 0, None)
