"""A space as a tree of constants, which compiled code walks while it is compiled."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from manyenv.compiler.analysis.values import MACHINE_TYPES
from manyenv.core.layout import Layout, Path, Tree, path_name


class SpacePart(NamedTuple):
    """`form` is dict, tuple, np.ndarray for a leaf of numbers, or object for any other leaf."""

    name: str
    form: type
    keys: tuple[Any, ...] = ()
    parts: tuple["SpacePart", ...] = ()
    leaf: int = -1  # Its position among the layout's leaves.
    shape: tuple[int, ...] = ()
    dtype: Any = None
    row_bytes: int = 0
    is_discrete: bool = False
    takes_text: bool = False
    offset: int | None = None  # If the leaves lie in one piece of memory, and not in buffers.

    @property
    def is_leaf(self) -> bool:
        return self.form is not dict and self.form is not tuple


def part_of(layout: Layout, offsets: list[int] | None = None) -> SpacePart:
    return _part(layout, layout.tree, (), offsets)


def _part(layout: Layout, tree: Tree, path: Path, offsets: list[int] | None) -> SpacePart:
    name = path_name(layout.name, path)
    if not isinstance(tree, int):
        branches = tree if isinstance(tree, dict) else dict(enumerate(tree))
        parts = (_part(layout, each, (*path, key), offsets) for key, each in branches.items())
        return SpacePart(name, type(tree), tuple(branches), tuple(parts))
    leaf = layout.leaves[tree]
    part = SpacePart(name, object, leaf=tree, shape=leaf.shape, dtype=leaf.dtype)
    if not (leaf.fixed and leaf.dtype.type in MACHINE_TYPES):
        structured = isinstance(leaf.space, spaces.Graph | spaces.OneOf | spaces.Sequence)
        return part._replace(takes_text=not (leaf.fixed or structured))
    return part._replace(
        form=np.ndarray,
        row_bytes=leaf.row_bytes,
        is_discrete=isinstance(leaf.space, spaces.Discrete),
        offset=None if offsets is None else offsets[tree],
    )
