"""Any observation space as one that SB3's policies take, and its batches likewise."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from manyenv.core.errors import Unsupported
from manyenv.core.layout import Layout, Leaf
from manyenv.core.naming import array_leaves

# The shortest side that the three convolutions of SB3's `NatureCNN` leave anything of.
_LEAST_IMAGE_SIDE = 36
Batch = np.ndarray | dict[str, np.ndarray]


class ObservationConverter:
    """A space of one leaf stays one leaf. Any other becomes a flat Dict, keyed by path.

    Attributes:
        space: What SB3 sees.
    """

    def __init__(
        self, layout: Layout, leave_out: Iterable[str], fetch: Callable[[Any], np.ndarray]
    ) -> None:
        """`fetch` turns a leaf's batch into an array."""
        self._layout, self._fetch = layout, fetch
        self._leaves: dict[str, tuple[int, _LeafConverter]] = {}
        for name, place in array_leaves(layout, "to_sb3()", leave_out).items():
            leaf, key = layout.leaves[place], _module_key(name)
            if key in self._leaves:
                other = layout.leaves[self._leaves[key][0]]
                raise Unsupported(f"{other.name} and {leaf.name} would both have the key {key!r}")
            self._leaves[key] = place, _LeafConverter(leaf, nested=not layout.is_array)
        # Pairs, because Dict sorts a mapping, and a policy reads its inputs in the space's order.
        pairs = [(key, leaf.space) for key, (_, leaf) in self._leaves.items()]
        self.space: spaces.Space = pairs[0][1] if layout.is_array else spaces.Dict(pairs)
        self._only = next(iter(self._leaves.values()))[1] if layout.is_array else None

    def batch(self, observations: Any, rows: np.ndarray | None = None) -> Batch:
        """The rows `rows` (default: all), in arrays of their own."""
        if self._only:
            return self._only.convert(self._fetch(observations), rows)
        parts = self._layout.split(observations)
        return {
            key: leaf.convert(self._fetch(parts[place]), rows)
            for key, (place, leaf) in self._leaves.items()
        }

    def each(self, observations: Any, rows: np.ndarray) -> list[Any]:
        """One observation for each of `rows`."""
        batch = self.batch(observations, rows)
        if isinstance(batch, dict):
            return [{key: part[i] for key, part in batch.items()} for i in range(len(rows))]
        return list(batch)


class _LeafConverter:
    def __init__(self, leaf: Leaf, nested: bool) -> None:
        self.space = _fit(leaf.space, nested)
        self._is_unchanged = self.space is leaf.space
        self._start = np.ravel(getattr(leaf.space, "start", 0)).astype(self.space.dtype)

    def convert(self, batch: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        # Always a copy: SB3 keeps an observation across the next step, and the pool may not.
        batch = batch.copy() if rows is None else batch.take(rows, 0)
        if not self._is_unchanged:
            shape = (len(batch), *(self.space.shape or ()))
            batch = batch.astype(self.space.dtype, copy=False).reshape(shape)
            if self._start.any():
                batch -= self._start
        return batch


def _fit(space: Any, nested: bool) -> spaces.Space:
    """The space itself wherever SB3 can use it, so that models move between `VecEnv`s."""
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(int(space.n)) if space.start else space
    if isinstance(space, spaces.MultiDiscrete):
        return space if is_plain(space) else spaces.MultiDiscrete(space.nvec.ravel())
    if isinstance(space, spaces.Box) and not space.shape:
        return spaces.Box(space.low.reshape(1), space.high.reshape(1), dtype=space.dtype.type)
    # `MultiInputPolicy` gives every image to its CNN. Of the three axes, the least is the channels.
    if nested and is_image_space(space) and sorted(space.shape)[1] < _LEAST_IMAGE_SIDE:
        return spaces.Box(0, 255, space.shape, np.float32)
    return space


def is_plain(space: spaces.MultiDiscrete) -> bool:
    """Whether SB3 takes it. It adds up the counts in their own dtype."""
    fits = sum(space.nvec.ravel().tolist()) <= np.iinfo(space.nvec.dtype).max
    return space.nvec.ndim == 1 and fits and not space.start.any()


def _module_key(name: str) -> str:
    """SB3 keeps a network for each key in a `ModuleDict`, which refuses dots and its own names."""
    key = name.replace(".", "_")
    return key if key and not hasattr(nn.ModuleDict(), key) else f"{key}_"
