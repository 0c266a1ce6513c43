"""`heapq`. Items move as in CPython, since the list itself is visible."""

import heapq
import operator
from typing import Any

from manyenv.compiler.library.lists import List
from manyenv.compiler.library.primitives import dynamic
from manyenv.compiler.library.registry import models, outlined


def _is_greater(first: Any, second: Any) -> Any:
    """As in CPython, an item needs only `__lt__`."""
    return second < first


@outlined
def _rise(items: Any, top: int, place: int, precedes: Any) -> None:
    item = items[place]
    while place > top and precedes(item, items[(place - 1) >> 1]):
        items[place] = items[(place - 1) >> 1]
        place = (place - 1) >> 1
    items[place] = item


@outlined
def _sink(items: Any, size: int, top: int, precedes: Any) -> None:
    """The item goes all the way down, and then rises to its place."""
    item, place = items[top], top
    while (child := 2 * place + 1) < size:
        if child + 1 < size and not precedes(items[child], items[child + 1]):
            child += 1
        items[place] = items[child]
        place = child
    items[place] = item
    _rise(items, top, place, precedes)


def _replace_top(heap: Any, item: Any, precedes: Any = operator.lt) -> Any:
    top, heap._items_[0] = heap._items_[0], item
    _sink(heap._items_, heap._size_, 0, precedes)
    return top


def _make_heap(items: Any, precedes: Any) -> None:
    for top in range(dynamic(items._size_) // 2 - 1, -1, -1):
        _sink(items._items_, items._size_, top, precedes)


def _check(heap: Any) -> None:
    if not isinstance(heap, list):
        raise NotImplementedError("a heap that is not a list")


@models(heapq.heappush)
def heappush(heap: Any, item: Any, /) -> None:
    _check(heap)
    List.append(heap, item)
    _rise(heap._items_, 0, heap._size_ - 1, operator.lt)


@models(heapq.heappop)
def heappop(heap: Any, /) -> Any:
    _check(heap)
    if dynamic(heap._size_) == 0:
        raise IndexError("index out of range")
    last = List.pop(heap)
    return _replace_top(heap, last) if heap._size_ else last


@models(heapq.heapreplace)
def heapreplace(heap: Any, item: Any, /) -> Any:
    _check(heap)
    if heap._size_ == 0:
        raise IndexError("index out of range")
    return _replace_top(heap, item)


@models(heapq.heappushpop)
def heappushpop(heap: Any, item: Any, /) -> Any:
    _check(heap)
    return _replace_top(heap, item) if heap._size_ and heap._items_[0] < item else item


@models(heapq.heapify)
def heapify(heap: Any, /) -> None:
    _check(heap)
    _make_heap(heap, operator.lt)


@models(heapq.nsmallest)
def nsmallest(n: Any, iterable: Any, key: Any = None) -> Any:
    return _best(operator.index(n), iterable, key, False)


@models(heapq.nlargest)
def nlargest(n: Any, iterable: Any, key: Any = None) -> Any:
    return _best(operator.index(n), iterable, key, True)


def _best(count: int, iterable: Any, key: Any, wants_largest: bool) -> Any:
    """A sort would not do: the heap decides among keys that tie under `<` but are not `==`."""
    if count <= 0:
        return []
    if hasattr(type(iterable), "__len__") and count >= len(iterable):
        return sorted(iterable, key=key, reverse=wants_largest)
    is_worse, sign = (operator.lt, -1) if wants_largest else (_is_greater, 1)
    items: list[Any] = []
    heap: list[Any] = []  # The best keys so far, each with its item's place. The worst is on top.
    for item in iterable:
        entry = item if key is None else key(item), sign * len(items)
        items.append(item)
        if len(heap) < count:
            heap.append(entry)
            if len(heap) == count:
                _make_heap(heap, is_worse)
        elif is_worse(heap[0][0], entry[0]):
            _replace_top(heap, entry, is_worse)
    if 0 < len(heap) < count:
        _make_heap(heap, is_worse)
    heap.sort(reverse=wants_largest)
    return [items[sign * place] for _, place in heap]
