"""Batches infos in Gymnasium's form, `key` beside a mask `_key`, and loses nothing doing so."""

import warnings
from typing import Any

import numpy as np

Info = dict[Any, Any]


def batch_infos(infos: dict[int, Info], count: int) -> Info:
    """Batch the infos of some rows, given by place, into arrays of `count` rows."""
    columns: dict[Any, dict[int, Any]] = {}
    for place, info in infos.items():
        for key, value in info.items():
            if key in columns:
                columns[key][place] = value
            else:
                columns[key] = {place: value}
    batch: Info = {}
    for key, column in columns.items():
        has = np.zeros(count, np.bool_)
        has[list(column)] = True
        put(batch, key, _batch_column(column, count), has)
    return batch


def batch_dense_infos(infos: Info, has: np.ndarray) -> Info:
    """The same form from nested dicts of whole arrays, of which the rows in `has` count."""
    batch: Info = {}
    for key, value in infos.items():
        if isinstance(value, dict):
            value = batch_dense_infos(value, has)
        else:
            value = value.copy()
            value[~has] = 0
        put(batch, key, value, has.copy())
    return batch


def put(batch: Info, key: Any, value: Any, has: np.ndarray) -> None:
    """Add an entry and its mask. An env's entry that is in the way moves to `env_<key>`."""
    mask_key = f"_{key}"
    if key in batch or mask_key in batch:
        if _is_mask(batch, key):
            return _move_aside(key, batch, value, has)
        vacate(batch, key)
    batch[key] = value
    batch[mask_key] = has


def vacate(batch: Info, key: Any) -> None:
    """Move aside any entry of an env's that has the name `key`, or that of its mask."""
    for taken in (key, f"_{key}"):
        if taken in batch and f"_{taken}" in batch:
            _move_aside(taken, batch, batch.pop(taken), batch.pop(f"_{taken}"))


def _is_mask(batch: Info, key: Any) -> bool:
    return isinstance(key, str) and key.startswith("_") and key[1:] in batch


def _move_aside(key: Any, batch: Info, value: Any, has: np.ndarray) -> None:
    message = f"the env's info[{key!r}] clashes with another key, so it is at info['env_{key}']"
    warnings.warn(message, stacklevel=1)
    put(batch, f"env_{key}", value, has)


def _batch_column(column: dict[int, Any], count: int) -> Any:
    values = list(column.values())
    kinds = set(map(type, values))
    if all(issubclass(kind, dict) for kind in kinds):
        return batch_infos(column, count)
    dense = _stack(values, kinds)
    if dense is not None:
        if len(values) == count and list(column) == sorted(column):
            return dense
        batch = np.zeros((count, *dense.shape[1:]), dense.dtype)
        batch[list(column)] = dense
        return batch
    batch = np.full(count, None, object)
    for place, value in column.items():
        batch[place] = value
    return batch


def _stack(values: list[Any], kinds: set[type]) -> np.ndarray | None:
    """The values as one array of a dtype wide enough for all, if there is one."""
    if kinds == {np.ndarray}:
        dtypes = {value.dtype for value in values}
        if len({value.shape for value in values}) > 1:
            return None
        mixed = len(dtypes) > 1
        if mixed and any(dtype.kind not in "biufc" for dtype in dtypes):
            return None
    elif all(
        kind in (int, float, bool) or issubclass(kind, np.number | np.bool_) for kind in kinds
    ):
        mixed = len(kinds) > 1 or int in kinds
    else:
        return None
    dense = np.array(values)
    if mixed and dense.dtype.kind in "fc":
        # Floats cannot hold every 64-bit integer.
        for value, widened in zip(values, dense, strict=True):
            original = np.asarray(value)
            if original.dtype.kind in "iu" and original.tolist() != widened.tolist():
                return None
    return None if dense.dtype == object else dense
