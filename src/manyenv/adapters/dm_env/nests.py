"""A space as one of dm_env's nests: tuples and dicts of specs, or of batches."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from dm_env import specs
from gymnasium import spaces

from manyenv.core.device import NumpyOps
from manyenv.core.errors import Unsupported
from manyenv.core.layout import Layout, Leaf, Tree, fill
from manyenv.core.naming import name_of, named_leaves
from manyenv.core.values import integer_limits


class Nest:
    """The leaves of `layout`, less those in `leave_out`, which is None if all are needed."""

    def __init__(self, layout: Layout, leave_out: Iterable[str] | None = None) -> None:
        self._layout = layout
        places = named_leaves(layout, leave_out).values() if leave_out else None
        self._kept = {
            i: leaf for i, leaf in enumerate(layout.leaves) if places is None or i in places
        }
        unfit = [leaf for leaf in self._kept.values() if not (leaf.fixed or _is_text(leaf))]
        if unfit:
            can_drop = leave_out is not None and len(unfit) < len(self._kept)
            hint = f" To do without, pass leave_out={list(map(name_of, unfit))}." * can_drop
            raise Unsupported(
                f"to_dm_env() cannot hold {unfit[0].name}, which is {unfit[0].space!s:.120}.{hint}"
            )
        tree = self._prune(layout.tree)
        if tree is None:
            raise Unsupported(f"to_dm_env() needs at least one leaf in the {layout.name}")
        self._tree = tree

    def _prune(self, tree: Tree) -> Tree | None:
        if isinstance(tree, int):
            return tree if tree in self._kept else None
        items = tree.items() if isinstance(tree, dict) else enumerate(tree)
        kept = {key: part for key, branch in items if (part := self._prune(branch)) is not None}
        if len(kept) == len(tree):
            return kept if isinstance(tree, dict) else tuple(kept.values())
        # A Tuple with a gap becomes a dict, so that no item moves to another's place.
        return (kept if isinstance(tree, dict) else {str(i): kept[i] for i in kept}) or None

    def spec(self, batch: tuple[int, ...]) -> Any:
        return self._build(lambda _, leaf: _spec(leaf, batch))

    def copy(self, value: Any, ops: NumpyOps) -> Any:
        """Always a copy: agents keep their time steps, and a pool may reuse its arrays."""
        parts = self._layout.split(value)
        return self._build(
            lambda i, leaf: ops.copy(parts[i]) if leaf.fixed else np.array(parts[i], object)
        )

    def _build(self, make: Callable[[int, Leaf], Any]) -> Any:
        values: Any = {i: make(i, leaf) for i, leaf in self._kept.items()}
        return fill(self._tree, values)


def _is_text(leaf: Leaf) -> bool:
    """`Text`, or a user's space of strings, such as MiniGrid's missions."""
    return not leaf.space.shape and getattr(leaf.space.dtype, "kind", None) == "U"


def _spec(leaf: Leaf, batch: tuple[int, ...]) -> specs.Array:
    space, shape, name = leaf.space, batch + leaf.shape, leaf.name
    if not leaf.fixed:
        return specs.StringArray(shape, name=name)
    # A `DiscreteArray` is always one number, counted from 0.
    if isinstance(space, spaces.Discrete) and not batch and space.start == 0:
        return specs.DiscreteArray(int(space.n), leaf.dtype, name)
    bounds: Any = integer_limits(space)
    if isinstance(space, spaces.Box):
        bounds = space.low, space.high
        if not np.isfinite(bounds).any():
            return specs.Array(shape, leaf.dtype, name)
    return specs.BoundedArray(shape, leaf.dtype, bounds[0], bounds[1], name)
