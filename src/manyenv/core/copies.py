"""Copies of what envs and callers hand over, since either may reuse the original."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manyenv.core.large_arrays import ArrayStore, is_large

_IMMUTABLE = frozenset(
    {int, float, bool, str, bytes, type(None)}
    | {kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_)}
)
CopyArray = Callable[[np.ndarray], np.ndarray]


def own_copy(value: Any, copy_array: CopyArray = np.ndarray.copy) -> Any:
    """A deep copy that is quick for the usual infos. What cannot be copied passes as it is."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        if not value:
            return {}
        return {
            key: v if type(v) in _IMMUTABLE else own_copy(v, copy_array) for key, v in value.items()
        }
    if kind is np.ndarray and value.dtype.kind != "O":
        return copy_array(value)
    try:
        return copy.deepcopy(value)
    except Exception:
        # Locks, files, tensors in a graph: keep the handle, but copy what holds it.
        return kind(map(own_copy, value)) if kind in (list, tuple) else value


def own_data(value: Any, store: ArrayStore | None = None) -> Any:
    """An argument for one env of many: its own lists, dicts, sets and writable arrays.

    Other objects may be large or live (a data set, a client), and a read-only array is safe to
    share, so those pass as they are. With a `store`, the copies of a large array are copy-on-write.
    """
    kind = type(value)
    if kind is dict:
        return {key: own_data(part, store) for key, part in value.items()}
    if kind in (list, tuple, set):
        return kind(own_data(part, store) for part in value)
    if store is not None and is_large(value) and value.flags.writeable:
        return store.own_copy(value)
    return value.copy() if kind is np.ndarray and value.flags.writeable else value


def deep_copy(value: Any, store: ArrayStore) -> Any:
    """`copy.deepcopy`, but its copies of the `large_arrays_in(value)` are copy-on-write."""
    return copy.deepcopy(value, {id(a): store.deep_copy(a) for a in large_arrays_in(value)})


def large_arrays_in(value: Any) -> Iterator[np.ndarray]:
    """The contiguous ones, in any nesting of plain lists, tuples and dicts."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if is_large(value) and value.flags.forc:
            yield value
        elif type(value) in (list, tuple, dict) and id(value) not in seen:
            seen.add(id(value))
            parts = value.values() if type(value) is dict else value
            waiting += (part for part in parts if type(part) not in _IMMUTABLE)
