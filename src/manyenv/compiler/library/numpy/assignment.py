"""Writing a value to every element of an array."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import as_array, check_cast, copied, copy_elements
from manyenv.compiler.library.numpy.dtypes import NUMBERS, SEQUENCES, coerce, convert
from manyenv.compiler.library.numpy.layout import simplified
from manyenv.compiler.library.numpy.shapes import Compact, broadcasts_to, stretched
from manyenv.compiler.library.primitives import (
    cases,
    cast,
    indices,
    load,
    may_overlap,
    sample,
    store,
    view,
)
from manyenv.compiler.library.registry import models, specialized, static


def fill(a: Any, value: Any) -> None:
    scalar, flat = convert(value, a.dtype), simplified(a)
    for index in indices(flat.shape):
        store(flat, scalar, *index)


@specialized
def assign(target: Any, value: Any) -> None:
    """`target[...] = value`."""
    if type(value) is np.ndarray:
        _assign_array(target, as_array(value))
    elif isinstance(value, SEQUENCES):
        for source in cases(as_array(value, target.dtype)):
            if source.ndim > target.ndim:
                raise ValueError(
                    "setting an array element with a sequence. The requested array would exceed "
                    f"the maximum number of dimension of {target.ndim}."
                )
            _assign_array(target, source)
    else:
        fill(target, value)


def _assign_array(target: Any, source: Any) -> None:
    trimmed, fits = fit(source, target.shape)
    if not fits:
        raise ValueError(
            f"could not broadcast input array from shape {Compact(source.shape)} "
            f"into shape {Compact(target.shape)}"
        )
    copy_elements(target, stretched(apart_from(target, trimmed), target.shape))


def fit(source: Any, shape: Any) -> tuple[Any, Any]:
    """The array less its extra leading axes, and whether it can be assigned to this shape."""
    extra = source.ndim - len(shape)
    if extra <= 0:
        return source, broadcasts_to(source.shape, shape)
    fits = broadcasts_to(source.shape, (1,) * extra + shape)
    return view(source, source.shape[extra:], source.strides[extra:]), fits


def apart_from(target: Any, source: Any) -> Any:
    """The source, or a copy of it, which writing to the target cannot change."""
    return copied(source) if type(source) is np.ndarray and may_overlap(target, source) else source


@models(np.copyto)
@specialized
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if type(dst) is not np.ndarray:
        raise NotImplementedError("`dst` is not an array")
    if isinstance(src, NUMBERS):
        _check_scalar_cast(sample(src), dst.dtype, casting)
        src = cast(src, dst.dtype) if type(src) is float else coerce(src, dst.dtype)
    for source in cases(as_array(src)):
        check_cast(source.dtype, dst.dtype, casting, source.ndim)
        if where is True:
            _assign_array(dst, source)
        else:
            _assign_where(dst, source, as_array(where, np.dtype(bool)))


@specialized
def _assign_where(target: Any, source: Any, mask: Any) -> None:
    check_cast(mask.dtype, np.dtype(bool), "safe", mask.ndim)
    values = copied(target)
    _assign_array(values, source)
    if not broadcasts_to(mask.shape, target.shape):
        raise ValueError(
            f"could not broadcast where mask from shape {Compact(mask.shape)} "
            f"into shape {Compact(target.shape)}"
        )
    mask = stretched(apart_from(target, mask), target.shape)
    for index in indices(target.shape):
        if load(mask, *index):
            store(target, load(values, *index), *index)


@static
def _check_scalar_cast(example: Any, dtype: Any, casting: Any) -> None:
    np.copyto(np.zeros(1, dtype), example, casting=casting)
