"""Saved state as columns, with one entry for each row.

A column whose rows are all alike may be *uniform*: a broadcast view that holds the value once.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.device import NUMPY_OPS, NumpyOps

Index = slice | np.ndarray
# The shape and dtype of one row's entry.
Form = tuple[tuple[int, ...], np.dtype]
BYTES: Form = (), np.dtype(object)


def index_of(rows: Sequence[int], first: int = 0) -> Index:
    """An index of `rows - first`. A run of rows is a slice, which is much quicker to copy."""
    if isinstance(rows, range) and rows.step == 1:
        return slice(rows.start - first, rows.stop - first)
    return np.array(rows, np.int64) - first


def uniform(value: Any, count: int) -> np.ndarray:
    one = np.array(value, object if isinstance(value, bytes) else None)
    return np.broadcast_to(one, (count, *one.shape))


def is_uniform(column: np.ndarray) -> bool:
    return len(column) == 1 or column.strides[0] == 0


def is_constant(column: np.ndarray) -> bool:
    """Whether every row holds the same bits, however the column is stored."""
    if is_uniform(column):
        return True
    if column.dtype == object:
        return len(distinct(column)) == 1
    bits = np.ascontiguousarray(column).reshape(len(column), -1).view(np.uint8)
    return bits[1:].tobytes() == bits[:-1].tobytes()


def distinct(column: np.ndarray) -> set[bytes]:
    return {column[0]} if is_uniform(column) else set(column.tolist())


def of_bytes(values: Iterable[bytes]) -> np.ndarray:
    return np.fromiter(values, object)


def select(column: np.ndarray, places: np.ndarray) -> np.ndarray:
    if is_uniform(column):
        return np.broadcast_to(column[:1], (len(places), *column.shape[1:]))
    return column[places]


def read(buffer: Any, index: Index, ops: NumpyOps = NUMPY_OPS) -> np.ndarray:
    """A copy, on the host, of some rows of an array or a tensor."""
    rows = ops.fetch(buffer[index])
    return rows.copy() if isinstance(index, slice) else rows


def write(buffer: Any, index: Index, column: np.ndarray, ops: NumpyOps = NUMPY_OPS) -> None:
    buffer[index] = ops.send(column)


def form_of(column: np.ndarray) -> Form:
    return column.shape[1:], column.dtype


def require_forms(state: Arrays, forms: Mapping[str, Form], owner: str) -> None:
    """Refuse a state that does not have exactly these columns."""
    if missing := sorted(forms.keys() - state.keys()):
        raise ValueError(f"the snapshot lacks {missing}, which {owner} has")
    if extra := sorted(state.keys() - forms.keys()):
        raise ValueError(f"the snapshot has {extra}, which {owner} lacks")
    for name, (shape, dtype) in forms.items():
        given = state[name]
        if form_of(given) != (shape, dtype):
            raise ValueError(
                f"{name!r} is {given.dtype} of shape {given.shape[1:]} in the snapshot, "
                f"and {dtype} of shape {shape} in {owner}"
            )
