"""Sets and frozensets. Each operation inserts in the order that CPython's does."""

from collections.abc import Iterator
from typing import Any

from manyenv.compiler.library import set_table as table
from manyenv.compiler.library.hashing import set_hash
from manyenv.compiler.library.primitives import dynamic
from manyenv.compiler.library.registry import methods_of, models, specialized, static

_SETS = (set, frozenset)


def from_items(items: tuple[Any, ...]) -> Any:
    return _made(set, items)


def _made(cls: type, items: Any) -> Any:
    result = table.blank(cls)
    _update(result, items)
    return result


@models(frozenset)
@specialized
def frozenset_(items: Any = (), /) -> Any:
    return items if type(items) is frozenset else _made(frozenset, items)


@static
def _base_of(cls: type) -> type:
    return set if issubclass(cls, set) else frozenset


def _entries(items: Any) -> Iterator[Any]:
    """Each item of any iterable, with its hash."""
    if isinstance(items, _SETS):
        for entry in table.entries(items):  # noqa: UP028
            yield entry
    else:
        for item in items:
            yield item, set_hash(item)


@specialized
def _update(target: Any, items: Any) -> None:
    if isinstance(items, _SETS):
        table.merge(target, items)
        return
    if type(items) is dict:
        table.reserve(target, len(items))
    for item in items:
        table.add(target, item, set_hash(item))


@specialized
def _searchable(key: Any) -> Any:
    return _made(frozenset, key) if isinstance(key, set) else key


def _is_within(first: Any, second: Any) -> Any:
    if first._size_ > second._size_:
        return False
    for key, hashed in table.entries(first):  # noqa: SIM110
        if table.find(second, key, hashed) < 0:
            return False
    return True


def _add_shared(result: Any, source: Any, container: Any) -> None:
    for key, hashed in _entries(source):
        if table.find(container, key, hashed) >= 0:
            table.add(result, key, hashed)


@specialized
def _intersection(first: Any, second: Any) -> Any:
    result = table.blank(_base_of(type(first)))
    if first is second:
        table.merge(result, first)
    elif isinstance(second, _SETS) and second._size_ > first._size_:  # type: ignore[union-attr]
        _add_shared(result, first, second)
    else:
        _add_shared(result, second, first)
    return result


@specialized
def _remove_all(target: Any, items: Any) -> None:
    if target is items:
        table.clear(target)
        return
    for key, hashed in _entries(items):
        table.discard(target, key, hashed)
    if target._fill_ - target._size_ > target._mask_ // 4:
        table.grow(target)


@specialized
def _difference(first: Any, second: Any) -> Any:
    result = table.blank(_base_of(type(first)))
    if (isinstance(second, _SETS) or type(second) is dict) and first._size_ >> 2 <= len(second):
        for key, hashed in table.entries(first):
            if key not in second if type(second) is dict else table.find(second, key, hashed) < 0:
                table.add(result, key, hashed)
    else:
        table.merge(result, first)
        _remove_all(result, second)
    return result


@specialized
def _toggle_all(target: Any, items: Any) -> None:
    if target is items:
        table.clear(target)
        return
    if not isinstance(items, _SETS) and type(items) is not dict:
        items = _made(set, items)
    for key, hashed in _entries(items):
        if not table.discard(target, key, hashed):
            table.add(target, key, hashed)


