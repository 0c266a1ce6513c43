"""Deques, as ring buffers.

`_size_` items start at the slot `_head_` of `_items_`, whose length is the power of two
`_mask_ + 1`. `_changes_` counts the changes that end an iteration.
"""

import collections
import operator
from collections.abc import Iterator
from typing import Any

from manyenv.compiler.library.equality import ordered_by, same
from manyenv.compiler.library.objects import UNSET, type_name
from manyenv.compiler.library.primitives import Vector, dynamic, move, new, new_vector, resized
from manyenv.compiler.library.registry import methods_of
from manyenv.compiler.library.sequences import LAST, clamped, position

_SMALLEST = 4


def _blank(cls: type, maxlen: Any) -> Any:
    zero, items, mask = dynamic(0), new_vector(_SMALLEST), dynamic(_SMALLEST - 1)
    return new(
        cls, _items_=items, _mask_=mask, _head_=zero, _size_=zero, _changes_=zero, _maxlen_=maxlen
    )


def _checked_limit(maxlen: Any) -> Any:
    if maxlen is None:
        return None
    if not isinstance(maxlen, int):
        raise TypeError("an integer is required")
    if maxlen < 0:
        raise ValueError("maxlen must be non-negative")
    return int(maxlen)


def _slot(ring: Any, index: int) -> Any:
    return (ring._head_ + index) & ring._mask_


def _position(ring: Any, index: Any) -> Any:
    if not hasattr(type(index), "__index__"):
        raise TypeError(f"sequence index must be integer, not '{type_name(type(index))}'")
    return position(index, ring._size_, "deque index out of range")


def _is_full(ring: Any) -> Any:
    maxlen = ring._maxlen_
    return maxlen is not None and dynamic(ring._size_) == maxlen


def _add_slot(ring: Any) -> None:
    """At the right end."""
    size = dynamic(ring._size_)
    if size > ring._mask_:
        items = resized(ring._items_, 2 * size, size)
        move(items, size, 0, ring._head_)
        ring._items_, ring._mask_ = items, 2 * size - 1
    ring._size_ = size + 1


def _note_change(ring: Any) -> None:
    ring._changes_ = dynamic(ring._changes_) + 1


def _remove_at(ring: Any, index: int) -> None:
    size = dynamic(ring._size_) - 1
    for i in range(index, size):
        ring._items_[_slot(ring, i)] = ring._items_[_slot(ring, i + 1)]
    ring._size_ = size
    _note_change(ring)


def _walk(ring: Any, backwards: bool = False) -> Iterator[Any]:
    size, changes = dynamic(ring._size_), ring._changes_
    for i in range(size):
        yield ring._items_[_slot(ring, size - 1 - i if backwards else i)]
        if ring._changes_ != changes and not (backwards and i == size - 1):
            raise RuntimeError("deque mutated during iteration")


def _compare(first: Any, second: Any, compare: Any) -> Any:
    if not isinstance(second, collections.deque):
        return NotImplemented
    return compare([*_walk(first)], [*_walk(second)])


_Ordered: Any = ordered_by(_compare)


