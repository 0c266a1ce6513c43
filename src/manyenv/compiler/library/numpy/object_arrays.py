"""Arrays of objects, such as a grid of cells that are None or hold something."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.shapes import as_shape
from manyenv.compiler.library.primitives import (
    allocate,
    allocate_objects,
    cases,
    indices,
    is_fixed,
    item_classes,
    load_object,
    store,
    store_object,
    view,
)
from manyenv.compiler.library.registry import collects, specialized, static

# By the id of the real function. Each serves where the first argument is such an array.
MODELS: dict[int, Callable[..., Any]] = {}
_models = collects(MODELS)
_OBJECT = np.dtype(object)
_SPELLINGS = (object, np.object_, "O", "object", _OBJECT)


@static
def _is_basic(classes: tuple[type, ...]) -> bool:
    return all(cls in (int, slice) or issubclass(cls, np.integer) for cls in classes)


@specialized
def _part(a: Any, key: Any) -> Any:
    """A view, which has no axes if the key names one element."""
    key = key if isinstance(key, tuple) else (key,)
    if not (is_fixed(key) and _is_basic(item_classes(key))):
        raise NotImplementedError("an array of objects takes only ints and slices as indices")
    # Such a key reads no memory, so an array of numbers can work out the view.
    part = view(a, a.shape, a.strides, 0, np.int64)[(*key, ...)]
    return view(part, part.shape, part.strides, 0, _OBJECT)


@_models(np.ndarray.__getitem__)
def get_item(a: Any, key: Any) -> Any:
    for part in cases(_part(a, key)):
        return part if part.ndim else load_object(part)


@static
def _is_one_element(cls: type) -> bool:
    """NumPy would spread a sequence over the elements, and convert a scalar of its own."""
    return cls is str or not (hasattr(cls, "__len__") or hasattr(cls, "__array__"))


def _check_one_element(value: Any) -> None:
    if not _is_one_element(type(value)):
        raise NotImplementedError("this value for several elements of an array of objects")


@_models(np.ndarray.fill)
def fill(a: Any, value: Any) -> None:
    _check_one_element(value)
    for index in indices(a.shape):
        store_object(a, value, *index)


@_models(np.ndarray.__setitem__)
def set_item(a: Any, key: Any, value: Any) -> None:
    for part in cases(_part(a, key)):
        if part.ndim:
            fill(part, value)
        else:
            store_object(part, value)


@_models(np.ndarray.__iter__)
def iterate(a: Any) -> Iterator[Any]:
    for i in range(len(a)):
        yield get_item(a, i)


@_models(np.ndarray.tolist)
def to_list(a: Any) -> Any:
    return [item if a.ndim == 1 else to_list(item) for item in iterate(a)]


@_models(np.ndarray.copy, np.ndarray.__copy__, np.copy)
def copy(a: Any, /) -> Any:
    out = allocate_objects(a.shape)
    for index in indices(a.shape):
        store_object(out, load_object(a, *index), *index)
    return out


@_models(np.ndarray.flatten)
def flatten(a: Any, /) -> Any:
    return view(copy(a), (a.size,), (a.itemsize,))


def _compared(a: Any, other: Any, test: Any) -> Any:
    _check_one_element(other)
    out = allocate(a.shape, np.bool_)
    for index in indices(a.shape):
        store(out, bool(test(load_object(a, *index), other)), *index)
    return out


@_models(np.ndarray.__eq__)
def equal(a: Any, other: Any) -> Any:
    return _compared(a, other, operator.eq)


@_models(np.ndarray.__ne__)
def not_equal(a: Any, other: Any) -> Any:
    return _compared(a, other, operator.ne)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    for lengths in cases(as_shape(shape)):
        fill(out := allocate_objects(lengths), fill_value)
        return out


def _empty(shape: Any, dtype: Any) -> Any:
    return _full(shape, None)


def _zeros(shape: Any, dtype: Any) -> Any:
    return _full(shape, 0)


def maker_for(function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    """The model of a call that makes such an array, if it is one."""
    is_full = function is np.full
    if not (is_full or function is np.empty or function is np.zeros):
        return None
    dtype = keywords.get("dtype", args[1 + is_full] if len(args) > 1 + is_full else None)
    if is_full and dtype is None:
        return _full if keywords.get("fill_value", args[-1] if args else 0) is None else None
    if not isinstance(dtype, type | str | np.dtype) or dtype not in _SPELLINGS:
        return None
    return _full if is_full else _empty if function is np.empty else _zeros
