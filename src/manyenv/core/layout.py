"""A space resolved into named flat leaves, and back. Only this module knows Tuple and Dict."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.values import (
    ARRAY_SPACES,
    SpaceMismatch,
    batches_as_tuple,
    check_kind,
    conform,
    defines_equality,
)

Path = tuple[Any, ...]
# A tuple or dict of trees, or a leaf's position in `Layout.leaves`.
Tree = tuple["Tree", ...] | dict[Any, "Tree"] | int


def path_name(root: str, path: Path) -> str:
    return root + "".join(f"[{key!r}]" for key in path)


@dataclass(frozen=True)
class Leaf:
    """A space with no Tuple or Dict in it. One of variable size has dtype `object`."""

    name: str
    path: Path
    space: spaces.Space
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def fixed(self) -> bool:
        return self.dtype != object

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def has_own_batches(self) -> bool:
        """Whether its size varies, and the user has taught Gymnasium a batched form of it."""
        return not (self.fixed or batches_as_tuple(self.space))

    def conform(self, value: Any) -> Any:
        """One env's value for this leaf, as stored. Raises `SpaceMismatch`, naming the leaf."""
        try:
            if self.fixed:
                return conform(value, self.shape, self.dtype)
            check_kind(self.space, value)
        except SpaceMismatch as mismatch:
            raise SpaceMismatch(
                f"{self.name} {mismatch}; its space is {self.space!s:.120}"
            ) from None
        return value


