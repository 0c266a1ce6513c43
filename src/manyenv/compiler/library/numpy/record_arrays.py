"""Structured arrays that compiled code makes, held as bytes with one more axis for a record's own.

A field is a view of those bytes, so strides and sharing are as in NumPy.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from manyenv.compiler.library.numpy.dtypes import NUMBERS, as_dtype
from manyenv.compiler.library.numpy.shapes import as_axis, as_shape, each, product
from manyenv.compiler.library.primitives import (
    constant_array,
    constants,
    is_constant,
    record,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import collects, static

# By the id of the real function. They serve where an argument has or is a structured dtype.
MODELS: dict[int, Callable[..., Any]] = {}
_models = collects(MODELS)


def _refuse(*args: Any) -> NoReturn:
    raise NotImplementedError("this use of a structured array is not compiled")


def _records(data: Any, dtype: Any) -> Any:
    return record(RecordArray if data.ndim > 1 else RecordScalar, _bytes=data, dtype=dtype)


@static
def _checked(dtype: Any) -> np.dtype:
    if not isinstance(dtype, np.dtype) or not dtype.names:
        raise NotImplementedError("a structured array is converted to another dtype")
    for name in dtype.names:
        (_checked if dtype[name].base.names else as_dtype)(dtype[name].base)
    return dtype


@static
def _field_of(dtype: Any, name: Any) -> tuple[Any, ...]:
    """Its dtype, offset, shape and strides within a record."""
    if name not in dtype.names:
        raise ValueError(f"no field of name {name}")
    kind, offset = dtype.fields[name][:2]
    return kind.base, offset, kind.shape, np.empty(kind.shape, kind.base).strides


def _as_bytes(records: Any) -> np.ndarray:
    return np.asarray(records)[..., None].view(np.uint8)


class Records:
    """What an array of records and one record have in common."""

    _bytes: Any
    dtype: Any
    shape = property(lambda self: self._bytes.shape[:-1])
    strides = property(lambda self: self._bytes.strides[:-1])
    ndim = property(lambda self: self._bytes.ndim - 1)
    size = property(lambda self: product(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self._bytes.size)
    held_array = property(lambda self: self._bytes)

    def _field(self, key: Any) -> Any:
        for name in constants(key):
            kind, offset, shape, strides = _field_of(self.dtype, name)
            shape, strides = (*self.shape, *shape), (*self.strides, *strides)
            if kind.names is None:
                return view(self._bytes, shape, strides, offset, kind)
            return _records(view(self._bytes, (*shape, kind.itemsize), (*strides, 1), offset), kind)

    def _assign(self, key: tuple[Any, ...], value: Any) -> None:
        if isinstance(value, Records) and value.dtype == self.dtype:
            self._bytes[(*key, slice(None))] = value._bytes  # noqa: SLF001
        elif isinstance(value, np.void) and is_constant(value) and value.dtype == self.dtype:
            self._bytes[(*key, slice(None))] = constant_array(_as_bytes, value)
        elif isinstance(value, (tuple, *NUMBERS)):
            names = self.dtype.names
            parts = value if isinstance(value, tuple) else (value,) * len(names)
            if len(parts) != len(names):
                raise ValueError(
                    f"could not assign tuple of length {len(parts)} to structure with "
                    f"{len(names)} fields."
                )
            for i in unrolled(range(len(names))):
                field = self._field(names[i])
                # NumPy makes one record of a tuple, so no part of it spreads over the records.
                if type(field) is np.ndarray and np.ndim(parts[i]) > field.ndim - self.ndim:
                    _refuse()
                field[(*key, *[slice(None)] * (field.ndim - self.ndim))] = parts[i]
        else:
            _refuse()

    def copy(self) -> Any:
        return _records(self._bytes.copy(), self.dtype)

    def __copy__(self, *memo: Any) -> Any:
        return _records(self._bytes.copy("K"), self.dtype)

    __deepcopy__ = __copy__
    __getattr__ = __eq__ = __ne__ = __bool__ = __repr__ = __str__ = __format__ = _refuse


class RecordScalar(Records):
    """It is a view of its array, as NumPy's is."""

    _stands_for_ = np.void

    @staticmethod
    def to_python(fields: dict[str, Any]) -> Any:
        return RecordArray.to_python(fields)[()]

    def __len__(self) -> int:
        return len(self.dtype.names)

    def __getitem__(self, key: Any) -> Any:
        field = self._field(self._name(key))
        return field[()] if type(field) is np.ndarray and not field.ndim else field

    def __setitem__(self, key: Any, value: Any) -> None:
        field = self._field(self._name(key))
        if isinstance(field, Records):
            field._assign((), value)  # noqa: SLF001
        else:
            field[()] = value

    def __iter__(self) -> Iterator[Any]:
        for name in unrolled(self.dtype.names):
            yield self[name]

    def _name(self, key: Any) -> Any:
        if isinstance(key, str):
            return key
        if not isinstance(key, int | np.integer):
            _refuse()
        if not -len(self) <= key < len(self):
            raise IndexError(f"invalid index ({key})")
        return self.dtype.names[key]


