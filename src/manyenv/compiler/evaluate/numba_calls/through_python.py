"""Calls a Numba function from Python, on the row's own arrays, so that it may write to them."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.library.numpy.dtypes import may_view
from manyenv.compiler.library.numpy.layout import extent
from manyenv.compiler.library.primitives import address_of, cases, unrolled, view
from manyenv.compiler.library.random.bit_generators import BitGenerator


class ArrayInRow(NamedTuple):
    """An array in the row."""

    address: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def as_array(self) -> np.ndarray:
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        low, high = extent(self.shape, self.strides)
        size = high - low + self.dtype.itemsize
        data: Any = (ctypes.c_char * size).from_address(self.address + low)
        return np.ndarray(self.shape, self.dtype, data, -low, self.strides)


class Returned(NamedTuple):
    """An array in a result. It is a view of the argument numbered `source`, unless that is -1."""

    copy: np.ndarray
    source: int
    offset: int
    strides: tuple[int, ...]


def returned(result: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(result, tuple):
        return tuple.__new__(type(result), [returned(item, arrays) for item in result])
    if type(result) is not np.ndarray:
        return result
    for i, array in enumerate(arrays):
        if may_view(array.dtype, result.dtype) and np.shares_memory(array, result):
            return Returned(result, i, result.ctypes.data - array.ctypes.data, result.strides)
    return Returned(result, -1, 0, result.strides)


def contents(changed: Any) -> Any:
    if isinstance(changed, np.random.Generator):
        return BitGenerator.to_fields(changed.bit_generator)["_state_"]
    return changed


def _is_empty_list(value: Any) -> bool:
    return type(value) is list and not value


def caller(dispatcher: Any, changing: tuple[int, ...], kinds: Any) -> Callable[..., Any]:
    """It also gives back the arguments at the places `changing`: lists and generators.

    With `kinds`, the types of the arguments, it takes an empty list, which Numba cannot type.
    """

    def call(*given: Any) -> Any:
        arrays: list[np.ndarray] = []

        def real(value: Any) -> Any:
            if type(value) is ArrayInRow:
                arrays.append(value.as_array())
                return arrays[-1]
            is_tuple = isinstance(value, tuple)
            return tuple.__new__(type(value), list(map(real, value))) if is_tuple else value

        args = list(map(real, given))
        function = dispatcher
        if kinds and len(kinds) == len(args) and any(map(_is_empty_list, args)):
            pairs = zip(kinds, args, strict=True)
            found = (k if _is_empty_list(a) else dispatcher.typeof_pyval(a) for k, a in pairs)
            function = dispatcher.compile(tuple(found))
        return returned(function(*args), arrays), tuple(contents(args[i]) for i in changing)

    call.__name__ = dispatcher.__name__
    return call


# The rest is compiled, and never runs as Python.


def array_in_row(array: Any) -> ArrayInRow:
    return ArrayInRow(address_of(array), array.dtype, array.shape, array.strides)


def take_back(own: Any, copy: Any) -> None:
    if isinstance(own, np.random.Generator):
        own._bits_._state_[:] = copy  # type: ignore[attr-defined]
    else:
        own[:] = copy


def with_views(given: Any, arrays: Any) -> Any:
    """`arrays` has None for each argument that is never written to, of which a copy will do."""
    for result in cases(given):
        if type(result) is Returned:
            for i in unrolled(range(len(arrays))):
                if arrays[i] is not None and may_view(arrays[i].dtype, result.copy.dtype):  # noqa: SIM102
                    if result.source == i:
                        shape, dtype = result.copy.shape, result.copy.dtype
                        return view(arrays[i], shape, result.strides, result.offset, dtype)
            return result.copy
        if not isinstance(result, tuple):
            return result
        items: Any = ()
        for item in unrolled(result):
            items = (*items, with_views(item, arrays))
        return items if type(result) is tuple else type(result)(*items)
    raise AssertionError
