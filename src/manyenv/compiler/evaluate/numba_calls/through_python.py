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


class ReturnedList(NamedTuple):
    """A list in a result. It is the changing argument numbered `source`, unless that is -1."""

    items: list[Any]
    source: int


def leaves(value: Any) -> tuple[Any, ...]:
    """What nested tuples hold, in order."""
    if not isinstance(value, tuple):
        return (value,)
    return tuple(leaf for item in value for leaf in leaves(item))


def returned(result: Any, arrays: list[np.ndarray], changed: list[Any]) -> Any:
    if isinstance(result, tuple):
        return tuple.__new__(type(result), [returned(item, arrays, changed) for item in result])
    if type(result) is list:
        source = next((i for i, each in enumerate(changed) if each is result), -1)
        return ReturnedList([returned(item, arrays, []) for item in result], source)
    if type(result) is not np.ndarray:
        return result
    for i, array in enumerate(arrays):
        if may_view(array.dtype, result.dtype) and np.shares_memory(array, result):
            return Returned(result, i, result.ctypes.data - array.ctypes.data, result.strides)
    return Returned(result, -1, 0, result.strides)


def is_list_of_arrays(value: Any) -> bool:
    return type(value) is list and bool(value) and type(value[0]) is np.ndarray


def contents(changed: Any, before: list[Any]) -> Any:
    """`before` has a list's former items. An array that is one of them gets its place as source."""
    if is_list_of_arrays(changed):
        places = {id(item): i for i, item in enumerate(before)}
        return [Returned(item, places.get(id(item), -1), 0, ()) for item in changed]
    if isinstance(changed, np.random.Generator):
        return BitGenerator.to_fields(changed.bit_generator)["_state_"]
    return changed


def _is_empty_list(value: Any) -> bool:
    return type(value) is list and not value


def caller(dispatcher: Any, changing: tuple[int, ...], kinds: Any) -> Callable[..., Any]:
    """It also gives back the arguments at the places `changing` among their `leaves`.

    With `kinds`, the types of the arguments, it takes an empty list, which Numba cannot type.
    """

    def call(*given: Any) -> Any:
        arrays: list[np.ndarray] = []

        def real(value: Any) -> Any:
            if type(value) is ArrayInRow:
                arrays.append(value.as_array())
                return arrays[-1]
            if type(value) is list:
                # In place, since one list may be given twice.
                value[:] = [each.as_array() if type(each) is ArrayInRow else each for each in value]
            is_tuple = isinstance(value, tuple)
            return tuple.__new__(type(value), list(map(real, value))) if is_tuple else value

        args = list(map(real, given))
        function = dispatcher
        if kinds and len(kinds) == len(args) and any(map(_is_empty_list, args)):
            pairs = zip(kinds, args, strict=True)
            found = (k if _is_empty_list(a) else dispatcher.typeof_pyval(a) for k, a in pairs)
            function = dispatcher.compile(tuple(found))
        changed = [leaves(tuple(args))[i] for i in changing]
        before = [list(each) if type(each) is list else [] for each in changed]
        return returned(function(*args), arrays, changed), tuple(map(contents, changed, before))

    call.__name__ = dispatcher.__name__
    return call


# The rest is compiled, and never runs as Python.


def array_in_row(array: Any) -> ArrayInRow:
    return ArrayInRow(address_of(array), array.dtype, array.shape, array.strides)


def arrays_in_row(arrays: Any) -> list[ArrayInRow]:
    return [array_in_row(array) for array in arrays]


def take_back_arrays(own: Any, copy: Any) -> None:
    own[:] = [own[item.source] if item.source >= 0 else item.copy for item in copy]


def take_back(own: Any, copy: Any) -> None:
    if isinstance(own, np.random.Generator):
        own._bits_._state_[:] = copy  # type: ignore[attr-defined]
    else:
        own[:] = copy


def with_views(given: Any, arrays: Any, changing: Any) -> Any:
    """`arrays` has None for each argument that is never written to, of which a copy will do."""
    for result in cases(given):
        if type(result) is Returned:
            for i in unrolled(range(len(arrays))):
                if arrays[i] is not None and may_view(arrays[i].dtype, result.copy.dtype):  # noqa: SIM102
                    if result.source == i:
                        shape, dtype = result.copy.shape, result.copy.dtype
                        return view(arrays[i], shape, result.strides, result.offset, dtype)
            return result.copy
        if type(result) is ReturnedList:
            for i in unrolled(range(len(changing))):
                if type(changing[i]) is list and result.source == i:
                    return changing[i]
            return [with_views(item, arrays, ()) for item in result.items]
        if not isinstance(result, tuple):
            return result
        items: Any = ()
        for item in unrolled(result):
            items = (*items, with_views(item, arrays, changing))
        return items if type(result) is tuple else type(result)(*items)
    raise AssertionError
