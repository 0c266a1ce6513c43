"""The arrays behind the kernel's columns, and the Python values that they stand for."""

import io
import math
import pickle
from typing import Any

import numpy as np

from manyenv.core.batching import batch_column
from manyenv.core.garbage import without_garbage_collection
from manyenv.sources.native.kernel import words
from manyenv.sources.native.kernel.plan import PICKLE_PADDING, OutputColumn, Pickled, Storage

_FIRST_CAPACITY = 16


class ColumnArrays:
    """The memory of one output column, with a mask of the rows that have written to it.

    A row outside the mask holds zeros, unless the column is SIZED.
    """

    def __init__(self, column: OutputColumn, record: np.ndarray, count: int) -> None:
        self.column = column
        self._record = record
        self._mask = np.zeros(count, np.bool_)
        self._shapes = np.zeros((count, column.ndim), np.int64)
        record[words.MASK], record[words.SHAPES] = self._mask.ctypes.data, self._shapes.ctypes.data
        self._allocate((_FIRST_CAPACITY,) if column.form is Storage.SIZED else column.shape)

    def _allocate(self, shape: tuple[int, ...]) -> None:
        self._values = np.zeros((len(self._mask), *shape), self.column.dtype)
        self._record[words.VALUES] = self._values.ctypes.data
        self._record[words.CAPACITY] = math.prod(shape)

    def take(self, places: np.ndarray | None, constants: np.ndarray) -> "ColumnValues":
        """What the kernel has written, which is all in `places`. The column is then empty."""
        mask, values, is_sized = self._mask, self._values, self.column.form is Storage.SIZED
        if places is None:
            taken = ColumnValues(self.column, mask.copy(), values if is_sized else values.copy())
            mask.fill(0)
            if not is_sized:
                values.fill(0)
        else:
            taken = ColumnValues(self.column, mask[places], values[places])
            mask[places] = values[places] = 0
        if is_sized:
            taken.shapes = self._shapes if places is None else self._shapes[places]
            taken.constants = constants
        elif self.column.form is Storage.CONSTANT:
            taken.values = constants.take(taken.values)
        return taken

    def make_room(self) -> None:
        """Grow to hold the largest value so far. Call it after `take`."""
        if self.column.form is Storage.SIZED:
            needed = int(self._shapes.prod(axis=1).max())
            if needed > self._values.shape[1]:
                self._allocate((needed + needed // 2,))


class ColumnValues:
    """One column's results from one run. Those of a SIZED column hold only until the next."""

    __slots__ = ("column", "constants", "mask", "shapes", "values")
    shapes: np.ndarray
    constants: np.ndarray

    def __init__(self, column: OutputColumn, mask: np.ndarray, values: np.ndarray) -> None:
        self.column, self.mask, self.values = column, mask, values

    def batch(self) -> np.ndarray:
        """One array for all rows, as Gymnasium would batch these values."""
        if self.column.form is not Storage.SIZED:
            return self.values
        if self.column.cls is Pickled:
            return batch_column(self.by_place(), len(self.mask))
        (places,) = self.mask.nonzero()
        shapes = self.shapes[places]
        if self.column.cls is np.ndarray and (shapes == shapes[0]).all():
            shape = shapes[0].tolist()
            dense = np.zeros((len(self.mask), *shape), self.values.dtype)
            dense[places] = self.values[places, : math.prod(shape)].reshape(len(places), *shape)
            return dense
        objects = np.full(len(self.mask), None, object)
        objects[places] = np.fromiter(self._sized(places), object, len(places))
        return objects

    def by_place(self) -> dict[int, Any]:
        """Each value as the env gave it."""
        (places,) = self.mask.nonzero()
        if self.column.form is Storage.SIZED:
            values = self._sized(places)
        elif self.column.cls in (bool, int, float):
            values = self.values[places].tolist()
        elif self.column.cls is np.ndarray:
            values = [self.values[place, ...].copy() for place in places]
        else:
            values = list(self.values[places])
        return dict(zip(places.tolist(), values, strict=True))

    def _sized(self, places: np.ndarray) -> list[Any]:
        cls, shapes = self.column.cls, self.shapes[places]
        sizes = shapes.prod(axis=1).tolist()
        if cls is Pickled:
            return self._unpickled(places.tolist(), sizes)
        width = max(sizes)
        rows = self.values[places, :width]
        if cls is np.ndarray:
            each = zip(rows, sizes, shapes.tolist(), strict=True)
            return [row[:size].reshape(shape).copy() for row, size, shape in each]
        if cls is str:
            text = rows.tobytes().decode("utf-32-le", "surrogatepass")
            return [text[i * width : i * width + size] for i, size in enumerate(sizes)]
        lists = rows.tolist() if self.column.item in (bool, int, float) else list(map(list, rows))
        if min(sizes) < width:
            lists = [items[:size] for items, size in zip(lists, sizes, strict=True)]
        return lists if cls is list else list(map(tuple, lists))

    def _unpickled(self, places: list[int], sizes: list[int]) -> list[Any]:
        data, width = self.values.reshape(-1).data, self.values.shape[1]
        each = zip(places, sizes, strict=True)
        parts = [data[at * width : at * width + size - PICKLE_PADDING] for at, size in each]
        stream = io.BytesIO(b"".join([pickle.MARK, *parts, pickle.LIST, pickle.STOP]))
        unpickler = _Unpickler(stream, self.constants)
        with without_garbage_collection():
            return unpickler.load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, constants: np.ndarray) -> None:
        super().__init__(stream)
        self.persistent_load = constants.__getitem__  # type: ignore[method-assign]
