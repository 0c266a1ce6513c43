"""The loops over NumPy batches. In NumPy itself they would cost more than a compiled env does.

Numba's cache goes stale only if a function in another file changes, and these call none.
"""

import math
from typing import Any

import numba
import numpy as np

# Only sums are reordered, and the same way for the same data.
_compiled = numba.njit(cache=True, nogil=True, fastmath={"reassoc"}, error_model="numpy")
# Narrow rows are taken several at a time, so that the inner loops are long enough for vectors.
_LANES = 64


@_compiled
def absorb(values: Any, rows: Any, count: Any, mean: Any, variance: Any) -> bool:
    """Add the masked rows to the moments. False, with no change, if any is not finite."""
    size, width = values.shape
    group = max(1, _LANES // width)
    span, flat = group * width, values.reshape(-1)
    centre, sums, squares = np.empty(span), np.zeros(span), np.zeros(span)
    for k in range(span):
        centre[k] = mean[k % width]
    taken = _count(rows)
    whole = size // group if taken == size else 0
    for i in range(whole):
        part = flat[i * span : (i + 1) * span]
        for k in range(span):
            offset = part[k] - centre[k]
            sums[k] += offset
            squares[k] += offset * offset
    for i in range(whole * group, size):
        if rows[i]:
            for k in range(width):
                offset = values[i, k] - centre[k]
                sums[k] += offset
                squares[k] += offset * offset
    if not math.isfinite(squares.sum()):
        return False
    for k in range(width):
        _merge(count, mean, variance, k, taken, sums[k::width].sum(), squares[k::width].sum())
    count[0] += taken
    return True


@_compiled
def _count(rows: Any) -> int:
    taken = 0
    for i in range(len(rows)):
        taken += rows[i]
    return taken


@_compiled
def _merge(
    count: Any, mean: Any, variance: Any, k: int, taken: int, total: float, squares: float
) -> None:
    """`total` and `squares` are sums of the offsets from the mean so far."""
    shift = total / (count[0] + taken)
    variance[k] = max(0.0, (variance[k] * count[0] + squares) / (count[0] + taken) - shift * shift)
    mean[k] += shift


@numba.njit(cache=True, nogil=True, error_model="numpy")
def standardize(
    values: Any, rows: Any, mean: Any, variance: Any, epsilon: float, clip: float, out: Any
) -> None:
    size, width = values.shape
    group = max(1, _LANES // width)
    span, flat, flat_out = group * width, values.reshape(-1), out.reshape(-1)
    centre, scale = np.empty(span), np.empty(span)
    for k in range(span):
        centre[k] = mean[k % width]
        scale[k] = 1 / math.sqrt(variance[k] + epsilon) if k < width else scale[k - width]
    whole = size // group if _count(rows) == size else 0
    for i in range(whole):
        part, result = flat[i * span : (i + 1) * span], flat_out[i * span : (i + 1) * span]
        for k in range(span):
            result[k] = _clipped((part[k] - centre[k]) * scale[k], clip)
    for i in range(whole * group, size):
        if rows[i]:
            for k in range(width):
                out[i, k] = _clipped((values[i, k] - centre[k]) * scale[k], clip)


@numba.njit(cache=True, inline="always")
def _clipped(value: float, clip: float) -> float:
    # A NaN stays one.
    return -clip if value < -clip else clip if value > clip else value


@_compiled
def discount(
    returns: Any, rewards: Any, valid: Any, gamma: float, count: Any, mean: Any, variance: Any
) -> bool:
    """Extend the valid rows' returns, and add them to the moments unless `count` is empty."""
    centre, total, squares = mean[0], 0.0, 0.0
    for i in range(len(returns)):
        extended = returns[i] * gamma + rewards[i]
        returns[i] = extended if valid[i] else returns[i]
        offset = extended - centre if valid[i] else 0.0
        total += offset
        squares += offset * offset
    if not len(count):
        return True
    if not math.isfinite(squares):
        return False
    taken = _count(valid)
    _merge(count, mean, variance, 0, taken, total, squares)
    count[0] += taken
    return True


@numba.njit(cache=True, nogil=True, error_model="numpy")
def scale(
    rewards: Any, variance: Any, epsilon: float, clip: float, out: Any, returns: Any, over: Any
) -> None:
    """Scale the rewards, and clear the returns of the rows in the mask `over`."""
    factor = 1 / math.sqrt(variance[0] + epsilon)
    for i in range(len(rewards)):
        out[i] = _clipped(rewards[i] * factor, clip)
        returns[i] = 0.0 if over[i] else returns[i]
