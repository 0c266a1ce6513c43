"""Batches infos in Gymnasium's form, `key` beside a mask `_key`, and loses nothing doing so."""

import warnings
from typing import Any

import numpy as np

from manyenv.core.infos import Info as Info
from manyenv.core.infos import info_of_row, is_mask
from manyenv.core.shard import InfoBlock


def batch_infos(infos: dict[int, Info], count: int) -> Info:
    """Batch some rows' infos, keyed by their index in the batch, into arrays of `count` rows."""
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
        put(batch, key, batch_column(column, count), has)
    return batch


def batch_dense_infos(infos: Info, has: np.ndarray) -> Info:
    """Add masks to nested dicts of whole arrays. Only the rows in the mask `has` have entries."""
    batch: Info = {}
    everyone = np.count_nonzero(has) == len(has)
    for key, value in infos.items():
        if isinstance(value, dict):
            value = batch_dense_infos(value, has)
        else:
            value = value.copy()
            if not everyone:
                value[~has] = 0
        put(batch, key, value, has.copy())
    return batch


def batch_blocks(blocks: list[InfoBlock], count: int) -> Info:
    """Merge blocks into one batch of `count` rows. A block's `rows` index that batch."""
    if len(blocks) == 1 and len(blocks[0].rows) == count and _is_complete(blocks[0].values):
        return blocks[0].values
    columns: dict[Any, list[tuple[np.ndarray, Any, np.ndarray | None]]] = {}
    for rows, values in blocks:
        for key, value in values.items():
            if not is_mask(values, key):
                columns.setdefault(key, []).append((rows, value, values.get(f"_{key}")))
    batch: Info = {}
    everyone = np.ones(count, np.bool_)
    for key, parts in columns.items():
        rows, value, mask = parts[0]
        if len(parts) == 1 and len(rows) == count and type(value) is np.ndarray:
            put(batch, key, value, everyone.copy() if mask is None else mask)
        else:
            put(batch, key, *_merge_parts(parts, count))
    return batch


def _is_complete(values: Info) -> bool:
    """Whether it is a flat batch of plain keys, each of which its mask follows."""
    entries = iter(values.items())
    for (key, value), (mask_key, _) in zip(entries, entries, strict=False):
        if type(key) is not str or key[:1] == "_" or mask_key != "_" + key or type(value) is dict:
            return False
    return not len(values) % 2


def split_blocks(blocks: list[InfoBlock]) -> dict[int, Info]:
    """Each row's own info."""
    infos: dict[int, Info] = {}
    for rows, values in blocks:
        for i, row in enumerate(rows.tolist()):
            if info := info_of_row(values, i):
                infos.setdefault(row, {}).update(info)
    return infos


def _merge_parts(parts: list[tuple[np.ndarray, Any, Any]], count: int) -> tuple[Any, np.ndarray]:
    has = np.zeros(count, np.bool_)
    for rows, _, mask in parts:
        has[rows if mask is None else rows[mask]] = True
    values = [value for _, value, _ in parts]
    if all(isinstance(value, dict) for value in values):
        return batch_blocks([InfoBlock(rows, value) for rows, value, _ in parts], count), has
    first = values[0]
    if all(type(v) is np.ndarray and v.dtype == first.dtype != object for v in values) and all(
        value.shape[1:] == first.shape[1:] for value in values
    ):
        merged = np.zeros((count, *first.shape[1:]), first.dtype)
        for rows, value, mask in parts:
            merged[rows if mask is None else rows[mask]] = value if mask is None else value[mask]
        return merged, has
    column = {
        row: info_of_row(value, i) if isinstance(value, dict) else value[i]
        for rows, value, mask in parts
        for i, row in enumerate(rows.tolist())
        if mask is None or mask[i]
    }
    return batch_column(column, count) if column else np.full(count, None, object), has


def put(batch: Info, key: Any, value: Any, has: np.ndarray) -> None:
    """Add an entry and its mask. An env's entry that is in the way moves to `env_<key>`."""
    mask_key = f"_{key}"
    if key in batch or mask_key in batch:
        if is_mask(batch, key):
            return _move_aside(key, batch, value, has)
        vacate(batch, key)
    batch[key] = value
    batch[mask_key] = has


def vacate(batch: Info, key: Any) -> None:
    """Move aside any entry of an env's that has the name `key`, or that of its mask."""
    for taken in (key, f"_{key}"):
        if taken in batch and f"_{taken}" in batch:
            _move_aside(taken, batch, batch.pop(taken), batch.pop(f"_{taken}"))


class InfoKeyClash(UserWarning):
    """An env's info has a key that the pool uses too."""


def _move_aside(key: Any, batch: Info, value: Any, has: np.ndarray) -> None:
    message = f"the env's info[{key!r}] clashes with another key, so it is at info['env_{key}']"
    warnings.warn(message, InfoKeyClash, stacklevel=1)
    put(batch, f"env_{key}", value, has)


def batch_column(column: dict[int, Any], count: int) -> Any:
    """Batch the values of one key, which are keyed by their index in the batch."""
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
