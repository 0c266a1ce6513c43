"""From numbers and nested sequences to arrays, from one dtype to another, and back."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.dtypes import (
    NUMBERS,
    SEQUENCES,
    as_dtype,
    as_python,
    coerce,
    convert,
    dtype_of_class,
    promoted,
)
from manyenv.compiler.library.numpy.layout import allocate_like, is_contiguous, merged
from manyenv.compiler.library.numpy.shapes import Shape, each, require_constant
from manyenv.compiler.library.primitives import (
    allocate,
    cases,
    indices,
    is_constant,
    is_fixed,
    item_classes,
    load,
    store,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import models, specialized, static
from manyenv.core.numpy_versions import IS_NUMPY_1

_DEEPEST = 6
_LONGEST_FIXED_LIST = 8


class FlatIterator:
    """The base of the model of `a.flat`, which NumPy takes for the flattened array."""

    _array: Any


def present(x: Any) -> Any:
    """A field may be None by its type although the program has tested it, so this is no refusal."""
    return x if is_constant(x) else _not_none(x)


def _not_none(x: Any) -> Any:
    if x is None:
        raise RuntimeError("compiled code cannot give None to NumPy in place of an array")
    return x


def as_array(x: Any, dtype: Any = None) -> Any:
    """An array of any dtype as it is; anything else as a new array, of `dtype` if it is given."""
    return _as_array(present(x), dtype)


@specialized
def _as_array(x: Any, dtype: Any) -> Any:
    if type(x) is np.ndarray:
        as_dtype(x.dtype)
        return x
    if isinstance(x, NUMBERS):
        out = allocate((), dtype_of_class(type(x)) if dtype is None else dtype)
        store(out, coerce(x, out.dtype))
        return out
    if isinstance(x, FlatIterator):
        return x._array.ravel()  # noqa: SLF001
    if not isinstance(x, SEQUENCES):
        raise NotImplementedError("an argument is not an array, a number or a sequence of them")
    if is_constant(x):
        out = np.array(x, dtype)
        as_dtype(out.dtype)
        return out
    if is_fixed(x):
        flat = _flat_dtype(item_classes(x), dtype)
        if flat is not None:
            out = allocate((len(x),), flat)
            i = 0
            for item in x:
                store(out, convert(item, flat), i)
                i += 1  # noqa: SIM113
            return out
    if len(x) == 0:
        return allocate((0,), as_dtype(dtype, float))
    return _from_nested(x, dtype)


def takes_array(model: Callable[..., Any]) -> Callable[..., Any]:
    """The first argument reaches the model as an array, and all are specialized."""
    specialized(model)

    def converting(a: Any, *args: Any, **kwargs: Any) -> Any:
        return model(as_array(a), *args, **kwargs)

    return functools.update_wrapper(converting, model, ("__name__", "__doc__"), ())


@static
def _flat_dtype(classes: tuple[type, ...], dtype: Any) -> Any:
    """The dtype of a sequence of numbers. None if it nests, or if its values decide."""
    if not all(issubclass(cls, NUMBERS) for cls in classes):
        return None
    if dtype is not None:
        return dtype
    found = set(map(dtype_of_class, classes))
    return found.pop() if len(found) == 1 else None


def _from_nested(x: Any, dtype: Any) -> Any:
    for inner in cases(_shape_of(x[0], 1)):
        for found in cases(_dtype_of(x, None, 0) if dtype is None else dtype):
            out = allocate((len(x), *inner), as_dtype(found, float))
            _fill(out, x, ())
            return out


@specialized
def _shape_of(x: Any, depth: int) -> Any:
    if isinstance(x, FlatIterator):
        raise NotImplementedError("a sequence of `flat` iterators")
    if type(x) is np.ndarray:
        return x.shape
    if not isinstance(x, SEQUENCES):
        return ()
    if depth > _DEEPEST:
        raise NotImplementedError("the sequence nests too deeply")
    if len(x) == 0:
        return (0,)
    for inner in cases(_shape_of(x[0], depth + 1)):
        return (len(x), *inner)


@specialized
def _dtype_of(x: Any, found: Any, depth: int) -> Any:
    if type(x) is np.ndarray:
        return promoted(found, x.dtype)
    if not isinstance(x, SEQUENCES):
        return promoted(found, dtype_of_class(type(x)))
    if depth > _DEEPEST:
        raise NotImplementedError("the sequence nests too deeply")
    if len(x) == 0:
        return found
    if not is_fixed(x):
        # With the first item taken ahead, the loop is known to end with some dtype.
        found = _dtype_of(x[0], found, depth + 1)
    for item in x:
        found = _dtype_of(item, found, depth + 1)
    return found


@specialized
def _fill(out: Any, x: Any, index: Shape) -> None:
    depth = len(index)
    if type(x) is np.ndarray:
        if x.ndim != out.ndim - depth:
            _ragged(out, min(depth + x.ndim, out.ndim))
        for axis in unrolled(range(x.ndim)):
            if x.shape[axis] != out.shape[depth + axis]:
                _ragged(out, depth + axis)
        for inner in indices(x.shape):
            store(out, load(x, *inner), *index, *inner)
    elif isinstance(x, SEQUENCES):
        if depth == out.ndim or len(x) != out.shape[depth]:
            _ragged(out, depth)
        i = 0
        for item in x:
            _fill(out, item, (*index, i))
            i += 1  # noqa: SIM113
    elif depth == out.ndim:
        store(out, convert(x, out.dtype), *index)
    else:
        _ragged(out, depth)


def _ragged(out: Any, depth: int) -> None:
    raise ValueError(
        "setting an array element with a sequence. The requested array has an inhomogeneous shape "
        f"after {depth} dimensions. The detected shape was {out.shape[:depth]} + inhomogeneous "
        "part."
    )


def copy_elements(target: Any, source: Any) -> None:
    """The two have one shape and do not overlap."""
    if target.ndim > 1:
        shape, to, origin = merged(target.shape, target.strides, source.strides)
        target, source = view(target, shape, to), view(source, shape, origin)
    for index in indices(target.shape):
        store(target, load(source, *index), *index)


def copied(a: Any, dtype: Any = None, order: Any = "C") -> Any:
    out = allocate_like(a, a.dtype if dtype is None else dtype, order)
    copy_elements(out, a)
    return out


@models(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
    return _array(present(object) if dtype is None else object, as_dtype(dtype), copy, order, ndmin)


@specialized
def _array(object: Any, dtype: Any, copy: Any, order: Any, ndmin: int) -> Any:
    if isinstance(copy, (int, np.bool_)):
        copy = bool(copy)
    if IS_NUMPY_1 and copy is False:
        copy = None  # It meant a copy only if one is needed.
    if isinstance(object, FlatIterator):
        object = as_array(object)
    if object is None and dtype is not None:
        out = allocate((), dtype)
        store(out, convert(None, dtype))
    elif type(object) is np.ndarray:
        out = astype(object, as_dtype(dtype, object.dtype), order, copy=copy is True)
        if copy is False and (order != "K" or out.dtype != object.dtype):
            raise NotImplementedError("`copy=False` with a conversion")
    elif copy is False or order == "F":
        raise NotImplementedError("`copy=False` or `order='F'` with a sequence")
    else:
        out = as_array(object, dtype)
    if ndmin == 0:
        return out
    require_constant(ndmin, "ndmin")
    for one in cases(out):
        return one[(None,) * (ndmin - one.ndim) + (...,)]


@models(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order or "K")


@models(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@models(*([] if IS_NUMPY_1 else [np.astype]))
@specialized
def astype(
    a: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: Any = True
) -> Any:
    a, dtype = as_array(a), as_dtype(dtype, float)
    if casting != "unsafe":
        check_cast(a.dtype, dtype, casting, a.ndim)
    if copy or dtype != a.dtype:
        return copied(a, dtype, order)
    if order == "K" or (order == "C" and is_contiguous(a.shape, a.strides, a.itemsize)):
        return a
    if order != "C":
        raise NotImplementedError("`order` is neither 'C' nor 'K'")
    return copied(a)


@static
def check_cast(source: Any, target: Any, casting: Any, ndim: int) -> None:
    if casting not in ("no", "equiv", "safe", "same_kind", "unsafe"):
        raise NotImplementedError("this `casting`")
    np.zeros((1,) * ndim, source).astype(target, casting=casting)


@models(np.copy)
def copy(a: Any, order: Any = "K") -> Any:
    return array(a, order=order)


@models(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    dtype = as_dtype(dtype)
    items = []
    if count != 0:
        for item in iter:
            items.append(convert(item, dtype))
            if len(items) == count:
                break
    if len(items) < count:
        raise ValueError(
            f"iterator too short: Expected {count} but iterator had only {len(items)} items."
        )
    return as_array(items, dtype)


def to_list(a: Any) -> Any:
    if a.ndim == 0:
        return as_python(load(a))
    if a.ndim == 1 and is_constant(len(a)) and len(a) <= _LONGEST_FIXED_LIST:
        return [*each(_item_as_list, range(len(a)), a)]
    return [_item_as_list(i, a) for i in range(len(a))]


def _item_as_list(i: int, a: Any) -> Any:
    if a.ndim == 1:
        return as_python(load(a, i))
    return to_list(view(a, a.shape[1:], a.strides[1:], i * a.strides[0]))
