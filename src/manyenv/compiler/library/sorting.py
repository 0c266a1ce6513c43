"""A stable sort. It gives the order that CPython's does whenever the keys have a total order."""

from typing import Any

from manyenv.compiler.library.equality import FLOATS
from manyenv.compiler.library.primitives import dynamic, new_vector
from manyenv.compiler.library.registry import specialized


def sort_vector(items: Any, size: int, key: Any, reverse: Any) -> None:
    size = dynamic(size)
    values = new_vector(size)
    keys = values if key is None else new_vector(size)
    order = new_vector(size)
    for i in range(size):
        values[i] = items[i]
        if key is not None:
            keys[i] = key(values[i])
        if size > 1:
            _check_ordered(keys[i])
        # Reversing before and after keeps equal items in their order.
        order[i] = size - 1 - i if reverse else i
    order = _merge_sort(keys, order, size)
    for i in range(size):
        items[size - 1 - i if reverse else i] = values[order[i]]


@specialized
def _check_ordered(key: Any) -> None:
    """Without a total order, the result would depend on which pairs the algorithm compares."""
    if isinstance(key, FLOATS):
        if key != key:
            raise RuntimeError("compiled code cannot sort NaN, which has no place in an order")
    elif isinstance(key, (tuple, list)):
        for item in key:
            if isinstance(item, (*FLOATS, tuple)):
                _check_ordered(item)
    elif isinstance(key, (set, frozenset)):
        raise NotImplementedError("sets have no total order")


def _merge_sort(keys: Any, order: Any, size: int) -> Any:
    merged, width = new_vector(size), dynamic(1)
    while width < size:
        at = dynamic(0)
        while at < size:
            left = at
            right = middle = at + width if at + width < size else size
            end = middle + width if middle + width < size else size
            while at < end:
                if right < end and (left == middle or keys[order[right]] < keys[order[left]]):
                    merged[at] = order[right]
                    right += 1
                else:
                    merged[at] = order[left]
                    left += 1
                at += 1
        order, merged, width = merged, order, 2 * width
    return order