class RecordArray(Records):
    _stands_for_ = np.ndarray

    @staticmethod
    def to_python(fields: dict[str, Any]) -> Any:
        return fields["_bytes"].view(fields["dtype"])[..., 0]

    @staticmethod
    def from_python(array: Any) -> dict[str, Any]:
        if not array.dtype.names or array.dtype.hasobject:
            return {}
        if array.base is None:
            return {"_bytes": _as_bytes(array).copy("K"), "dtype": array.dtype}
        # A copy of a view would part it from the array that it shares memory with.
        is_of_bytes = getattr(array.base, "dtype", None) == np.uint8
        return {"_bytes": _as_bytes(array), "dtype": array.dtype} if is_of_bytes else {}

    def __len__(self) -> int:
        return len(self._bytes)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._field(key)
        data = self._bytes[(*self._index(key), slice(None))]
        if data.ndim == 1 and any([item is ... for item in self._index(key)]):  # noqa: C419
            _refuse()
        if data.ndim == 1:
            # One record is a view, even where an index is an array with no axes.
            data = self._bytes[each(operator.index, self._index(key))]
        return _records(data, self.dtype)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str):
            self._field(key)[...] = value
        else:
            self._assign(self._index(key), value)

    def _index(self, key: Any) -> tuple[Any, ...]:
        if isinstance(key, list) and any([isinstance(item, str) for item in key]):  # noqa: C419
            _refuse()
        return key if isinstance(key, tuple) else (key,)

    def __iter__(self) -> Iterator[Any]:
        for i in range(len(self)):
            yield self[i]

    @property
    def T(self) -> Any:
        shape, strides = (*self.shape[::-1], self.itemsize), (*self.strides[::-1], 1)
        return _records(view(self._bytes, shape, strides), self.dtype)

    def reshape(self, *shape: Any) -> Any:
        lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
        if not lengths:
            _refuse()
        # A field gives NumPy's error, in which the lengths count records.
        lengths = self._bytes[..., 0].reshape(lengths).shape
        return _records(self._bytes.reshape(*lengths, self.itemsize), self.dtype)

    def ravel(self) -> Any:
        return _records(np.ascontiguousarray(self._bytes), self.dtype).reshape(self.size)

    def flatten(self) -> Any:
        return self.copy().reshape(self.size)


@_models(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any) -> Any:
    lengths = as_shape(shape)
    if not lengths:
        _refuse()
    return _records(np.zeros((*lengths, _checked(dtype).itemsize), np.uint8), dtype)


@_models(np.zeros_like, np.empty_like)
def zeros_like(a: Any) -> Any:
    return _records(np.zeros_like(_bytes_of(a, a.dtype)), a.dtype)


@_models(np.copy)
def copy(a: Any) -> Any:
    return a.__copy__()


_models(np.shape)(lambda a: a.shape)
_models(np.size)(lambda a: a.size)


@_models(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0) -> Any:
    dtype, at = arrays[0].dtype, as_axis(axis, arrays[0].ndim)
    return _records(np.concatenate(each(_bytes_of, arrays, dtype), at), dtype)


def _bytes_of(a: Any, dtype: Any) -> Any:
    if type(a) is not RecordArray or a.dtype != dtype:
        _refuse()
    return a._bytes  # noqa: SLF001


@_models(np.ndarray.view)
def view_as_records(a: Any, dtype: Any) -> Any:
    size = _checked(dtype).itemsize
    if a.ndim == 0 or a.dtype.kind not in "iuf" or _has_bools(dtype):
        _refuse()
    if a.shape[-1] != 1 and a.strides[-1] != a.itemsize:
        raise ValueError(
            "To change to a dtype of a different size, the last axis must be contiguous"
        )
    if a.shape[-1] * a.itemsize % size:
        raise ValueError("the size of the dtype must be a divisor of that of the last axis")
    shape = (*a.shape[:-1], a.shape[-1] * a.itemsize // size, size)
    return _records(view(a, shape, (*a.strides[:-1], size, 1), 0, np.uint8), dtype)


@static
def _has_bools(dtype: Any) -> bool:
    """Other bytes than 0 and 1 are not bools to compiled code."""
    return dtype.kind == "b" or any(_has_bools(dtype[name].base) for name in dtype.names or ())
