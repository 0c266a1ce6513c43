"""Spaces of one shape whose bounds differ among a pool's rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_differing_spaces, batch_space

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


def of_vector_env(envs: Any, name: str) -> Layout:
    """The layout of its `name` space, with each row's own bounds if its batched space has any."""
    single, count = Layout(getattr(envs, f"single_{name}_space"), name), envs.num_envs
    batched = getattr(envs, f"{name}_space", None)
    if not _has_unequal_rows(single.space, batched, count):
        return single
    each = [Layout(_row_of(single.space, batched, row, count), name) for row in range(count)]
    return joined(each, [1] * count, 0) if single.matches(each[0]) else single


def _parts(single: spaces.Space, batched: Any) -> dict[Any, tuple[spaces.Space, Any]] | None:
    """Each part of a Dict or a Tuple, with its batch if there is one."""
    batches: dict[Any, spaces.Space]
    if isinstance(single, spaces.Dict):
        batches = dict(batched.items()) if isinstance(batched, spaces.Dict) else {}
        return {key: (part, batches.get(key)) for key, part in single.items()}
    if isinstance(single, spaces.Tuple):
        batches = dict(enumerate(batched)) if isinstance(batched, spaces.Tuple) else {}
        return {key: (part, batches.get(key)) for key, part in enumerate(single)}
    return None


def _bounds(single: spaces.Space, batched: Any, count: int) -> tuple[Any, Any] | None:
    """Each row's lower and upper bounds, if `batched` is a batch of spaces like `single`."""
    if not isinstance(single, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
        return None
    if getattr(batched, "shape", None) != (count, *(single.shape or ())):
        return None
    return (
        (batched.low, batched.high) if isinstance(batched, spaces.Box) else integer_limits(batched)
    )


def _has_unequal_rows(single: spaces.Space, batched: Any, count: int) -> bool:
    if (parts := _parts(single, batched)) is not None:
        return any(_has_unequal_rows(*pair, count) for pair in parts.values())
    sides = _bounds(single, batched, count) or ()
    return any(np.ndim(side) and (side != side[0]).any() for side in sides)


def _row_of(single: Any, batched: Any, row: int, count: int) -> spaces.Space:
    if (parts := _parts(single, batched)) is not None:
        own = [(key, _row_of(*pair, row, count)) for key, pair in parts.items()]
        is_dict = isinstance(single, spaces.Dict)
        return spaces.Dict(own) if is_dict else spaces.Tuple([space for _, space in own])
    if (bounds := _bounds(single, batched, count)) is None:
        return single
    return _with_bounds(single, *(np.broadcast_to(side, batched.shape)[row] for side in bounds))


def batched_space(layout: Layout, single: spaces.Space, count: int) -> spaces.Space:
    """A batch of `single`, or of each row's own space if their bounds differ."""
    if layout.row_spaces:
        return batch_differing_spaces(list(layout.row_spaces))
    return batch_space(single, count)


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
        return _with_bounds(first, low, high)
    if not isinstance(first, spaces.Discrete | spaces.MultiDiscrete):
        return first
    limits: Any = np.array([integer_limits(space) for space in each])
    return _with_bounds(first, limits[:, 0].min(0), limits[:, 1].max(0))


def _with_bounds(like: Any, low: Any, high: Any) -> spaces.Space:
    if isinstance(like, spaces.Box):
        return spaces.Box(np.array(low), np.array(high), like.shape, like.dtype)
    own_dtype: dict[str, Any] = {} if like.dtype == np.int64 else {"dtype": like.dtype}
    return type(like)(high - low + 1, start=low, **own_dtype)