class Layout:
    """The leaves of a space. `split` and `join` work alike on one value and on a batch.

    Attributes:
        row_spaces: Each row's own space, if their bounds differ. `space` then contains them all.
    """

    row_spaces: tuple[spaces.Space, ...] = ()

    def __init__(
        self, space: spaces.Space, name: str, row_spaces: tuple[spaces.Space, ...] = ()
    ) -> None:
        if not isinstance(space, spaces.Space):
            raise TypeError(f"the {name} space must be a gymnasium Space, got {space!r}")
        self.space = space
        self.name = name
        self.row_spaces = row_spaces
        self.leaves: list[Leaf] = []
        self.tree = self._resolve(space, ())
        # The common case, which hot paths treat apart: the space is one array.
        self.is_array = isinstance(space, ARRAY_SPACES)

    def _resolve(self, space: spaces.Space, path: Path) -> Tree:
        if isinstance(space, spaces.Dict):
            return {key: self._resolve(part, (*path, key)) for key, part in space.spaces.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(self._resolve(part, (*path, i)) for i, part in enumerate(space.spaces))
        shape, dtype = (space.shape, space.dtype) if isinstance(space, ARRAY_SPACES) else ((), "O")
        name = path_name(self.name, path)
        self.leaves.append(Leaf(name, path, space, tuple(map(int, shape or ())), np.dtype(dtype)))
        return len(self.leaves) - 1

    def split(self, value: Any) -> list[Any]:
        """The value at each leaf. Raises `SpaceMismatch` if the nesting differs from the space's.

        As in Gymnasium, a dict may have keys beyond its space's, and they are left out.
        """
        if type(value) is dict and (keys := self.flat_keys) and value.keys() >= keys.keys():
            return list(map(value.__getitem__, keys))
        return list(self._walk(self.tree, value, ()))

    @cached_property
    def flat_keys(self) -> dict[Any, Any] | None:
        """The tree of a Dict whose values are all leaves, as with most agents' spaces."""
        tree = self.tree
        return tree if isinstance(tree, dict) and {*map(type, tree.values())} == {int} else None

    def _walk(self, tree: Tree, value: Any, path: Path) -> Iterator[Any]:
        if isinstance(tree, int):
            yield value
        elif isinstance(tree, dict):
            if not isinstance(value, Mapping) or not all(key in value for key in tree):
                got = f"keys {list(value.keys())}" if isinstance(value, Mapping) else _kind(value)
                name = path_name(self.name, path)
                raise SpaceMismatch(f"{name} must be a dict with keys {list(tree)}, got {got}")
            for key, branch in tree.items():
                yield from self._walk(branch, value[key], (*path, key))
        else:
            if not _has_items(value) or len(value) != len(tree):
                name = path_name(self.name, path)
                raise SpaceMismatch(
                    f"{name} must be a tuple of {len(tree)} items, got {_kind(value)}"
                )
            for i, branch in enumerate(tree):
                yield from self._walk(branch, value[i], (*path, i))

    def join(self, values: Sequence[Any]) -> Any:
        """The inverse of `split`."""
        if keys := self.flat_keys:
            return {key: values[place] for key, place in keys.items()}
        return fill(self.tree, values)

    def join_each(self, batches: Sequence[Any], count: int) -> Iterable[Any]:
        """`join` for each of `count` rows, given a batch for each leaf."""
        return _fill_each(self.tree, batches, count)

    def conform(self, value: Any) -> list[Any]:
        """One env's value as checked leaves."""
        parts = self.split(value)
        return [leaf.conform(part) for leaf, part in zip(self.leaves, parts, strict=True)]

    def matches(self, other: "Layout") -> bool:
        """Unlike `==` on their spaces, this heeds the order of a Dict's keys."""
        ours, theirs = (self.space, *self.row_spaces), (other.space, *other.row_spaces)
        same_rows = len(ours) == len(theirs) and all(map(_same_space, ours, theirs))
        return same_rows and self.tree == other.tree

    def of_row(self, place: int) -> "Layout":
        return Layout(self.row_spaces[place], self.name) if self.row_spaces else self

    def require_same_shapes(self, other: "Layout", row: int, other_row: int) -> None:
        """Refuse two envs whose spaces differ in more than their bounds."""
        if self.tree != other.tree or not all(map(_same_shape, self.leaves, other.leaves)):
            self.of_row(0).require_same(other.of_row(0), row, other_row)

    def require_same(self, other: "Layout", row: int, other_row: int) -> None:
        """Refuse two envs whose spaces differ."""
        if not self.matches(other):
            raise ValueError(
                f"every env in a pool needs the same {self.name} space: env {row} has "
                f"{self.space}, and env {other_row} has {other.space}"
            )


def fill(tree: Tree, values: Sequence[Any]) -> Any:
    if isinstance(tree, int):
        return values[tree]
    if isinstance(tree, dict):
        return {key: fill(branch, values) for key, branch in tree.items()}
    return tuple([fill(branch, values) for branch in tree])


def _fill_each(tree: Tree, batches: Sequence[Any], count: int) -> Iterable[Any]:
    """Builtins do all the work for a row."""
    if isinstance(tree, int):
        batch: Iterable[Any] = batches[tree]
        return batch
    branches = [
        _fill_each(b, batches, count) for b in (tree.values() if isinstance(tree, dict) else tree)
    ]
    rows = zip(*branches, strict=False) if branches else itertools.repeat((), count)
    return (
        map(dict, map(zip, itertools.repeat(tuple(tree)), rows)) if isinstance(tree, dict) else rows
    )


def _same_shape(one: Leaf, other: Leaf) -> bool:
    if not (one.fixed and type(one.space) is type(other.space)):
        return _same_space(one.space, other.space)
    return (one.shape, one.dtype) == (other.shape, other.dtype)


def _same_space(one: Any, other: Any) -> bool:
    """`==`, except that a space which defines none need only share its type, at any depth."""
    if one is other:
        return True
    if not defines_equality(one) or type(one) is not type(other):
        return type(one) is type(other) or bool(one == other)
    if isinstance(one, spaces.Dict):
        return one.keys() == other.keys() and all(_same_space(one[key], other[key]) for key in one)
    if isinstance(one, spaces.Tuple | spaces.OneOf):
        return len(one) == len(other) and all(map(_same_space, one.spaces, other.spaces))
    if isinstance(one, spaces.Sequence):
        return one.stack == other.stack and _same_space(one.feature_space, other.feature_space)
    if type(one) is spaces.Box and _bounds(one) == _bounds(other):
        return True  # Its own `==` takes longer than many envs take to build.
    return bool(one == other)


def _bounds(box: spaces.Box) -> tuple[Any, ...]:
    return box.dtype, box.shape, box.low.tobytes(), box.high.tobytes()


def _has_items(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0


def _kind(value: Any) -> str:
    size = f" of {len(value)}" if _has_items(value) else ""
    return f"{type(value).__name__}{size}"
