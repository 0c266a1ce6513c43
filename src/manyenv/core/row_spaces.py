"""Spaces of one shape whose bounds differ among a pool's rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.layout import Layout, Leaf
from manyenv.core.values import integer_limits


def joined(layouts: Sequence[Layout], counts: Sequence[int], first_row: int) -> Layout:
    """One layout for blocks of `counts` rows that follow each other. Only bounds may differ."""
    first, row = layouts[0], first_row
    if all(map(first.matches, layouts)) and not first.row_spaces:
        return first
    each: list[spaces.Space] = []
    for layout, count in zip(layouts, counts, strict=True):
        first.require_same_shapes(layout, first_row, row)
        each += layout.row_spaces or [layout.space] * count
        row += count
    return Layout(_hull(each), first.name, tuple(each))


def require_equal_rows(layout: Layout, remedy: str) -> None:
    first = layout.of_row(0)
    for row in range(len(layout.row_spaces)):
        try:
            first.require_same(layout.of_row(row), 0, row)
        except ValueError as error:
            raise ValueError(f"{error}. {remedy}") from None


def leaf_spaces(layout: Layout, leaf: Leaf) -> list[spaces.Space]:
    """Each row's own space at a leaf. Empty if all rows have the same spaces."""
    found: list[Any] = list(layout.row_spaces)
    for key in leaf.path:
        found = [space[key] for space in found]
    return found


def row_limits(layout: Layout, leaf: Leaf) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's `integer_limits` along a first axis, or None if one pair holds for all rows."""
    each: list[Any] = [integer_limits(space) for space in leaf_spaces(layout, leaf)]
    if not each or each[0] is None or isinstance(leaf.space, spaces.MultiBinary):
        return None
    lowest, highest = (np.array(side) for side in zip(*each, strict=True))
    return (
        None if (lowest == lowest[0]).all() and (highest == highest[0]).all() else (lowest, highest)
    )


def _hull(each: Sequence[Any]) -> spaces.Space:
    """The smallest space that contains all of these."""
    first = each[0]
    if isinstance(first, spaces.Dict):
        return spaces.Dict([(key, _hull([space[key] for space in each])) for key in first])
    if isinstance(first, spaces.Tuple):
        return spaces.Tuple([_hull(parts) for parts in zip(*each, strict=True)])
    if isinstance(first, spaces.Box):
        low, high = np.min([s.low for s in each], 0), np.max([s.high for s in each], 0)
        return spaces.Box(low, high, first.shape, first.dtype)  # type: ignore[arg-type]
    if not isinstance(first, spaces.Discrete | spaces.MultiDiscrete):
        return first
    limits: Any = np.array([integer_limits(space) for space in each])
    start, size = limits[:, 0].min(0), limits[:, 1].max(0) - limits[:, 0].min(0) + 1
    own_dtype: dict[str, Any] = {} if first.dtype == np.int64 else {"dtype": first.dtype}
    return type(first)(size, start=start, **own_dtype)
