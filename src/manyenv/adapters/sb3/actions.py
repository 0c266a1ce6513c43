"""Any action space as one that SB3's policies take, and their batches back."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.adapters.sb3.observations import is_plain
from manyenv.core.layout import Layout, Leaf
from manyenv.core.naming import array_leaves
from manyenv.core.values import SpaceMismatch, as_numbers, conform
from manyenv.spaces import flat_space, unflatten


class ActionConverter:
    """Discrete leaves become one discrete space. With a Box among them, all become one Box.

    Attributes:
        space: What SB3 sees.
        restore: Turns a batch from `space` into one for the envs, which still check it.
    """

    def __init__(self, layout: Layout) -> None:
        array_leaves(layout, "to_sb3()")
        self._layout = layout
        self.space: spaces.Space = layout.space
        self.restore: Callable[[Any], Any] = _unchanged
        if _is_usable(layout.space):
            return
        if any(isinstance(leaf.space, spaces.Box) for leaf in layout.leaves):
            self.space = flat_space(layout.space)
            self.restore = functools.partial(unflatten, layout.space)
            return
        starts, counts = zip(*map(_choices, layout.leaves), strict=True)
        self._starts = np.concatenate(starts)
        self._edges = np.cumsum([0, *map(len, counts)]).tolist()
        self.restore = self._restore_choices
        if isinstance(layout.space, spaces.Discrete):
            self.space = spaces.Discrete(int(layout.space.n))
        elif isinstance(layout.space, spaces.MultiBinary):
            self.space = spaces.MultiBinary(len(self._starts))
        else:
            self.space = spaces.MultiDiscrete(np.concatenate(counts))

    def _restore_choices(self, actions: Any) -> Any:
        try:
            array = as_numbers(actions)
            shape = (*array.shape[:1], *(self.space.shape or ()))
            array = conform(array, shape, np.dtype(np.int64))
        except SpaceMismatch as mismatch:
            raise ValueError(
                f"the batch of actions {mismatch}; its space is {self.space}"
            ) from None
        values = array.reshape(-1, len(self._starts)) + self._starts
        spans = zip(self._layout.leaves, self._edges, self._edges[1:], strict=False)
        return self._layout.join([values[:, a:b].reshape(-1, *leaf.shape) for leaf, a, b in spans])


def _unchanged(actions: Any) -> Any:
    return actions


def _is_usable(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Discrete):
        return not space.start
    if isinstance(space, spaces.MultiDiscrete):
        return is_plain(space)
    if isinstance(space, spaces.MultiBinary):
        return isinstance(space.n, int)
    # For a Box of integers, SB3's buffers would cut the fraction off each action that was sampled.
    return isinstance(space, spaces.Box) and bool(space.shape) and space.dtype.kind == "f"


def _choices(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    """Each element's first value, and how many values it has."""
    space: Any = leaf.space
    if isinstance(space, spaces.MultiBinary):
        start, count = np.zeros(leaf.shape), np.full(leaf.shape, 2)
    else:
        start, count = space.start, space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(start).astype(np.int64), np.ravel(count).astype(np.int64)
