"""Adds the checks of a step to a routine. They come first, so nothing changes if one fails."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.routines.routine import ColumnRef, ErrorFactory, Routine
from manyenv.compiler.routines.words import Phase
from manyenv.core.layout import Layout, Leaf
from manyenv.core.row_spaces import row_limits
from manyenv.core.values import integer_limits
from manyenv.pool.actions import refusal
from manyenv.pool.native import operations


def check_actions(
    routine: Routine,
    layout: Layout,
    leaf: Leaf,
    batch: ColumnRef,
    mask: ColumnRef | None,
    narrow: bool = False,
) -> ColumnRef:
    """Returns where to read the checked actions. The batch may be of any real dtype.

    With `narrow`, small integers are copied to bytes, in memory that the routine keeps. The check
    leaves the batch in the caller's cache, and other threads pay for each line that they take.
    """

    def error_for(problem: str) -> ErrorFactory:
        return with_value(
            batch, lambda row, value: refusal(layout, leaf, row, problem.format(value))
        )

    if batch.dtype.kind == "f":
        routine.add(Phase.FIRST, operations.find_nan, batch, mask, make_error=error_for("is NaN"))
    if leaf.dtype.kind == "f":
        return batch
    if batch.dtype.kind == "f":
        fraction = error_for(f"must fit {leaf.dtype}, got {{}}")
        routine.add(Phase.FIRST, operations.find_fraction, batch, mask, make_error=fraction)
    limits = row_limits(layout, leaf) or integer_limits(leaf.space) or _range_of(leaf.dtype)
    low, high, _ = (a.ravel().tolist() for a in np.broadcast_arrays(*limits, np.zeros(leaf.shape)))
    pairs = list(zip(low, high, strict=True))
    copy = None
    if narrow and batch.dtype.kind != "f" and batch.dtype.itemsize > 1 and _fit_a_byte(pairs):
        copy = routine.memory(np.zeros((routine.rows, batch.width), np.int8))
    require_within(routine, batch, mask, pairs, error_for("{} is out of range"), copy)
    return copy or batch


def _fit_a_byte(limits: list[tuple[int, int]]) -> bool:
    least, most = _range_of(np.dtype(np.int8))
    return len(set(limits)) == 1 and least <= limits[0][0] <= limits[0][1] <= most


def require_within(
    routine: Routine,
    values: ColumnRef,
    mask: ColumnRef | None,
    limits: list[tuple[int, int]],
    make_error: ErrorFactory,
    narrow: ColumnRef | None = None,
) -> None:
    """`limits` has the least and the greatest integer for each element in turn, over and over."""
    dtype, uniform = values.dtype, len(set(limits)) <= 1
    limits = limits[:1] if uniform else limits
    if dtype.kind == "f":
        table = np.array([(-_float_at_most(-lo), _float_at_most(hi)) for lo, hi in limits], float)
    else:
        least, most = _range_of(dtype)
        limits = [(max(lo, least), min(hi, most)) for lo, hi in limits]
        if set(limits) <= {(least, most)}:
            return
        limits = [(lo, hi) if lo <= hi else (1, 0) for lo, hi in limits]
        table = np.array(limits, np.uint8 if dtype.kind == "b" else dtype)
    operands = values, mask, routine.constant(table[None]), uniform, narrow
    routine.add(Phase.FIRST, operations.find_outside, *operands, make_error=make_error)


def with_value(values: ColumnRef, describe: Callable[[int, Any], BaseException]) -> ErrorFactory:
    """`describe(row, value)` gets the number that a fault's bits stand for."""
    wide = {"f": "f8", "i": "i8"}.get(values.dtype.kind, "u8")
    return lambda row, bits: describe(row, np.int64(bits).view(wide).item())


def _float_at_most(limit: int) -> float:
    return float(limit) if float(limit) <= limit else math.nextafter(limit, -math.inf)


def _range_of(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
