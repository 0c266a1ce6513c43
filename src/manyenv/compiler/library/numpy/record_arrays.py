"""Temporary arrays of records, held as one array for each field. They can only be indexed."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from manyenv.compiler.library.primitives import constants, record, unrolled
from manyenv.compiler.library.registry import static


def makes_records(function: Any, args: Any) -> bool:
    is_making = function is np.zeros or function is np.empty
    return is_making and any(isinstance(arg, np.dtype) and arg.names for arg in args)


def zeros(shape: Any, dtype: Any) -> Any:
    arrays: Any = ()
    for kind in unrolled(_dtypes_of(dtype)):
        arrays = (*arrays, np.zeros(shape, kind))
    return record(Records, _dtype=dtype, _arrays=arrays)


@static
def _dtypes_of(dtype: np.dtype) -> tuple[np.dtype, ...]:
    kinds = tuple(dtype[name] for name in dtype.names or ())
    if any(kind.kind not in "biuf" for kind in kinds):
        raise NotImplementedError("a record with a field that is not one number")
    return kinds


def _refuse(*args: Any) -> NoReturn:
    raise NotImplementedError("an array of records can only be indexed and looped over")


class Records:
    """With no axes it is one record, which is a view as NumPy's is."""

    stands_for = np.ndarray
    _dtype: Any
    _arrays: Any
    _names = property(lambda self: self._dtype.names)

    @staticmethod
    def to_python(fields: dict[str, Any]) -> Any:
        array = np.zeros(fields["_arrays"][0].shape, fields["_dtype"])
        for name, field in zip(array.dtype.names or (), fields["_arrays"], strict=True):
            array[name] = field
        return array if array.ndim else array[()]

    @staticmethod
    def from_python(array: Any) -> dict[str, Any]:
        arrays = tuple(array[name].copy() for name in array.dtype.names or ())
        return {"_dtype": array.dtype, "_arrays": arrays}

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            field = self._field(key)
            return field if field.ndim else field[()]
        if self._arrays[0].ndim == 0:
            _refuse()
        index, arrays = key if isinstance(key, tuple) else (key,), ()
        for array in unrolled(self._arrays):
            arrays = (*arrays, array[(*index, ...)])  # type: ignore[assignment]
        return record(Records, _dtype=self._dtype, _arrays=arrays)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, str):
            _refuse()
        self._field(key)[...] = value

    def _field(self, key: Any) -> Any:
        for name in constants(key):
            if name not in self._names:
                raise ValueError(f"no field of name {name}")
            return self._arrays[self._names.index(name)]

    def __len__(self) -> int:
        return len(self._arrays[0]) if self._arrays[0].ndim else len(self._names)

    def __iter__(self) -> Iterator[Any]:
        if self._arrays[0].ndim == 0:
            _refuse()
        for i in range(len(self)):
            yield self[i]

    __getattr__ = __eq__ = __ne__ = __bool__ = __repr__ = __str__ = _refuse
