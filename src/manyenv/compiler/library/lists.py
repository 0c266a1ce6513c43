"""Lists. `_capacity_` is the number of slots in `_items_`."""

from typing import Any

from manyenv.compiler.library.equality import same
from manyenv.compiler.library.primitives import (
    Vector,
    dynamic,
    is_constant,
    is_fixed,
    move,
    resized,
    unrolled,
)
from manyenv.compiler.library.registry import methods_of, models, specialized, static
from manyenv.compiler.library.sequences import (
    SHORT,
    Sequence,
    backwards,
    blank,
    check_index,
    clamped,
    copied,
    count_steps,
    item_at,
    position,
    size_of,
    slice_bounds,
    takes_over,
    write_all,
)
from manyenv.compiler.library.sorting import sort_vector


def from_items(items: tuple[Any, ...]) -> Any:
    result = blank(list, len(items))
    vector = result._items_
    if _repeats_one_item(items):
        for i in range(dynamic(len(items))):
            vector[i] = items[0]
    elif len(items) > SHORT and is_constant(items):
        for i in range(dynamic(len(items))):
            vector[i] = items[i]
    else:
        for i in unrolled(range(len(items))):
            vector[i] = items[i]
    return result


@static
def _repeats_one_item(items: Any) -> bool:
    return type(items) is tuple and len(items) > 4 and all(item is items[0] for item in items)


@models(list)
@specialized
def list_(items: Any = (), /) -> Any:
    if type(items) in (list, tuple) and not is_fixed(items):
        return copied(list, items)
    return [*items]


def in_heap(items: Any) -> Any:
    """A new list that may be changed in place, and has a constant length if it can."""
    return copied(list, items if type(items) in (list, tuple) else [*items])


@models(sorted)
@specialized
def sorted_(items: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    result = in_heap(items)
    sort_vector(result._items_, result._size_, key, reverse)
    return result


def _reserve(items: Any, size: int) -> None:
    if size > items._capacity_:
        capacity = dynamic(size + (size >> 1) + 3)
        items._items_ = resized(items._items_, capacity, items._size_)
        items._capacity_ = capacity


def _remove_at(items: Any, index: int) -> None:
    size = dynamic(items._size_) - 1
    if index < size:
        move(items._items_, index, index + 1, size - index)
    items._size_ = size


def _resize_gap(items: Any, start: int, stop: int, count: int) -> None:
    """Replace the items from `start` to `stop` with `count` slots."""
    if stop - start != count:
        size = items._size_ - (stop - start) + count
        _reserve(items, size)
        move(items._items_, start + count, stop, items._size_ - stop)
        items._size_ = size


def _assign_slice(items: Any, span: Any, values: Any) -> None:
    start, stop, step = slice_bounds(span, items._size_)
    values = list_(values)
    count = len(values)
    if step == 1:
        _resize_gap(items, start, max(start, stop), count)
    elif count != (wanted := count_steps(start, stop, step)):
        raise ValueError(
            f"attempt to assign sequence of size {count} to extended slice of size {wanted}"
        )
    for value in values:
        items._items_[start] = value
        start += step


def _delete_slice(items: Any, span: Any) -> None:
    start, stop, step = slice_bounds(span, items._size_)
    count = count_steps(start, stop, step)
    if step == 1:
        _resize_gap(items, start, start + count, 0)
    else:
        for i in range(count):
            _remove_at(items, start + i * step - (i if step > 0 else 0))


@methods_of(list)
class List(Sequence):
    _capacity_: Any

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return blank(cls, 0)

    def __init__(self, items: Any = (), /) -> None:
        self._size_ = 0
        List.extend(self, items)

    def __reversed__(self) -> Any:
        return backwards(self)

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            _assign_slice(self, index, value)
            return
        if type(index) is not int:
            check_index(index, "list")
        self._items_[position(index, self._size_, "list assignment index out of range")] = value

    def __delitem__(self, index: Any) -> None:
        if isinstance(index, slice):
            _delete_slice(self, index)
        else:
            check_index(index, "list")
            _remove_at(self, position(index, self._size_, "list assignment index out of range"))

    def append(self, value: Any, /) -> None:
        size = dynamic(self._size_)
        _reserve(self, size + 1)
        self._items_[size] = value
        self._size_ = size + 1

    def extend(self, values: Any, /) -> None:
        if type(values) is list or type(values) is tuple:
            size, count = dynamic(self._size_), size_of(values)
            _reserve(self, size + count)
            if is_fixed(values):
                write_all(self._items_, size, values)
            else:
                for i in range(dynamic(count)):
                    self._items_[size + i] = item_at(values, i)
            self._size_ = size + count
        else:
            for value in values:
                List.append(self, value)

    def __iadd__(self, values: Any) -> Any:
        if not isinstance(values, (list, tuple)) and takes_over(type(values), "__radd__"):
            return NotImplemented
        List.extend(self, values)
        return self

    def __imul__(self, times: Any) -> Any:
        _assign_slice(self, slice(None), Sequence.__mul__(self, times))
        return self

    def insert(self, index: Any, value: Any, /) -> None:
        index = clamped(index, dynamic(self._size_))
        _resize_gap(self, index, index, 1)
        self._items_[index] = value

    def pop(self, index: Any = -1, /) -> Any:
        size = dynamic(self._size_)
        if size == 0:
            raise IndexError("pop from empty list")
        index = position(index, size, "pop index out of range")
        value = self._items_[index]
        _remove_at(self, index)
        return value

    def remove(self, value: Any, /) -> None:
        for i in range(dynamic(self._size_)):
            if same(self._items_[i], value):
                _remove_at(self, i)
                return
        raise ValueError("list.remove(x): x not in list")

    def clear(self) -> None:
        self._size_ = 0

    def copy(self) -> Any:
        return [*self] if is_fixed(self) else copied(list, self)

    def reverse(self) -> None:
        items, last = self._items_, dynamic(self._size_) - 1
        for i in range((last + 1) >> 1):
            items[i], items[last - i] = items[last - i], items[i]

    def sort(self, *, key: Any = None, reverse: Any = False) -> None:
        sort_vector(self._items_, self._size_, key, reverse)

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        items = Vector(list.__iter__(obj))
        return {"_items_": items, "_size_": len(items), "_capacity_": len(items)}

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        result = list.__new__(cls) if into is None else into
        list.__setitem__(result, slice(None), fields["_items_"][: fields["_size_"]])
        return result
