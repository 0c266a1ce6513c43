"""Checks a batch of actions and copies it into the buffers, before any env moves."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from manyenv.core.copies import own_copy
from manyenv.core.layout import Layout, Leaf
from manyenv.core.row_spaces import leaf_spaces, row_limits
from manyenv.core.values import SpaceMismatch, as_numbers, conform, first_true, integer_limits


def refusal(layout: Layout, leaf: Leaf, row: int, problem: object) -> ValueError:
    space = leaf_spaces(layout, leaf)[row] if layout.row_spaces else leaf.space
    return ValueError(f"env {row}: {leaf.name} {problem}; its space is {space!s:.120}")


class ActionWriter:
    def __init__(self, layout: Layout, buffers: list[np.ndarray]) -> None:
        self._layout = layout
        self._leaves = [
            _ArrayWriter(layout, leaf, buffer)
            if leaf.fixed
            else _ObjectWriter(layout, leaf, buffer)
            for leaf, buffer in zip(layout.leaves, buffers, strict=True)
        ]
        # `write_all(actions)` is every step's path, so a space of one array skips the tree.
        self.write_all = self._leaves[0].write_all if layout.is_array else self._write_all_nested

    def _write_all_nested(self, actions: Any) -> None:
        for leaf, batch in zip(self._leaves, self._split(actions), strict=True):
            leaf.write_all(batch)

    def write_masked(self, actions: Any, used: np.ndarray) -> None:
        self.write(actions, np.arange(len(used)), used)

    def write(self, actions: Any, rows: np.ndarray, used: np.ndarray | None = None) -> None:
        """Write one action for each of `rows`. Those outside `used` may hold any number."""
        for leaf, batch in zip(self._leaves, self._split(actions), strict=True):
            leaf.write(batch, rows, used)

    def _split(self, actions: Any) -> list[Any]:
        try:
            return self._layout.split(actions)
        except SpaceMismatch as mismatch:
            raise ValueError(f"{mismatch}; each of its leaves holds a batch") from None


class _LeafWriter:
    def __init__(self, layout: Layout, leaf: Leaf, buffer: np.ndarray) -> None:
        self._layout, self._leaf = layout, leaf
        self._buffer = buffer

    def write_all(self, batch: Any) -> None:
        self.write(batch, np.arange(len(self._buffer)), None)

    def write(self, batch: Any, rows: np.ndarray, used: np.ndarray | None) -> None:
        raise NotImplementedError

    def _check_count(self, count: int, rows: np.ndarray) -> None:
        if count != len(rows):
            detail = f"env {rows[count]} has none" if count < len(rows) else "too many"
            raise ValueError(
                f"expected one {self._leaf.name} for each of {len(rows)} envs, "
                f"got {count}: {detail}"
            )

    def _refuse(self, row: int, problem: object) -> ValueError:
        return refusal(self._layout, self._leaf, row, problem)


class _ObjectWriter(_LeafWriter):
    def write(self, batch: Any, rows: np.ndarray, used: np.ndarray | None) -> None:
        space = self._leaf.space
        if self._leaf.has_own_batches:
            batch = list(iterate(batch_space(space, len(rows)), batch))
        if isinstance(batch, str | dict) or not hasattr(batch, "__len__"):
            raise ValueError(f"expected a tuple with each env's {self._leaf.name}, got {batch!r}")
        self._check_count(len(batch), rows)
        for i, (row, value) in enumerate(zip(rows.tolist(), batch, strict=True)):
            try:
                wanted = used is None or used[i]
                self._buffer[row] = own_copy(self._leaf.conform(value)) if wanted else None
            except SpaceMismatch as mismatch:
                raise ValueError(f"env {row}: {mismatch}") from None


class _ArrayWriter(_LeafWriter):
    def __init__(self, layout: Layout, leaf: Leaf, buffer: np.ndarray) -> None:
        super().__init__(layout, leaf, buffer)
        # An empty batch has no extreme element, so it never takes the quick path.
        self._shape = buffer.shape if buffer.size else None
        self._dtype = buffer.dtype
        self._row_limits = row_limits(layout, leaf)
        self._limits = self._row_limits or integer_limits(leaf.space)
        # The quick test is `lowest <= element <= highest` for the extreme elements, which
        # `argmax` finds several times sooner than `max` on a small array. It stops at a NaN.
        self._flat = buffer.reshape(-1)
        self._lowest: float | None = None
        self._highest: float = np.inf
        if self._limits is not None and buffer.size:
            self._lowest, self._highest = int(self._limits[0].max()), int(self._limits[1].min())
            if self._lowest == 0:
                # Read as unsigned, a negative number is too large: one pass tests both ends.
                self._flat, self._lowest = self._flat.view(f"u{buffer.itemsize}"), None
        # A memoryview gives an element sooner than the array does, for the formats that it knows.
        self._elements: Any = (
            self._flat.data if self._flat.dtype.char in "bhilqBHILQfd" else self._flat
        )

    def write_all(self, batch: Any) -> None:
        if type(batch) is not np.ndarray:
            batch = self._numbers(batch)
        if batch.shape != self._shape:
            return super().write_all(batch)
        dtype = batch.dtype
        if not (
            dtype is self._dtype
            or dtype.kind == self._dtype.kind == "f"
            or np.can_cast(dtype, self._dtype)
        ):
            return super().write_all(batch)
        self._buffer[...] = batch
        flat, elements, lowest = self._flat, self._elements, self._lowest
        if not elements[flat.argmax()] <= self._highest or (
            lowest is not None and elements[flat.argmin()] < lowest
        ):
            self._check_values(self._buffer, np.arange(len(batch)))

    def write(self, batch: Any, rows: np.ndarray, used: np.ndarray | None) -> None:
        if used is None and self._is_plainly_fit(batch, len(rows)):
            self._buffer[rows] = batch
            return
        array = self._numbers(batch)
        if array.ndim == 0:
            raise ValueError(
                f"expected one {self._leaf.name} for each of {len(rows)} envs, got a scalar"
            )
        self._check_count(len(array), rows)
        if used is not None:
            array, rows = array[used], rows[used]
        if not len(rows):
            return
        if array.shape[1:] != self._leaf.shape:
            problem = f"must have shape {self._leaf.shape}, got shape {array.shape[1:]}"
            raise self._refuse(rows[0], problem)
        try:
            array = conform(array, array.shape, self._dtype)
        except SpaceMismatch as mismatch:
            raise self._refuse(rows[mismatch.index[0]], mismatch) from None
        self._check_values(array, rows)
        self._buffer[rows] = array

    def _is_plainly_fit(self, batch: Any, count: int) -> bool:
        """The quick test of `write_all`, for a batch that is not in the buffer yet."""
        if type(batch) is not np.ndarray or batch.dtype is not self._dtype or not batch.size:
            return False
        if batch.shape != (count, *self._leaf.shape):
            return False
        flat, lowest = batch.ravel().view(self._flat.dtype), self._lowest
        return flat.item(flat.argmax()) <= self._highest and (
            lowest is None or flat.item(flat.argmin()) >= lowest
        )

    def _numbers(self, batch: Any) -> np.ndarray:
        try:
            return as_numbers(batch)
        except SpaceMismatch as mismatch:
            raise ValueError(f"the batch of {self._leaf.name} {mismatch}") from None

    def _check_values(self, array: np.ndarray, rows: np.ndarray) -> None:
        if self._limits is None:
            bad = array != array
        else:
            lowest, highest = (side[rows] if self._row_limits else side for side in self._limits)
            bad = (array < lowest) | (array > highest)
        if np.count_nonzero(bad):
            index = first_true(bad)
            problem = "is NaN" if self._limits is None else f"{array[index[0]]} is out of range"
            raise self._refuse(rows[index[0]], problem)
