"""The arrays that a rollout is written to, one batch for each step."""

from typing import Any

import numpy as np

from manyenv.core.copies import own_copy
from manyenv.core.device import NumpyOps
from manyenv.core.layout import Layout
from manyenv.core.values import unbatch_values


class Tracks:
    """Makes the arrays of one rollout. They lead with `shape`, which is (steps, num_envs)."""

    def __init__(self, shape: tuple[int, int], ops: NumpyOps) -> None:
        self.shape, self._ops = shape, ops

    def array(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """For entries of this shape, every one of which the caller must write."""
        return self._ops.zeros((*self.shape, *shape), dtype)

    def track(self, layout: Layout) -> "Track":
        return Track(layout, [self.array(leaf.shape, leaf.dtype) for leaf in layout.leaves])

    def next_observations(self, layout: Layout) -> "Track":
        return self.track(layout)


class Track:
    """An array for each leaf. That of a leaf of variable size holds objects."""

    def __init__(self, layout: Layout, arrays: list[Any]) -> None:
        self._layout, self.arrays = layout, arrays

    def write(self, t: int, batch: Any) -> None:
        if self._layout.is_array:
            self.arrays[0][t] = batch
        else:
            self.write_leaves(t, leaves_of(self._layout, batch, self.arrays[0].shape[1]))

    def write_next(self, t: int, batch: Any, ended: Any) -> None:
        """What step `t` led to. The rows outside the mask `ended` show that at the next step."""
        self.write(t, batch)

    def write_leaves(self, t: int, parts: list[Any]) -> None:
        for leaf, array, part in zip(self._layout.leaves, self.arrays, parts, strict=True):
            array[t] = part if leaf.fixed else copied_objects(part)


def leaves_of(layout: Layout, batch: Any, count: int) -> list[Any]:
    """For each leaf of a batch, an array or a sequence with each row's value."""
    return [
        part if leaf.fixed else unbatch_values(leaf.space, part, count)
        for leaf, part in zip(layout.leaves, layout.split(batch), strict=True)
    ]


def copied_objects(values: Any) -> np.ndarray:
    return np.fromiter(map(own_copy, values), object, len(values))