@methods_of(collections.deque)
class Deque(_Ordered):
    _items_: Any
    _head_: Any
    _size_: Any
    _mask_: Any

    def __new__(cls, iterable: Any = (), maxlen: Any = None, *args: Any, **kwargs: Any) -> Any:
        is_plain = cls is collections.deque
        return _blank(cls, _checked_limit(maxlen) if is_plain else None)

    def __init__(self, iterable: Any = (), maxlen: Any = None) -> None:
        self._maxlen_ = _checked_limit(maxlen)
        self._size_ = 0
        for item in iterable:
            Deque.append(self, item)

    @property
    def maxlen(self) -> Any:
        return self._maxlen_

    def __len__(self) -> Any:
        return self._size_

    def __iter__(self) -> Iterator[Any]:
        for item in _walk(self):  # noqa: UP028
            yield item

    def __reversed__(self) -> Iterator[Any]:
        for item in _walk(self, True):  # noqa: UP028
            yield item

    def __getitem__(self, index: Any) -> Any:
        return self._items_[_slot(self, _position(self, index))]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._items_[_slot(self, _position(self, index))] = value

    def __delitem__(self, index: Any) -> None:
        _remove_at(self, _position(self, index))

    def append(self, value: Any, /) -> None:
        _note_change(self)
        if not _is_full(self):
            _add_slot(self)
        elif self._size_:
            self._head_ = _slot(self, 1)
        else:
            return
        self._items_[_slot(self, self._size_ - 1)] = value

    def appendleft(self, value: Any, /) -> None:
        _note_change(self)
        if not _is_full(self):
            _add_slot(self)
        if self._size_:
            self._head_ = _slot(self, -1)
            self._items_[self._head_] = value

    def pop(self) -> Any:
        size = dynamic(self._size_)
        if size == 0:
            raise IndexError("pop from an empty deque")
        self._size_ = size - 1
        _note_change(self)
        return self._items_[_slot(self, size - 1)]

    def popleft(self) -> Any:
        size, head = dynamic(self._size_), self._head_
        if size == 0:
            raise IndexError("pop from an empty deque")
        self._size_, self._head_ = size - 1, _slot(self, 1)
        _note_change(self)
        return self._items_[head]

    def extend(self, values: Any, /) -> None:
        for value in [*values] if isinstance(values, collections.deque) else values:
            Deque.append(self, value)

    def extendleft(self, values: Any, /) -> None:
        for value in [*values] if isinstance(values, collections.deque) else values:
            Deque.appendleft(self, value)

    def __iadd__(self, values: Any) -> Any:
        Deque.extend(self, values)
        return self

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, collections.deque):
            name = type_name(type(other))
            raise TypeError(f'can only concatenate deque (not "{name}") to deque')
        return Deque.__iadd__(Deque.copy(self), other)

    def __mul__(self, times: Any) -> Any:
        result = Deque.copy(self)
        Deque.clear(result)
        for _ in range(dynamic(operator.index(times))):
            Deque.extend(result, _walk(self))
        return result

    __rmul__ = __mul__

    def __imul__(self, times: Any) -> Any:
        repeated = [*_walk(self)] * times
        Deque.clear(self)
        return Deque.__iadd__(self, repeated)

    def insert(self, index: Any, value: Any, /) -> None:
        if _is_full(self):
            raise IndexError("deque already at its maximum size")
        size = dynamic(self._size_)
        index = clamped(index, size)
        _add_slot(self)
        for i in range(size, index, -1):
            self._items_[_slot(self, i)] = self._items_[_slot(self, i - 1)]
        self._items_[_slot(self, index)] = value
        _note_change(self)

    def remove(self, value: Any, /) -> None:
        _remove_at(self, Deque.index(self, value))

    def index(self, value: Any, start: Any = 0, stop: Any = LAST, /) -> Any:
        size = dynamic(self._size_)
        for i in range(clamped(start, size), clamped(stop, size)):
            if same(self._items_[_slot(self, i)], value):
                return i
        raise ValueError(f"{value!r} is not in deque")

    def __contains__(self, value: Any) -> Any:
        return any(same(item, value) for item in _walk(self))

    def count(self, value: Any, /) -> Any:
        return sum(1 for item in _walk(self) if same(item, value))

    def clear(self) -> None:
        if dynamic(self._size_):
            self._size_ = 0
            _note_change(self)

    def copy(self: Any) -> Any:
        if self._maxlen_ is None:
            return type(self)(self)
        return type(self)(self, self._maxlen_)

    __copy__ = copy

    def reverse(self) -> None:
        items, last = self._items_, dynamic(self._size_) - 1
        for i in range((last + 1) >> 1):
            a, b = _slot(self, i), _slot(self, last - i)
            items[a], items[b] = items[b], items[a]
        _note_change(self)

    def rotate(self, steps: Any = 1, /) -> None:
        steps, size, items = operator.index(steps), dynamic(self._size_), self._items_
        if size <= 1:
            return
        steps %= size
        if 2 * steps <= size:
            for _ in range(steps):
                self._head_ = _slot(self, -1)
                items[self._head_] = items[_slot(self, size)]
        else:
            for _ in range(size - steps):
                items[_slot(self, size)] = items[self._head_]
                self._head_ = _slot(self, 1)
        _note_change(self)

    def __eq__(self, other: Any) -> Any:
        return _compare(self, other, operator.eq)

    def __ne__(self, other: Any) -> Any:
        return _compare(self, other, operator.ne)

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        items = list(collections.deque.__iter__(obj))
        capacity = max(1 << (len(items) - 1).bit_length(), _SMALLEST)
        vector = Vector(items + [UNSET] * (capacity - len(items)))
        counts = {"_mask_": capacity - 1, "_head_": 0, "_size_": len(items), "_changes_": 0}
        return {"_items_": vector, "_maxlen_": obj.maxlen, **counts}

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        result = collections.deque.__new__(cls) if into is None else into
        slots = [(fields["_head_"] + i) & fields["_mask_"] for i in range(fields["_size_"])]
        items = [fields["_items_"][slot] for slot in slots]
        collections.deque.__init__(result, items, fields["_maxlen_"])
        return result
