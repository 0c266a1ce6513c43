"""The running moments of a pool's observations and returns, with their settings."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.buffers import Arrays
from manyenv.core.device import NumpyOps
from manyenv.core.errors import Unsupported, did_you_mean
from manyenv.core.layout import Layout, Leaf, Tree
from manyenv.core.naming import name_of, named_leaves
from manyenv.pool.normalization.moments import ArrayMoments, Moments, TensorMoments

_FIELDS = ("count", "mean", "variance")


class RunningStatistics:
    """What a `Normalizer` and the stages that use it share.

    Attributes:
        leaves: The moments of each normalised leaf, by its place in `layout.leaves`.
        returns: Those of the discounted return, if rewards are normalised.
    """

    def __init__(
        self,
        layout: Layout,
        ops: NumpyOps,
        observations: bool | Iterable[str],
        rewards: bool,
        gamma: float,
        clip: float,
        epsilon: float,
    ) -> None:
        if not (0 <= gamma <= 1 and clip > 0 and epsilon > 0):
            raise ValueError(
                f"expected 0 <= gamma <= 1, clip > 0, epsilon > 0; got {gamma}, {clip}, {epsilon}"
            )
        self.layout, self.ops = layout, ops
        self.gamma, self.clip, self.epsilon = float(gamma), float(clip), float(epsilon)
        kind = ArrayMoments if ops.xp is np else TensorMoments
        settings = ops, self.epsilon, self.clip
        self.leaves: dict[int, Moments] = {
            i: kind(layout.leaves[i].name, math.prod(layout.leaves[i].shape), *settings)
            for i in chosen_leaves(layout, observations)
        }
        self.returns = kind("the reward", 1, *settings) if rewards else None

    def settings(self) -> dict[str, float]:
        return {"gamma": self.gamma, "clip": self.clip, "epsilon": self.epsilon}

    def save(self) -> Arrays:
        return {key: self.ops.fetch(array).copy() for key, array in self._arrays().items()}

    def prepare_load(self, state: Any) -> Callable[[], None]:
        """Check `state`. The function returned puts it in place, and cannot fail."""
        arrays = self._arrays()
        expected = {key: tuple(array.shape) for key, array in arrays.items()}
        if (got := {key: np.shape(state[key]) for key in state}) != expected:
            raise ValueError(f"expected statistics of the shapes {expected}, got {got}")
        values = {key: np.array(state[key], np.float64) for key in arrays}
        for key, value in values.items():
            if not np.isfinite(value).all() or (not key.endswith("mean") and (value < 0).any()):
                raise ValueError(f"{key!r} cannot be {value!s:.80}")

        def load() -> None:
            for key, array in arrays.items():
                array[...] = self.ops.send(values[key])

        return load

    def space(self, tree: Tree) -> spaces.Space:
        """That part of the observation space, as normalised."""
        if isinstance(tree, dict):
            return spaces.Dict([(key, self.space(branch)) for key, branch in tree.items()])
        if isinstance(tree, tuple):
            return spaces.Tuple([self.space(branch) for branch in tree])
        leaf = self.layout.leaves[tree]
        if tree not in self.leaves:
            return leaf.space
        return spaces.Box(-self.clip, self.clip, leaf.shape, result_dtype(leaf))

    def _arrays(self) -> Arrays:
        named = {
            f"observation/{name_of(self.layout.leaves[i])}".rstrip("/"): moments
            for i, moments in self.leaves.items()
        }
        named |= {"return": self.returns} if self.returns else {}
        return {
            f"{name}/{f}": getattr(moments, f) for name, moments in named.items() for f in _FIELDS
        }


def result_dtype(leaf: Leaf) -> Any:
    return np.float64 if leaf.dtype == np.float64 else np.float32


def chosen_leaves(layout: Layout, observations: bool | Iterable[str]) -> list[int]:
    if observations is False:
        return []
    boxes = {
        name: i
        for name, i in named_leaves(layout).items()
        if isinstance(layout.leaves[i].space, spaces.Box)
        and layout.leaves[i].dtype != np.float16
        and 0 not in layout.leaves[i].shape
    }
    if observations is True:
        floats = [i for i in boxes.values() if layout.leaves[i].dtype.kind == "f"]
        if not floats:
            raise Unsupported(
                f"{layout.space!s:.120} has no Box of floats to normalise. Pass observations=False"
                + (f", or name some of its other Boxes: {list(boxes)}" if boxes else "")
            )
        return floats
    names = [observations] if isinstance(observations, str) else list(observations)
    for name in set(names) - boxes.keys():
        raise ValueError(f"{name!r} is none of the Boxes {list(boxes)}.{did_you_mean(name, boxes)}")
    return sorted({boxes[name] for name in names})
