"""Checks a value against its space, and copies it into the space's own types.

Lists stand for arrays and tuples, so what JSON gives is read as it is. This is stricter than a
pool is with its envs, because one simulator's NaN would ruin the learner for all of them.
"""

from collections.abc import Callable, Mapping
from operator import le
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.copies import own_copy
from manyenv.core.layout import Layout
from manyenv.core.values import (
    ARRAY_SPACES,
    SpaceMismatch,
    as_numbers,
    check_kind,
    conform,
    first_true,
)

# Raises `SpaceMismatch`, naming the leaf.
Reader = Callable[[Any], Any]
# Up to this length, Python compares numbers sooner than NumPy starts to.
_SHORT = 16


def reader(space: spaces.Space, name: str, box_bounds: bool) -> Reader:
    """Without `box_bounds`, any finite number fits a Box: policies overshoot."""
    layout = Layout(space, name)
    leaves = [_leaf(leaf.space, leaf.name, box_bounds) for leaf in layout.leaves]
    if isinstance(layout.tree, int):
        return leaves[0]

    def read(value: Any) -> Any:
        parts = zip(leaves, layout.split(value), strict=True)
        return layout.join([leaf(part) for leaf, part in parts])

    return read


def _leaf(space: spaces.Space, name: str, box_bounds: bool) -> Reader:
    read: Reader
    if isinstance(space, ARRAY_SPACES):
        read = _array(space, box_bounds)
    elif isinstance(space, spaces.Sequence) and not space.stack:
        read = _sequence(space, box_bounds)
    elif isinstance(space, spaces.Sequence) and isinstance(space.feature_space, ARRAY_SPACES):
        read = _stack(space.feature_space, box_bounds)
    elif isinstance(space, spaces.OneOf):
        read = _one_of(space, box_bounds)
    elif isinstance(space, spaces.Graph):
        read = _graph(space, box_bounds)
    else:
        read = _other(space)

    def read_named(value: Any) -> Any:
        try:
            return read(value)
        except SpaceMismatch as mismatch:
            raise SpaceMismatch(f"{name} {mismatch}; its space is {space!s:.120}") from None

    return read_named


def _limits(space: Any, box_bounds: bool) -> tuple[Any, Any]:
    if isinstance(space, spaces.Discrete):
        return int(space.start), int(space.start) + int(space.n) - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + (space.nvec - 1)
    if isinstance(space, spaces.MultiBinary) or space.dtype.kind == "b":
        return 0, 1
    widest = np.finfo(space.dtype) if space.dtype.kind == "f" else np.iinfo(space.dtype)
    if not box_bounds:
        return widest.min, widest.max
    return np.maximum(space.low, widest.min), np.minimum(space.high, widest.max)


def _checked(value: Any, shape: tuple[int, ...], dtype: np.dtype, low: Any, high: Any) -> Any:
    if type(value) is not np.ndarray or value.dtype != dtype or value.shape != shape:
        # What overflows becomes infinite, and is refused below.
        with np.errstate(over="ignore"):
            value = conform(value, shape, dtype)
    array = value.copy()
    inside = (array >= low) & (array <= high)
    if np.count_nonzero(inside) != array.size:
        index = first_true(~np.asarray(inside))
        where = f" at {list(index)}" if index else ""
        fault = "out of range" if np.isfinite(array[index]) else "not finite"
        raise SpaceMismatch(f"has {array[index]}{where}, which is {fault}")
    return array


def _array(space: Any, box_bounds: bool) -> Reader:
    shape, dtype, (low, high) = tuple(space.shape), space.dtype, _limits(space, box_bounds)
    if len(shape) == 1 and shape[0] <= _SHORT:
        return _short_vector(shape, dtype, low, high)
    if not isinstance(space, spaces.Discrete):
        return lambda value: _checked(value, shape, dtype, low, high)
    scalar = dtype.type

    def read_discrete(value: Any) -> Any:
        if type(value) in (int, scalar) and low <= value <= high:
            return scalar(value)
        return _checked(value, shape, dtype, low, high)[()]

    return read_discrete


def _short_vector(shape: tuple[int, ...], dtype: np.dtype, low: Any, high: Any) -> Reader:
    lows, highs = (np.broadcast_to(limit, shape).tolist() for limit in (low, high))
    plain = shape[0], {float if dtype.kind == "f" else int}

    def fits(numbers: list[Any]) -> bool:
        return all(map(le, lows, numbers)) and all(map(le, numbers, highs))

    def read(value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray and value.dtype == dtype and value.shape == shape:
            if fits(value.tolist()):
                return value.copy()
        elif kind is list and (len(value), set(map(type, value))) == plain and fits(value):
            return np.array(value, dtype)
        return _checked(value, shape, dtype, low, high)

    return read


def _stack(space: Any, box_bounds: bool) -> Reader:
    """Any number of values of an array space, along a first axis."""
    low, high = _limits(space, box_bounds)

    def read(value: Any) -> Any:
        array = as_numbers(value)
        if not array.ndim:
            raise SpaceMismatch(f"must be a sequence, got {value!r:.80}")
        if not len(array):
            return np.zeros((0, *space.shape), space.dtype)
        return _checked(array, (len(array), *space.shape), space.dtype, low, high)

    return read


def _sequence(space: spaces.Sequence, box_bounds: bool) -> Reader:
    item = reader(space.feature_space, "has an item that", box_bounds)

    def read(value: Any) -> Any:
        if not (isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0):
            raise SpaceMismatch(f"must be a sequence, got {value!r:.80}")
        return tuple(map(item, value))

    return read


def _one_of(space: spaces.OneOf, box_bounds: bool) -> Reader:
    choices = [reader(part, "has a value that", box_bounds) for part in space.spaces]

    def read(value: Any) -> Any:
        check_kind(space, value)
        return np.int64(value[0]), choices[int(value[0])](value[1])

    return read


def _graph(space: spaces.Graph, box_bounds: bool) -> Reader:
    parts = space.node_space, space.edge_space
    if not all(part is None or isinstance(part, ARRAY_SPACES) for part in parts):
        return _other(space)
    read_nodes = _stack(space.node_space, box_bounds)
    read_edges = None if space.edge_space is None else _stack(space.edge_space, box_bounds)
    read_links = _stack(spaces.Box(0, 2**31 - 1, (2,), np.int32), True)

    def read(value: Any) -> Any:
        if isinstance(value, spaces.GraphInstance):
            value = value._asdict()
        if not isinstance(value, Mapping) or "nodes" not in value:
            raise SpaceMismatch(f"must have nodes, edges and edge_links, got {value!r:.80}")
        nodes, edges, links = read_nodes(value["nodes"]), *map(value.get, ("edges", "edge_links"))
        if edges is None and links is None:
            return spaces.GraphInstance(nodes, None, None)
        if read_edges is None:
            raise SpaceMismatch("must have no edges")
        edges, links = read_edges(edges), read_links(links)
        if len(edges) != len(links) or (links >= len(nodes)).any():
            raise SpaceMismatch("must link two of its nodes for each edge")
        return spaces.GraphInstance(nodes, edges, links)

    return read


def _other(space: spaces.Space) -> Reader:
    has_test = type(space).contains is not spaces.Space.contains

    def read(value: Any) -> Any:
        check_kind(space, value)
        if has_test and not space.contains(value):
            raise SpaceMismatch(f"cannot be {value!r:.80}")
        return own_copy(value)

    return read
