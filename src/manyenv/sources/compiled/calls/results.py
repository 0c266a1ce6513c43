"""Where compiled code leaves each row's result of a call."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.analysis.values import MACHINE_TYPES
from manyenv.core.copies import own_copy
from manyenv.sources.compiled.calls.recycling import RowArrays

_PYTHON_NUMBERS = (bool, int, float)


class ResultForm(NamedTuple):
    """The results that go in an array: numbers, arrays, or flat lists or tuples of one class."""

    cls: Any  # None if no result does.
    item: type = bool
    shape: tuple[int, ...] = ()


def form_of(example: Any) -> ResultForm:
    cls = type(example)
    if cls in MACHINE_TYPES:
        return ResultForm(cls, cls)
    if cls is np.ndarray and example.dtype.type in MACHINE_TYPES and example.ndim:
        return ResultForm(cls, example.dtype.type, example.shape)
    items = set(map(type, example)) if cls in (list, tuple) else set()
    if len(items) == 1 and items <= MACHINE_TYPES.keys():
        return ResultForm(cls, items.pop(), (len(example),))
    return ResultForm(None)


class CallResults:
    """An array for the results of the expected form. Any other comes through `put_result`."""

    def __init__(self, form: ResultForm, block: range) -> None:
        self._form, self._first = form, block.start
        self._every_row = list(block)
        self._values: np.ndarray = np.zeros((len(block), *form.shape), form.item)
        self.address = self._values.ctypes.data
        self._arrays = RowArrays(self._values)
        self.others: dict[int, Any] = {}
        _BY_ADDRESS[self.address] = self

    def places_of(self, rows: list[int]) -> np.ndarray | None:
        """None for every row in order."""
        return None if rows == self._every_row else np.array(rows, np.int64) - self._first

    def take(self, places: np.ndarray | None) -> list[Any]:
        cls, item, _ = self._form
        values = self._values if places is None else self._values[places]
        results: list[Any]
        if cls is np.ndarray and places is None:
            results = self._arrays.copies()
        elif cls is np.ndarray or item not in _PYTHON_NUMBERS:
            results = list(values)
        else:
            results = values.tolist()
        if cls is tuple or (cls is list and item not in _PYTHON_NUMBERS):
            results = list(map(cls, results))
        if self.others:
            order = range(len(results)) if places is None else places.tolist()
            results = list(map(self.others.get, order, results))
            self.others.clear()
        return results


_BY_ADDRESS: weakref.WeakValueDictionary[int, CallResults] = weakref.WeakValueDictionary()


def put_result(address: int, place: int, value: Any) -> None:
    _BY_ADDRESS[address].others[place] = own_copy(value)
