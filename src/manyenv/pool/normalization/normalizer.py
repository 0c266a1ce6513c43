"""`Normalizer`: the statistics, and what users may do with them."""

import math
from collections.abc import Iterable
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


class Normalizer:
    """The running statistics of a pool. `manyenv.normalize` returns one.

    Attributes:
        frozen: While true, the statistics are used but not updated.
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
        self.frozen = False
        self._layout, self._ops = layout, ops
        self._gamma, self._clip, self._epsilon = float(gamma), float(clip), float(epsilon)
        kind = ArrayMoments if ops.xp is np else TensorMoments
        settings = ops, float(epsilon), float(clip)
        self._leaves: dict[int, Moments] = {
            i: kind(layout.leaves[i].name, math.prod(layout.leaves[i].shape), *settings)
            for i in chosen_leaves(layout, observations)
        }
        self._returns = kind("the reward", 1, *settings) if rewards else None

    def apply(self, observations: Any) -> Any:
        """Normalise raw observations, one or a batch, without updating the statistics."""
        ops, parts = self._ops, self._layout.split(observations)
        for i, moments in self._leaves.items():
            leaf, given = self._layout.leaves[i], ops.send(parts[i])
            shape = tuple(np.shape(given))
            shape = shape[: max(0, len(shape) - len(leaf.shape))] + leaf.shape
            values = ops.copy(ops.conform(given, shape, leaf.dtype, leaf.name))
            values = values.reshape(-1, len(moments.mean))
            out = ops.zeros(tuple(values.shape), result_dtype(leaf))
            moments.standardize(values, ~ops.zeros((len(values),), np.bool_), out)
            parts[i] = out.reshape(shape)
        return self._layout.join(parts)

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of the statistics, such as "observation/mean", to keep beside a policy."""
        return {key: self._ops.fetch(array).copy() for key, array in self._arrays().items()}

    def load_state_dict(self, state: Any) -> None:
        """Take the statistics in `state`, from `state_dict` or, as saved, from `numpy.load`."""
        arrays = self._arrays()
        expected = {key: tuple(array.shape) for key, array in arrays.items()}
        if (got := {key: np.shape(state[key]) for key in state}) != expected:
            raise ValueError(f"expected statistics of the shapes {expected}, got {got}")
        values = {key: np.array(state[key], np.float64) for key in arrays}
        for key, value in values.items():
            if not np.isfinite(value).all() or (not key.endswith("mean") and (value < 0).any()):
                raise ValueError(f"{key!r} cannot be {value!s:.80}")
        for key, array in arrays.items():
            array[...] = self._ops.send(values[key])

    def _settings(self) -> dict[str, float]:
        return {"gamma": self._gamma, "clip": self._clip, "epsilon": self._epsilon}

    def _arrays(self) -> Arrays:
        named = {
            f"observation/{name_of(self._layout.leaves[i])}".rstrip("/"): moments
            for i, moments in self._leaves.items()
        }
        named |= {"return": self._returns} if self._returns else {}
        return {
            f"{name}/{f}": getattr(moments, f) for name, moments in named.items() for f in _FIELDS
        }

    def _space(self, tree: Tree) -> spaces.Space:
        """The observation space, as normalised."""
        if isinstance(tree, dict):
            return spaces.Dict([(key, self._space(branch)) for key, branch in tree.items()])
        if isinstance(tree, tuple):
            return spaces.Tuple([self._space(branch) for branch in tree])
        leaf = self._layout.leaves[tree]
        if tree not in self._leaves:
            return leaf.space
        return spaces.Box(-self._clip, self._clip, leaf.shape, result_dtype(leaf))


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