class AnySet:
    _keys_: Any
    _hashes_: Any
    _mask_: Any
    _size_: Any
    _fill_: Any
    _finger_: Any

    def __len__(self) -> Any:
        return self._size_

    def __iter__(self) -> Iterator[Any]:
        for key, _ in table.entries(self):
            yield key

    def __contains__(self, key: Any) -> Any:
        key = _searchable(key)
        return table.find(self, key, set_hash(key)) >= 0

    def copy(self) -> Any:
        return self if type(self) is frozenset else _made(_base_of(type(self)), self)  # type: ignore[comparison-overlap]

    def union(self, *others: Any) -> Any:
        result = _made(_base_of(type(self)), self)
        for other in others:
            if other is not self:
                _update(result, other)
        return result

    def intersection(self, *others: Any) -> Any:
        result = self if others else _made(_base_of(type(self)), self)
        for other in others:
            result = _intersection(result, other)
        return result

    def difference(self, *others: Any) -> Any:
        if not others:
            return _made(_base_of(type(self)), self)
        result = _difference(self, others[0])
        for other in others[1:]:
            _remove_all(result, other)
        return result

    def symmetric_difference(self, other: Any, /) -> Any:
        result = _made(_base_of(type(self)), other)
        _toggle_all(result, self)
        return result

    def isdisjoint(self, other: Any, /) -> Any:
        return all(table.find(self, key, hashed) < 0 for key, hashed in _entries(other))

    def issubset(self, other: Any, /) -> Any:
        return _is_within(self, other if isinstance(other, _SETS) else _made(set, other))

    def issuperset(self, other: Any, /) -> Any:
        return all(table.find(self, key, hashed) >= 0 for key, hashed in _entries(other))

    def __or__(self, other: Any) -> Any:
        return AnySet.union(self, other) if isinstance(other, _SETS) else NotImplemented

    def __and__(self, other: Any) -> Any:
        return _intersection(self, other) if isinstance(other, _SETS) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return _difference(self, other) if isinstance(other, _SETS) else NotImplemented

    def __xor__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        return AnySet.symmetric_difference(self, other)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        return self._size_ == len(other) and _is_within(self, other)

    def __ne__(self, other: Any) -> Any:
        return not AnySet.__eq__(self, other) if isinstance(other, _SETS) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return _is_within(self, other) if isinstance(other, _SETS) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return _is_within(other, self) if isinstance(other, _SETS) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        return self._size_ < len(other) and _is_within(self, other)

    def __gt__(self, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        return self._size_ > len(other) and _is_within(other, self)

    to_fields = staticmethod(table.to_fields)
    from_fields = staticmethod(table.from_fields)


@methods_of(frozenset)
class FrozenSet(AnySet):
    def __new__(cls, items: Any = (), /) -> Any:
        return _made(cls, items)


@methods_of(set)
class Set(AnySet):
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return table.blank(cls)

    def __init__(self, items: Any = (), /) -> None:
        if self._fill_:
            table.clear(self)
        _update(self, items)

    def add(self, key: Any, /) -> None:
        table.add(self, key, set_hash(key))

    def discard(self, key: Any, /) -> None:
        key = _searchable(key)
        table.discard(self, key, set_hash(key))

    def remove(self, key: Any, /) -> None:
        sought = _searchable(key)
        if not table.discard(self, sought, set_hash(sought)):
            raise KeyError(key)

    def pop(self) -> Any:
        if self._size_ == 0:
            raise KeyError("pop from an empty set")
        slot = dynamic(self._finger_) & self._mask_
        while not table.is_taken(self._hashes_[slot]):
            slot = (slot + 1) & self._mask_
        self._hashes_[slot] = table.REMOVED
        self._size_ = dynamic(self._size_) - 1
        self._finger_ = slot + 1
        return self._keys_[slot]

    def clear(self) -> None:
        table.clear(self)

    def update(self, *others: Any) -> None:
        for other in others:
            _update(self, other)

    def intersection_update(self, *others: Any) -> None:
        result = AnySet.intersection(self, *others)
        self._keys_, self._hashes_, self._mask_ = result._keys_, result._hashes_, result._mask_
        self._size_, self._fill_ = result._size_, result._fill_

    def difference_update(self, *others: Any) -> None:
        for other in others:
            _remove_all(self, other)

    def symmetric_difference_update(self, other: Any, /) -> None:
        _toggle_all(self, other)

    def __ior__(self, other: Any) -> Any:
        return _in_place(self, Set.update, other)

    def __iand__(self, other: Any) -> Any:
        return _in_place(self, Set.intersection_update, other)

    def __isub__(self, other: Any) -> Any:
        return _in_place(self, Set.difference_update, other)

    def __ixor__(self, other: Any) -> Any:
        return _in_place(self, Set.symmetric_difference_update, other)


def _in_place(target: Any, method: Any, other: Any) -> Any:
    if not isinstance(other, _SETS):
        return NotImplemented
    method(target, other)
    return target
