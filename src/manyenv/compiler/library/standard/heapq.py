"""`heapq`. Items move as in CPython, since the list itself is visible."""

import heapq
from typing import Any

from manyenv.compiler.library.lists import List
from manyenv.compiler.library.primitives import dynamic
from manyenv.compiler.library.registry import models, outlined


@outlined
def _rise(items: Any, top: int, place: int) -> None:
    item = items[place]
    while place > top and item < items[(place - 1) >> 1]:
        items[place] = items[(place - 1) >> 1]
        place = (place - 1) >> 1
    items[place] = item


@outlined
def _sink(items: Any, size: int, top: int) -> None:
    """The item goes all the way down, and then rises to its place."""
    item, place = items[top], top
    while (child := 2 * place + 1) < size:
        if child + 1 < size and not items[child] < items[child + 1]:
            child += 1
        items[place] = items[child]
        place = child
    items[place] = item
    _rise(items, top, place)


def _replace_top(heap: Any, item: Any) -> Any:
    top, heap._items_[0] = heap._items_[0], item
    _sink(heap._items_, heap._size_, 0)
    return top


def _check(heap: Any) -> None:
    if not isinstance(heap, list):
        raise NotImplementedError("a heap that is not a list")


@models(heapq.heappush)
def heappush(heap: Any, item: Any, /) -> None:
    _check(heap)
    List.append(heap, item)
    _rise(heap._items_, 0, heap._size_ - 1)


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
    for top in range(dynamic(heap._size_) // 2 - 1, -1, -1):
        _sink(heap._items_, heap._size_, top)


@models(heapq.nsmallest)
def nsmallest(n: Any, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[:n] if n > 0 else []


@models(heapq.nlargest)
def nlargest(n: Any, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[:n] if n > 0 else []
