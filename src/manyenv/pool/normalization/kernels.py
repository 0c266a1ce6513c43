"""The loops of normalisation, as operations of a routine. NumPy would take longer than an env.

Sums are taken for fixed blocks of rows and then added in order, so their bits do not depend on how
the rows are dealt out to threads. A mask of None means every row.
"""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import c_call, cast, intrinsic, select, unrolled
from manyenv.compiler.routines.columns import ColumnView, blend, column_at, temporary
from manyenv.compiler.routines.words import NO_ROW

_BLOCK = 256
# Narrow rows are taken a group at a time, so that the inner loops are long enough for vectors.
_SUM_LANES, _LANES, _GROUPS_AT_ONCE = 16, 128, 16
# Wide rows are taken in strips of this many elements.
_STRIP = 512
# A block's sums: whether they are up to date, how many rows count, and two for each element.
_DONE, _TAKEN, _TOTALS = range(3)


def new_sums(rows: int, width: int) -> np.ndarray:
    """The memory that `sum_blocks` and `absorb` work in."""
    return np.zeros((rows // _BLOCK + 1, _TOTALS + 2 * width))


def sum_blocks(
    start: int,
    stop: int,
    values: ColumnView,
    mask: ColumnView | None,
    mean: ColumnView,
    sums: ColumnView,
) -> None:
    """Do `absorb`'s work for the blocks that lie wholly in these rows."""
    for block in range(start // _BLOCK, (stop + _BLOCK - 1) // _BLOCK):
        first = block * _BLOCK
        is_whole = start <= first and first + _BLOCK <= stop
        if is_whole:
            _sum_block(first, first + _BLOCK, values, mask, mean, sums)
        sums[block * sums.width + _DONE] = is_whole


def absorb(
    start: int,
    stop: int,
    values: ColumnView,
    mask: ColumnView | None,
    count: ColumnView,
    mean: ColumnView,
    variance: ColumnView,
    sums: ColumnView,
) -> tuple[int, int]:
    """Add the rows to the moments. It fails, with no change, if any is not finite."""
    width, all_blocks = values.width, _row(sums, stop // _BLOCK)
    # The last entry is that of a short block, or of an empty one. It gathers the others.
    for block in range(stop // _BLOCK, -1, -1):
        own, first = _row(sums, block), block * _BLOCK
        if not sums[block * sums.width + _DONE]:
            _sum_block(first, _least(first + _BLOCK, stop), values, mask, mean, sums)
        if block != stop // _BLOCK:
            for k in range(_TAKEN, sums.width):
                all_blocks[k] += own[k]
    for k in range(width):
        if not all_blocks[_TOTALS + width + k] < np.inf:
            return start, 0
    before, after = count[0], count[0] + all_blocks[_TAKEN]
    for k in range(width):
        # The sums are of the offsets from the mean so far.
        shift = all_blocks[_TOTALS + k] / after
        spread = (variance[k] * before + all_blocks[_TOTALS + width + k]) / after - shift * shift
        variance[k] = select(spread > 0.0, spread, np.float64(0.0))
        mean[k] += shift
    count[0] = after
    return NO_ROW, 0


def _row(sums: ColumnView, block: int) -> ColumnView:
    return column_at(sums.row_address(block), 1, np.float64, sums.name)


def _sum_block(
    start: int,
    stop: int,
    values: ColumnView,
    mask: ColumnView | None,
    mean: ColumnView,
    sums: ColumnView,
) -> None:
    width, own = values.width, _row(sums, start // _BLOCK)
    totals = column_at(own.row_address(_TOTALS), 1, np.float64, sums.name)
    squares = column_at(totals.row_address(width), 1, np.float64, sums.name)
    for k in range(2 * width):
        totals[k] = 0.0
    taken = _count(start, stop, mask)
    own[_TAKEN] = taken
    if taken == _BLOCK:
        _sum_in_lanes(start, values, None, mean, totals, squares)
    elif mask is not None and width == 1 and stop - start == _BLOCK:
        _sum_in_lanes(start, values, mask, mean, totals, squares)
    elif taken:
        for row in range(start, stop):
            if mask is None or mask[row]:
                for k in range(width):
                    offset = cast(values[row * width + k], np.float64) - mean[k]
                    totals[k] += offset
                    squares[k] += offset * offset


def _sum_in_lanes(
    start: int,
    values: ColumnView,
    mask: ColumnView | None,
    mean: ColumnView,
    totals: ColumnView,
    squares: ColumnView,
) -> None:
    """A whole block. With a mask, a row is one element."""
    width, centre = values.width, temporary(_STRIP, "centre")
    lane_totals, lane_squares = temporary(_STRIP, "totals"), temporary(_STRIP, "squares")
    span = _group_for(width, _SUM_LANES) * width
    for left in range(0, span, _STRIP):
        lanes, column = _least(_STRIP, span - left), left
        for k in range(lanes):
            centre[k], lane_totals[k], lane_squares[k] = mean[column], 0.0, 0.0
            column = select(column + 1 == width, 0, column + 1)
        first = start * width + left
        while first < (start + _BLOCK) * width:
            for k in range(lanes):
                total, square = lane_totals[k], lane_squares[k]
                for i in unrolled(range(_GROUPS_AT_ONCE)):
                    offset = cast(values[first + i * span + k], np.float64) - centre[k]
                    if mask is not None:
                        offset = blend(mask[first + i * span + k], offset, np.float64(0.0))
                    total, square = total + offset, square + offset * offset
                lane_totals[k], lane_squares[k] = total, square
            first += _GROUPS_AT_ONCE * span
        for k in range(_least(width, lanes)):
            total, square, lane = lane_totals[k], lane_squares[k], k + width
            while lane < lanes:
                total, square = total + lane_totals[lane], square + lane_squares[lane]
                lane += width
            totals[left + k], squares[left + k] = total, square


def standardize(
    start: int,
    stop: int,
    values: ColumnView,
    mask: ColumnView | None,
    mean: ColumnView,
    variance: ColumnView,
    out: ColumnView,
    epsilon: float,
    clip: float,
    copy: ColumnView | None = None,
) -> None:
    """`copy` gets the same as `out`."""
    width, centre, factor = values.width, temporary(_STRIP, "centre"), temporary(_STRIP, "factor")
    group = _group_for(width, _LANES) if _count(start, stop, mask) == stop - start else 1
    for left in range(0, width, _STRIP):
        lanes = _least(_STRIP, width - left)
        for k in range(lanes):
            centre[k], factor[k] = mean[left + k], _inverse_deviation(variance[left + k], epsilon)
        _repeat(centre, width, group * lanes)
        _repeat(factor, width, group * lanes)
        row = start
        while row < stop:
            if mask is None or mask[row]:
                first = row * width + left
                for k in range(_least(group, stop - row) * lanes):
                    scaled = (cast(values[first + k], np.float64) - centre[k]) * factor[k]
                    out[first + k] = value = _clipped(
                        cast(scaled, out.scalar), cast(clip, out.scalar)
                    )
                    if copy is not None:
                        copy[first + k] = value
            row += group


def discount(
    start: int, stop: int, rewards: ColumnView, valid: ColumnView, returns: ColumnView, gamma: float
) -> None:
    """Extend the valid rows' returns."""
    for row in range(start, stop):
        returns[row] = blend(valid[row], returns[row] * gamma + rewards[row], returns[row])


def scale(
    start: int,
    stop: int,
    rewards: ColumnView,
    over: ColumnView,
    variance: ColumnView,
    returns: ColumnView,
    out: ColumnView,
    epsilon: float,
    clip: float,
) -> None:
    """Scale the rewards, and clear the returns of the rows in the mask `over`."""
    factor = _inverse_deviation(variance[0], epsilon)
    for row in range(start, stop):
        out[row] = _clipped(rewards[row] * factor, cast(clip, np.float64))
        returns[row] = blend(over[row], np.float64(0.0), returns[row])


def _inverse_deviation(variance: Any, epsilon: float) -> Any:
    return np.float64(1.0) / intrinsic("sqrt", variance + epsilon)


def _clipped(value: Any, clip: Any) -> Any:
    # A NaN stays one.
    value = select(value < -clip, -clip, value)
    return select(value > clip, clip, value)


def _count(start: int, stop: int, mask: ColumnView | None) -> int:
    if mask is None:
        return stop - start
    # Narrow sums, so that a vector holds many.
    taken = 0
    for first in range(start, stop, _BLOCK):
        part = np.uint16(0)
        for row in range(first, _least(first + _BLOCK, stop)):
            part += cast(mask[row], np.uint16)
        taken += cast(part, int)
    return taken


def _group_for(width: int, lanes: int) -> int:
    group = 1
    while group * width < lanes and group < lanes:
        group *= 2
    return group


def _repeat(lanes: ColumnView, filled: int, count: int) -> None:
    """`count` is `filled` times a power of two, or else less."""
    while filled < count:
        c_call("memcpy", int, lanes.row_address(filled), lanes.address, 8 * filled)
        filled *= 2


def _least(first: int, second: int) -> int:
    return select(first < second, first, second)
