"""NumPy 1's promotion, in which a scalar beside an array counts by its value, not by its class.

Operands are given the dtypes that NumPy 1 would choose, so that NumPy 2's rules then agree with it.
"""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.dtypes import as_dtype, as_scalar
from manyenv.compiler.library.numpy.shapes import Shape, each
from manyenv.compiler.library.primitives import abort, cast, is_constant, load, sample
from manyenv.compiler.library.registry import specialized, static

_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2}
# The values at which `np.min_scalar_type` changes, from zero outwards.
_LOWS = (0, -(2**7), -(2**15), -(2**31), -(2**63))
_HIGHS = (*(2**bits - 1 for bits in (7, 8, 15, 16, 31, 32, 63)),)
_MOST_SINGLE = 3.4e38
_WIDENS = (
    "NumPy 1 would widen an array's dtype for the value of this number, and compiled code has one "
    "dtype for all values. Convert the array with astype(), or install NumPy 2"
)


@specialized
def as_numpy_1_takes(is_exact: bool, *operands: Any) -> Any:
    """`is_exact` if the result for integers does not depend on their dtypes, as in comparing."""
    operands = each(_without_zero_axes, operands)
    common = _common_dtype(each(_example, operands))
    if common is None:
        return each(_by_class, operands)
    if is_exact and _are_whole(each(sample, operands)):
        return operands
    return each(_by_value, operands, common, each(_example, operands))


def _without_zero_axes(x: Any) -> Any:
    return load(x) if type(x) is np.ndarray and x.ndim == 0 else x


def _example(x: Any) -> Any:
    return x if type(x) is not np.ndarray and is_constant(x) else sample(x)


def _by_class(x: Any) -> Any:
    return x if type(x) is np.ndarray else as_scalar(x)


def _by_value(x: Any, common: Any, examples: Shape) -> Any:
    if type(x) is np.ndarray:
        return x
    if is_constant(x) or isinstance(x, (bool, np.bool_)):
        return cast(x, common)
    if isinstance(x, (float, np.floating)):
        size = abs(cast(x, float))
        if common.itemsize < 8 and type(x) is not np.float32 and _MOST_SINGLE <= size < np.inf:
            abort(OverflowError, _WIDENS)
    else:
        low, high = _range_within(common, examples)
        if x < low or (x > high and high < _HIGHS[-1]):
            abort(OverflowError, _WIDENS)
    return cast(x, common)


@static
def _common_dtype(examples: Shape) -> Any:
    """None if values do not count: there is no array, or a scalar is of a higher kind."""
    ranks: dict[bool, int] = {}
    for one in examples:
        is_array = type(one) is np.ndarray
        rank = _RANKS[as_dtype(np.asarray(one).dtype).kind]
        ranks[is_array] = max(rank, ranks.get(is_array, 0))
    if len(ranks) < 2 or ranks[False] > ranks[True]:
        return None
    return as_dtype(np.result_type(*examples))


@static
def _are_whole(samples: Shape) -> bool:
    return all(np.asarray(one).dtype.kind in "biu" for one in samples)


@static
def _range_within(common: Any, examples: Shape) -> tuple[int, int]:
    """The integers that leave the result's dtype as it is."""
    kept = [n for n in (*_LOWS, *_HIGHS) if np.result_type(*examples, n) == common]
    return min(kept), max(kept)
