"""What lists and tuples share. None of it moves a fixed container to the heap needlessly.

In the heap, both keep their items in the first `_size_` slots of the vector `_items_`.
"""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.equality import ordered_by, same
from manyenv.compiler.library.objects import type_name
from manyenv.compiler.library.primitives import (
    dynamic,
    is_constant,
    is_fixed,
    new,
    new_vector,
    select,
    unrolled,
)
from manyenv.compiler.library.registry import methods_of, static

LAST = 2**63 - 1
# A container up to this long is handled item by item, in straight code.
SHORT = 16


def size_of(items: Any) -> Any:
    """This and the next two ignore a subclass's own methods, as CPython's C code does."""
    return len(items) if is_fixed(items) else items._size_


def item_at(items: Any, index: int) -> Any:
    return items[index] if is_fixed(items) else items._items_[index]


def each(items: Any) -> Any:
    return items if is_fixed(items) else _walk(items)


def _walk(items: Any) -> Iterator[Any]:
    if is_constant(items._size_):
        for i in range(items._size_):
            yield items._items_[i]
    else:
        i = dynamic(0)
        while i < items._size_:
            yield items._items_[i]
            i += 1


class ReversedIterator:
    def __init__(self, items: Any, size: int) -> None:
        self.items, self.index = items, size - 1

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        items, index = self.items, self.index
        is_list = isinstance(items, list)
        if index < 0 or (is_list and index >= list.__len__(items)):
            self.index = -1
            raise StopIteration
        self.index = index - 1
        return list.__getitem__(items, index) if is_list else items[index]


def backwards(items: Any) -> Any:
    if is_fixed(items) and len(items) <= SHORT:
        return unrolled(items[::-1])
    return ReversedIterator(items, size_of(items) if isinstance(items, list) else len(items))


def blank(cls: type, size: int) -> Any:
    """A list or a tuple in the heap, whose items have yet to be written."""
    if cls is tuple:
        return new(tuple, _items_=new_vector(size), _size_=size)
    # A list that has shrunk comes back from Python with less room, so that is no constant.
    return new(cls, _items_=new_vector(size), _size_=size, _capacity_=dynamic(size))


def write_all(vector: Any, start: int, items: Any) -> None:
    for item in each(items):
        vector[start] = item
        start += 1


def copied(cls: type, items: Any) -> Any:
    result = blank(cls, size_of(items))
    write_all(result._items_, 0, items)
    return result


def position(index: Any, size: int, message: str) -> Any:
    """The index counted from the front. It must be in range."""
    if type(index) is not int:
        index = operator.index(index)
    if index < 0:
        index += size
    if not 0 <= index < size:
        raise IndexError(message)
    return index


def clamped(index: Any, size: int) -> Any:
    index = operator.index(index)
    return max(index + size, 0) if index < 0 else min(index, size)


def check_index(index: Any, kind: str) -> None:
    if not hasattr(type(index), "__index__"):
        name = type_name(type(index))
        raise TypeError(f"{kind} indices must be integers or slices, not {name}")


def slice_bounds(span: Any, size: int) -> Any:
    """`span.indices(size)`."""
    step = 1 if span.step is None else _slice_index(span.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, size) if step > 0 else (-1, size - 1)
    start = _bound(span.start, size, low, high, low if step > 0 else high)
    return start, _bound(span.stop, size, low, high, high if step > 0 else low), step


def _bound(index: Any, size: int, low: int, high: int, default: int) -> Any:
    if index is None:
        return default
    index = _slice_index(index)
    if index < 0:
        return select(index + size < low, low, index + size)
    return select(index > high, high, index)


def _slice_index(index: Any) -> Any:
    if not hasattr(type(index), "__index__"):
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    return operator.index(index)


def count_steps(start: int, stop: int, step: int) -> Any:
    """`len(range(start, stop, step))`."""
    if step > 0:
        return (stop - start - 1) // step + 1 if stop > start else 0
    return (start - stop - 1) // -step + 1 if start > stop else 0


@methods_of(slice)
class Slice:
    def indices(self, size: Any, /) -> Any:
        size = operator.index(size)
        if size < 0:
            raise ValueError("length should not be negative")
        return slice_bounds(self, size)


@static
def _base_of(cls: type) -> type:
    return list if issubclass(cls, list) else tuple


