"""Selects and merges the rows of infos that are batched already."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manyenv.core.copies import own_copy
from manyenv.core.device import NUMPY_OPS, NumpyOps
from manyenv.core.values import SpaceMismatch, on_host

Info = dict[Any, Any]
# The keys that a pool may add to an info.
POOL_KEYS = frozenset({"valid", "final_obs", "final_info", "episode", "env_id", "restarted"})


def is_mask(info: Mapping[Any, Any], key: Any) -> bool:
    """Whether `key` of a batched info is the mask of another of its keys."""
    if type(key) is not str or key[:1] != "_":
        return False
    return key[1:] in info or any(type(other) is not str and f"_{other}" == key for other in info)


def info_of_row(batch: Info, place: int) -> Info:
    return {
        key: info_of_row(value, place) if isinstance(value, dict) else value[place]
        for key, value in batch.items()
        if not is_mask(batch, key) and (f"_{key}" not in batch or batch[f"_{key}"][place])
    }


def restrict(info: Any, rows: Any, ops: NumpyOps, gaps: Any = None) -> Info:
    """A copy in Gymnasium's form, in which only the rows of the mask `rows` have entries.

    `gaps` is the choice of the other rows, if the caller has it at hand.
    """
    if type(info) is not dict and not isinstance(info, Mapping):
        raise SpaceMismatch(f"info must be a dict of batches, got {info!r:.80}")
    kept: Info = {}
    if not (info and ops.may_have(rows)):
        return kept
    gaps = ops.choose(~rows) if gaps is None else gaps
    for key, value in info.items():
        mask_key = f"_{key}"
        if mask_key[:2] == "__" and is_mask(info, key):
            continue
        has, own_gaps, own_mask = ops.copy(rows), gaps, info.get(mask_key)
        if own_mask is not None:
            has &= ops.conform(own_mask, tuple(rows.shape), np.bool_, f"info['_{key}']")
            if not ops.may_have(has):
                continue
            own_gaps = ops.choose(~has)
        if _is_numbers_for(rows, value):
            value = value.copy()
            value[own_gaps] = 0
        elif isinstance(value, Mapping):
            value = restrict(value, has, ops, own_gaps)
        else:
            value = _column(value, len(rows), ops)
            if type(value) is not np.ndarray:
                ops.put(value, 0, own_gaps)
            elif ops.readable:
                value[ops.fetch(own_gaps)] = _gap(value.dtype)
        kept[key], kept[mask_key] = value, has
    return kept


def overlay(under: Info, over: Info | None, rows: np.ndarray) -> Info:
    """`under`, but with the entries of `over` for the rows of the mask `rows`."""
    lower, upper = restrict(under, ~rows, NUMPY_OPS), restrict(over or {}, rows, NUMPY_OPS)
    return union(lower, upper)


def union(lower: Info, upper: Info) -> Info:
    """Two results of `restrict` as one. `upper` wins where both have a row."""
    merged = lower | upper
    for key, above in _entries(upper):
        if key in lower:
            merged[key] = _either(above, upper[f"_{key}"], lower[key], lower[f"_{key}"])
            merged[f"_{key}"] = upper[f"_{key}"] | lower[f"_{key}"]
    return merged


def _is_numbers_for(rows: Any, value: Any) -> bool:
    """The usual entry, which needs no converting."""
    is_array = type(value) is type(rows) is np.ndarray
    return is_array and value.dtype.kind in "biuf" and value.shape[:1] == rows.shape


def _either(above: Any, has: Any, below: Any, has_below: Any) -> Any:
    """The entries of `above` for the rows in `has`, and those of `below` for the others."""
    is_dict = isinstance(above, dict), isinstance(below, dict)
    if all(is_dict):
        return union(below, above)
    if not any(is_dict) and above.shape == below.shape:
        mask = has.reshape(-1, *[1] * (above.ndim - 1))
        if not isinstance(above, np.ndarray):
            return above.where(mask, below)
        if not isinstance(below, np.ndarray) or _promote_exactly(above, below):
            return np.where(mask, above, below)
    objects = np.full(len(has), None, object)
    for i in range(len(has)):
        if has[i] or has_below[i]:
            side = above if has[i] else below
            objects[i] = info_of_row(side, i) if isinstance(side, dict) else side[i]
    return objects


def _promote_exactly(one: np.ndarray, other: np.ndarray) -> bool:
    """NumPy would turn numbers into strings, and round large integers into floats."""
    kinds = {one.dtype.kind, other.dtype.kind}
    if len(kinds) == 1 or "O" in kinds:
        return True
    if not kinds <= set("biufc"):
        return False
    integers = [side for side in (one, other) if side.dtype.kind in "iu"]
    return np.result_type(one, other).kind in "iu" or all(map(_fits_floats, integers))


def _fits_floats(integers: np.ndarray) -> bool:
    return bool((np.abs(integers.astype(np.float64)) < 2**53).all())


def _entries(info: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    return [(key, value) for key, value in info.items() if not is_mask(info, key)]


def _column(value: Any, count: int, ops: NumpyOps) -> Any:
    """A copy with one entry for each row. A lone value is every row's."""
    if type(value) is np.ndarray and value.shape[:1] == (count,):
        return own_copy(value)
    if hasattr(value, "detach"):
        if ops.xp is np:
            return _column(on_host(value), count, ops)
        value = ops.send(value)
        return (value if value.shape[:1] == (count,) else value.expand(count, *value.shape)).clone()
    if type(value) is not np.ndarray and hasattr(value, "__array__") and np.ndim(value):
        # JAX's arrays, pandas' columns and ndarray's subclasses are batches too.
        return _column(np.asarray(value), count, ops)
    if isinstance(value, list | tuple | range) and len(value) == count:
        if all(isinstance(item, int | float | np.number | np.bool_) for item in value):
            array = np.array(value)
            integers = (item for item in value if isinstance(item, int | np.integer))
            if array.dtype.kind not in "fc" or _fits_floats(np.fromiter(integers, np.float64)):
                return array
        return np.fromiter(map(own_copy, value), object, count)
    if isinstance(value, np.ndarray | int | float | np.number | np.bool_):
        return np.repeat(np.asarray(value)[None], count, axis=0)
    return np.fromiter((own_copy(value) for _ in range(count)), object, count)


def _gap(dtype: np.dtype) -> Any:
    return {"O": None, "U": "", "S": b""}.get(dtype.kind, 0)
