"""`a.tobytes()`, which envs use as the key of a state in a set or a dict."""

import functools
from typing import Any, NoReturn

import numpy as np

from manyenv.compiler.library.hashing import hash_of_memory
from manyenv.compiler.library.numpy.views import flatten
from manyenv.compiler.library.primitives import lookup, record, view


def _refuse(*args: Any) -> NoReturn:
    raise NotImplementedError("the bytes of an array can only be compared and hashed")


def _data_of(data: bytes) -> Any:
    return np.frombuffer(data, np.uint8).copy()


# One array for each constant, as the evaluator knows arrays by their identity.
_constant_data = functools.cache(_data_of)


class ArrayBytes:
    _stands_for_ = bytes
    _data: Any

    def __len__(self) -> int:
        return len(self._data)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, ArrayBytes):
            return np.array_equal(self._data, other._data)
        if not isinstance(other, bytes):
            return NotImplemented
        return np.array_equal(self._data, lookup(_constant_data, other))

    def __ne__(self, other: Any) -> Any:
        return not self == other

    def __hash__(self) -> int:
        return hash_of_memory(self._data)

    def __copy__(self, *memo: Any) -> Any:
        return self

    __deepcopy__ = __copy__
    __getattr__ = __getitem__ = __iter__ = __contains__ = __repr__ = __str__ = __format__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse

    @staticmethod
    def to_python(fields: dict[str, Any]) -> bytes:
        return fields["_data"].tobytes()

    @staticmethod
    def from_python(data: bytes) -> dict[str, Any]:
        return {"_data": _data_of(data)}


def tobytes(a: Any, order: Any = "C") -> Any:
    return record(ArrayBytes, _data=view(flatten(a, order), (a.nbytes,), (1,), 0, np.uint8))