def _sliced(items: Any, span: Any) -> Any:
    start, stop, step = slice_bounds(span, size_of(items))
    count = count_steps(start, stop, step)
    result = blank(_base_of(type(items)), count)
    vector = result._items_
    for i in range(count):
        vector[i] = item_at(items, start + i * step)
    return result


def _compare(first: Any, second: Any, compare: Any) -> Any:
    if not isinstance(second, _base_of(type(first))):
        return NotImplemented
    i = 0
    for a in each(first):
        if i >= size_of(second):
            break
        if not same(a, b := item_at(second, i)):
            return compare(a, b)
        i += 1  # noqa: SIM113
    return compare(size_of(first), size_of(second))


def _equal(first: Any, second: Any) -> Any:
    if is_fixed(first) and is_fixed(second) and len(first) == len(second) <= SHORT:
        for i in unrolled(range(len(first))):  # noqa: SIM110
            if not same(first[i], second[i]):
                return False
        return True
    if isinstance(first, list) and size_of(first) != size_of(second):
        return False
    # The fixed one leads, so that its items keep their own types.
    swapped = is_fixed(second) and not is_fixed(first)
    leader, other = (second, first) if swapped else (first, second)
    i, size = 0, size_of(other)
    for item in each(leader):
        if i >= size:
            return False
        if not (same(item_at(other, i), item) if swapped else same(item, item_at(other, i))):
            return False
        i += 1
    return i == size


@static
def takes_over(cls: type, method: str) -> bool:
    """Whether an operand's reflected method runs ahead of concatenation or repetition."""
    return hasattr(cls, method) and cls.__module__ != "builtins"


_Ordered: Any = ordered_by(_compare)


class Sequence(_Ordered):
    _items_: Any
    _size_: Any

    def __len__(self) -> Any:
        return size_of(self)

    def __iter__(self) -> Iterator[Any]:
        for item in each(self):  # noqa: UP028
            yield item

    def __getitem__(self: Any, index: Any) -> Any:
        if isinstance(index, slice):
            return _sliced(self, index)
        if isinstance(self, list):
            if type(index) is not int:
                check_index(index, "list")
            listed: Any = self
            return listed._items_[position(index, listed._size_, "list index out of range")]
        check_index(index, "tuple")
        index = position(index, size_of(self), "tuple index out of range")
        if not is_fixed(self):
            return self._items_[index]
        for i in unrolled(range(len(self) - 1)):
            if index == i:
                return self[i]
        return self[-1]

    def __contains__(self, value: Any) -> Any:
        for item in each(self):  # noqa: SIM110
            if same(item, value):
                return True
        return False

    def count(self, value: Any, /) -> Any:
        found = 0
        for item in each(self):
            if same(item, value):
                found += 1
        return found

    def index(self, value: Any, start: Any = 0, stop: Any = LAST, /) -> Any:
        start, stop, i = clamped(start, size_of(self)), clamped(stop, size_of(self)), 0
        for item in each(self):
            if start <= i < stop and same(item, value):
                return i
            i += 1  # noqa: SIM113
        if isinstance(self, list):
            raise ValueError(f"{value!r} is not in list")
        raise ValueError("tuple.index(x): x not in tuple")

    def __eq__(self, other: Any) -> Any:
        return _equal(self, other) if isinstance(other, _base_of(type(self))) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        if not isinstance(other, _base_of(type(self))):
            return NotImplemented
        return not _equal(self, other)

    def __add__(self, other: Any) -> Any:
        cls = _base_of(type(self))
        if not isinstance(other, cls):
            if takes_over(type(other), "__radd__"):
                return NotImplemented
            kind, name = cls.__name__, type_name(type(other))
            raise TypeError(f'can only concatenate {kind} (not "{name}") to {kind}')
        result = blank(cls, size_of(self) + size_of(other))
        write_all(result._items_, 0, self)
        write_all(result._items_, size_of(self), other)
        return result

    def __mul__(self, times: Any) -> Any:
        if not isinstance(times, np.generic) and takes_over(type(times), "__array_ufunc__"):
            return NotImplemented
        if not hasattr(type(times), "__index__"):
            name = type_name(type(times))
            raise TypeError(f"can't multiply sequence by non-int of type '{name}'")
        times, size = max(operator.index(times), 0), size_of(self)
        result = blank(_base_of(type(self)), size * times)
        vector = result._items_
        for i in range(times):
            write_all(vector, i * size, self)
        return result

    __rmul__ = __mul__
