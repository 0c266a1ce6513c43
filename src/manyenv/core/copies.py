"""Copies of what envs and callers hand over, since either may reuse the original."""

import copy
from typing import Any

import numpy as np

_IMMUTABLE = frozenset(
    {int, float, bool, str, bytes, type(None)}
    | {kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_)}
)


def own_copy(value: Any) -> Any:
    """A deep copy that is quick for the usual infos. What cannot be copied passes as it is."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        return {key: v if type(v) in _IMMUTABLE else own_copy(v) for key, v in value.items()}
    if kind is np.ndarray and value.dtype != object:
        return value.copy()
    try:
        return copy.deepcopy(value)
    except (TypeError, RuntimeError, copy.Error):
        # Locks, files, tensors in a graph: keep the handle, but copy what holds it.
        return kind(map(own_copy, value)) if kind in (list, tuple) else value
