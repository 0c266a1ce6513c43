"""A stable sort. It gives the order that CPython's does whenever the keys have a total order."""

import dataclasses
from typing import Any

import numpy as np

from manyenv.compiler.library.equality import FLOATS, same
from manyenv.compiler.library.primitives import dynamic, new_vector, unrolled
from manyenv.compiler.library.registry import specialized, static


def sort_vector(items: Any, size: int, key: Any, reverse: Any) -> None:
    size = dynamic(size)
    values = new_vector(size)
    keys = values if key is None else new_vector(size)
    order = new_vector(size)
    for i in range(size):
        values[i] = items[i]
        if key is not None:
            keys[i] = key(values[i])
        # Reversing before and after keeps equal items in their order.
        order[i] = size - 1 - i if reverse else i
    order = _merge_sort(keys, order, size)
    for i in range(1, size):
        _check_ordered(keys[order[i - 1]], keys[order[i]])
    for i in range(size):
        items[size - 1 - i if reverse else i] = values[order[i]]


@specialized
def _check_ordered(first: Any, second: Any, is_nested: bool = False) -> None:
    """Of neighbours in the result. If each such pair is ordered, then all the keys are.

    Without a total order, the result would depend on which pairs the algorithm compares.
    """
    if isinstance(first, (*FLOATS, np.ndarray)) or isinstance(second, (*FLOATS, np.ndarray)):
        if first != first or second != second:
            raise RuntimeError("compiled code cannot sort NaN, which has no place in an order")
    elif isinstance(first, (set, frozenset)):
        if not is_nested:
            raise NotImplementedError("sets have no total order")
        if not first <= second:
            raise RuntimeError("compiled code cannot sort by sets, which have no total order")
    elif _compares_items(type(first)) and _compares_items(type(second)):
        for mine, theirs in zip(first, second):  # noqa: B905
            if not same(mine, theirs):
                return _check_ordered(mine, theirs, True)
    elif type(first) is type(second):
        for name in unrolled(_compared_fields(type(first))):
            if not same(getattr(first, name), getattr(second, name)):
                return _check_ordered(getattr(first, name), getattr(second, name), True)


@static
def _compares_items(cls: Any) -> bool:
    return cls.__lt__ in (tuple.__lt__, list.__lt__)


@static
def _compared_fields(cls: type) -> tuple[str, ...]:
    """Those of a dataclass whose `<` was generated. Any other class has none."""
    owner: Any = next(base for base in cls.__mro__ if "__lt__" in vars(base))
    if not getattr(vars(owner).get("__dataclass_params__"), "order", False):
        return ()
    return tuple(field.name for field in dataclasses.fields(owner) if field.compare)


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
