"""What is done around a kernel, as operations of a routine. A mask of None means every row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import bit_cast, c_call, cast, intrinsic, read, select
from manyenv.compiler.routines.columns import ColumnView, is_float, size_of
from manyenv.compiler.routines.running import one_span_job
from manyenv.compiler.routines.words import NO_ROW
from manyenv.compiler.runtime import tables
from manyenv.compiler.runtime.flags import flagged_rows
from manyenv.compiler.runtime.tables import get
from manyenv.compiler.threads.clock import nanoseconds
from manyenv.core.commands import RESET, REST

# The row that an operation has found at fault, or `NO_ROW`, and the bits of its value.
Found = tuple[int, int]


def find_nan(start: int, stop: int, values: ColumnView, mask: ColumnView | None) -> Found:
    return find(start, stop, values, mask, lambda value, _: value != value)


def find_fraction(start: int, stop: int, values: ColumnView, mask: ColumnView | None) -> Found:
    return find(start, stop, values, mask, lambda value, _: intrinsic("floor", value) != value)


def find_outside(
    start: int,
    stop: int,
    values: ColumnView,
    mask: ColumnView | None,
    limits: ColumnView,
    uniform: bool,
    narrow: ColumnView | None,
) -> Found:
    """`limits` has the least and the greatest value: for all, or for each element in turn.

    `narrow` gets a copy of the values, which must be integers with uniform limits.
    """

    def is_outside(value: Any, index: int) -> Any:
        place = 0 if uniform else 2 * index - _row_of(2 * index, limits) * limits.width
        value = cast(value, limits.scalar)
        return (value < limits[place]) | (value > limits[place + 1])

    if uniform and not is_float(values.scalar):
        # The usual case at the speed of memory: outside the limits, one difference has its top bit.
        low, high, bits = limits[0], limits[1], values.scalar(0)
        for index in range(start * values.width, stop * values.width):
            bits |= (values[index] - low) | (high - values[index])
            if narrow is not None:
                narrow[index] = values[index]
        if bits >> values.scalar(8 * size_of(values.scalar) - 1) == 0:
            return NO_ROW, 0
    return find(start, stop, values, mask, is_outside)


def find(
    start: int,
    stop: int,
    values: ColumnView,
    mask: ColumnView | None,
    is_bad: Callable[[Any, int], Any],
) -> Found:
    # A first loop with no branch, which can run in vectors, finds whether there is anything.
    found = False
    for index in range(start * values.width, stop * values.width):
        found |= bool(is_bad(values[index], index))
    if found:
        for index in range(start * values.width, stop * values.width):
            if is_bad(values[index], index) and (mask is None or mask[_row_of(index, values)]):
                return _row_of(index, values), bits_of(values[index])
    return NO_ROW, 0


def _row_of(index: int, values: ColumnView) -> int:
    return index // select(values.width > 1, values.width, 1)


def bits_of(value: Any) -> int:
    """Those of a float64, an int64 or a uint64."""
    return bit_cast(cast(value, float), int) if is_float(type(value)) else cast(value, int)


def copy(start: int, stop: int, target: ColumnView, source: ColumnView) -> None:
    """Floats round, and integers must be known to fit."""
    if target.scalar is not source.scalar:
        for index in range(start * source.width, stop * source.width):
            target[index] = source[index]
    elif target.address != source.address:
        size = source.row_address(stop) - source.row_address(start)
        c_call("memmove", int, target.row_address(start), source.row_address(start), size)


def plan_commands(
    start: int,
    stop: int,
    commands: ColumnView,
    valid: ColumnView,
    resetting: ColumnView | None,
    mask: ColumnView | None,
    command: int,
) -> None:
    """As `Episodes.plan_step`."""
    for row in range(start, stop):
        chosen = mask is None or mask[row] != 0
        resets = resetting is not None and resetting[row] != 0
        commands[row] = select(chosen, select(resets, RESET, command), REST)
        valid[row] = select(resets, False, bool(chosen))


def run_kernel(start: int, stop: int, kernel: int, table: ColumnView) -> Found:
    job = one_span_job(table.address, start, stop)
    if c_call(kernel, np.int32, job):
        return get(job, tables.JOB_FAULT_ROW), get(job, tables.JOB_FAULT)
    return NO_ROW, 0


def either(
    start: int, stop: int, target: ColumnView, first: ColumnView, second: ColumnView
) -> None:
    for row in range(start, stop):
        target[row] = first[row] | second[row]


def any_of(start: int, stop: int, answer: ColumnView, flags: ColumnView) -> None:
    answer[0] = c_call("memchr", int, flags.row_address(start), np.int32(1), stop - start) != 0


def count_episodes(
    start: int,
    stop: int,
    rewards: ColumnView,
    valid: ColumnView,
    ended: ColumnView,
    returns: ColumnView,
    lengths: ColumnView,
    last_returns: ColumnView,
    last_lengths: ColumnView,
    start_times: ColumnView | None = None,
    last_seconds: ColumnView | None = None,
    clock: int = 0,
    epoch: float = 0.0,
) -> None:
    """As `EpisodeStatistics.add`. The last values are zero in the rows that have not ended."""
    for row in range(start, stop):
        returns[row] += rewards[row]
        lengths[row] += cast(valid[row], np.int64)
    _zero(start, stop, last_returns)
    _zero(start, stop, last_lengths)
    if last_seconds is not None:
        _zero(start, stop, last_seconds)
        now = cast(cast(nanoseconds(clock), float) * 1e-9 - epoch, np.float64)
    for row in flagged_rows(start, stop, lambda at, cls: read(ended.address + at, cls)):
        last_returns[row], last_lengths[row] = returns[row], lengths[row]
        returns[row], lengths[row] = 0.0, 0
        if start_times is not None and last_seconds is not None:
            last_seconds[row], start_times[row] = now - start_times[row], now


def _zero(start: int, stop: int, target: ColumnView) -> None:
    for row in range(start, stop):
        target[row] = 0
