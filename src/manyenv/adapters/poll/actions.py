"""Checks one agent's action as a pool checks a batch, so that it is refused before it is kept."""

from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.copies import own_copy
from manyenv.core.layout import Layout, Leaf
from manyenv.core.values import SpaceMismatch, integer_limits, on_host

_INTEGERS = int, np.integer


class ActionCheck:
    def __init__(self, space: spaces.Space) -> None:
        self._layout = Layout(space, "action")
        self._limits = [integer_limits(leaf.space) for leaf in self._layout.leaves]
        self._choices = range(0)
        if isinstance(space, spaces.Discrete):
            self._choices = range(int(space.start), int(space.start) + int(space.n))

    def __call__(self, action: Any) -> list[Any]:
        """Copies of the action's leaves. Raises `SpaceMismatch`."""
        if isinstance(action, _INTEGERS) and int(action) in self._choices:
            return [int(action)]
        layout = self._layout
        parts = [action] if layout.is_array else layout.split(action)
        return list(map(_read_leaf, layout.leaves, self._limits, parts))


def _read_leaf(leaf: Leaf, limits: tuple[np.ndarray, np.ndarray] | None, value: Any) -> Any:
    if not leaf.fixed:
        return own_copy(leaf.conform(value))
    array = leaf.conform(on_host(value))
    bad = array != array if limits is None else (array < limits[0]) | (array > limits[1])
    if bad.any():
        problem = "is NaN" if limits is None else f"{array} is out of range"
        raise SpaceMismatch(f"{leaf.name} {problem}; its space is {leaf.space!s:.120}")
    return array.copy()
