"""Nested spaces and their batches as named leaves, or as one flat vector, and back.

A leaf is a space that is no Tuple or Dict. Its name is its path, such as "2/0/a", and the adapters
use the same keys. `leave_out` takes the names of leaves, or of whole branches.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.layout import Layout, Leaf
from manyenv.core.naming import array_leaves, named_leaves
from manyenv.core.values import SpaceMismatch, as_numbers, conform

__all__ = ["flat_space", "flatten", "from_leaves", "leaves", "to_leaves", "unflatten"]


def leaves(space: spaces.Space, leave_out: Iterable[str] = ()) -> dict[str, spaces.Space]:
    """The space at each leaf of `space`, by name, less those at or under `leave_out`."""
    layout = Layout(space, "value")
    return {name: layout.leaves[i].space for name, i in named_leaves(layout, leave_out).items()}


def to_leaves(space: spaces.Space, batch: Any, leave_out: Iterable[str] = ()) -> dict[str, Any]:
    """The part of a batch of `space`, or of one value, at each of `leaves`. Nothing is copied."""
    layout = Layout(space, "value")
    parts = layout.split(batch)
    return {name: parts[i] for name, i in named_leaves(layout, leave_out).items()}


def from_leaves(space: spaces.Space, named: Mapping[str, Any]) -> Any:
    """The inverse of `to_leaves`. `named` must have every leaf of `space`."""
    layout = Layout(space, "value")
    names = named_leaves(layout)
    if names.keys() != set(named):
        raise ValueError(f"expected the leaves {list(names)}, got {list(named)}")
    return layout.join([named[name] for name in names])


def flat_space(space: spaces.Space, leave_out: Iterable[str] = ()) -> spaces.Box:
    """The Box of one row of `flatten`'s result. Its dtype is float32, or float64 if need be."""
    layout = Layout(space, "value")
    kept = [layout.leaves[i] for i in array_leaves(layout, "a flat vector", leave_out).values()]
    dtype = _flat_dtype(kept)
    low, high = (
        np.concatenate(ends, dtype=dtype) for ends in zip(*map(_bounds, kept), strict=True)
    )
    return spaces.Box(low, high, dtype=dtype)


def flatten(space: spaces.Space, batch: Any, leave_out: Iterable[str] = ()) -> np.ndarray:
    """A batch, with any leading axes, as vectors. As in Gymnasium, discrete values are one-hot."""
    layout = Layout(space, "value")
    parts, places = layout.split(batch), array_leaves(layout, "a flat vector", leave_out).values()
    vectors = [_encode(layout.leaves[i], parts[i]) for i in places]
    if len({vector.shape[:-1] for vector in vectors}) > 1:
        found = {layout.leaves[i].name: v.shape[:-1] for i, v in zip(places, vectors, strict=True)}
        raise ValueError(f"the leaves hold batches of different shapes: {found}")
    return np.concatenate(vectors, -1, dtype=_flat_dtype([layout.leaves[i] for i in places]))


def unflatten(space: spaces.Space, vectors: Any) -> Any:
    """The inverse of `flatten`. A discrete value is the largest of its entries; integers round."""
    layout, array = Layout(space, "value"), as_numbers(vectors)
    array_leaves(layout, "a flat vector")
    edges = np.cumsum([_width(leaf) for leaf in layout.leaves])
    if array.shape[-1:] != (edges[-1],):
        raise ValueError(f"expected vectors of {edges[-1]} numbers, got shape {array.shape}")
    return layout.join(list(map(_decode, layout.leaves, np.split(array, edges[:-1], axis=-1))))


def _choices(leaf: Leaf) -> tuple[np.ndarray, np.ndarray] | None:
    """For a leaf that is one-hot: each element's first value, and how many values it has."""
    space = leaf.space
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return np.ravel(space.start).astype(np.int64), np.ravel(counts).astype(np.int64)
    return None


def _width(leaf: Leaf) -> int:
    choices = _choices(leaf)
    return math.prod(leaf.shape) if choices is None else int(choices[1].sum())


def _bounds(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(leaf.space, spaces.Box):
        return leaf.space.low.ravel(), leaf.space.high.ravel()
    return np.zeros(_width(leaf)), np.ones(_width(leaf))


def _flat_dtype(kept: list[Leaf]) -> Any:
    return np.result_type(np.float32, *(leaf.dtype for leaf in kept if _choices(leaf) is None)).type


def _encode(leaf: Leaf, part: Any) -> np.ndarray:
    try:
        array = as_numbers(part)
        lead = array.shape[: max(0, array.ndim - len(leaf.shape))]
        array = conform(array, lead + leaf.shape, leaf.dtype).reshape(*lead, math.prod(leaf.shape))
    except SpaceMismatch as mismatch:
        raise ValueError(f"{leaf.name} {mismatch}") from None
    if (choices := _choices(leaf)) is None:
        if array.dtype.kind in "iu" and array.itemsize == 8 and _is_inexact(array):
            raise ValueError(f"{leaf.name} holds an integer too large for a float")
        return array
    first, counts = choices
    picks = array.astype(np.int64) - first
    if ((picks < 0) | (picks >= counts)).any():
        raise ValueError(f"{leaf.name} holds a value outside {leaf.space}")
    hot = np.zeros((*lead, counts.sum()), np.bool_)
    np.put_along_axis(hot, picks + counts.cumsum() - counts, True, axis=-1)
    return hot


def _is_inexact(integers: np.ndarray) -> bool:
    # Not `abs`, which leaves the least int64 negative.
    return bool(integers.size) and max(int(integers.max()), -int(integers.min())) > 2**53


def _decode(leaf: Leaf, vectors: np.ndarray) -> np.ndarray:
    if leaf.dtype.kind != "f" and np.isnan(vectors).any():
        raise ValueError(f"the entries for {leaf.name} hold a NaN")
    if (choices := _choices(leaf)) is not None:
        first, counts = choices
        groups = np.split(vectors, counts.cumsum()[:-1], axis=-1)
        vectors = np.stack([group.argmax(-1) for group in groups], -1) + first
    elif leaf.dtype.kind != "f":
        low, high = _bounds(leaf)
        rounded = np.rint(vectors).clip(low, high)
        # As a float, a bound near 2**63 rounds up, and the cast would wrap around.
        top = rounded >= high
        vectors = np.where(top, high, np.where(top, 0, rounded).astype(leaf.dtype))
    return vectors.astype(leaf.dtype).reshape(vectors.shape[:-1] + leaf.shape)
