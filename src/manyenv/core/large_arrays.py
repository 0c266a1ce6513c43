"""Stores each large array once, and gives every env or worker a copy-on-write map of it."""

import mmap
import os
import sys
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.numpy_versions import byte_bounds
from manyenv.core.shared_memory import PrivateMap, map_file, nameless_file, new_tag

LARGE_BYTES = 1 << 20
# Linux allows a process 65,530 maps, and libraries and threads need some of them.
_MOST_MAPS = 48_000
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
# The arrays that this worker got in its recipe, by their ids.
_received: dict[int, tuple[np.ndarray, "StoredArray"]] = {}


def is_large(value: Any) -> bool:
    kinds = np.ndarray, np.memmap
    return type(value) in kinds and value.nbytes >= LARGE_BYTES and not value.dtype.hasobject


class StoredArray(NamedTuple):
    """Where an array lies. It holds in a worker too, which inherits the descriptor."""

    file: int | str  # A descriptor, or on Windows the name of the memory.
    start: int  # Of the map in the file, on the edge of a page.
    size: int
    offset: int  # Of the first element in the map.
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    kind: type[np.ndarray]
    writable: bool
    shared: bool = False  # Writes reach the file, and so everyone else.

    @classmethod
    def at(cls, array: np.ndarray, file: int | str, position: int) -> "StoredArray":
        """For an array whose lowest byte is at `position` in the file."""
        (low, high), gap = byte_bounds(array), position % mmap.ALLOCATIONGRANULARITY
        place = position - gap, gap + high - low, gap + array.ctypes.data - low
        layout = array.shape, array.strides, array.dtype
        return cls(file, *place, *layout, type(array), array.flags.writeable)

    def map(self) -> np.ndarray:
        if sys.platform == "win32":
            memory = PrivateMap(-1, self.size, tagname=self.file, access=mmap.ACCESS_COPY)
        else:
            memory = map_file(int(self.file), self.start, self.size, self.shared)
        array = np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)
        if len(_maps) < _MOST_MAPS or self.shared:
            _maps.add(memory)
        else:
            array = array.copy("K")
        # A memmap is read-only to protect its file, which a private map does anyway.
        array.flags.writeable = self.writable or self.kind is np.memmap
        return array if self.kind is np.ndarray else array.view(self.kind)

    def receive(self) -> np.ndarray:
        """Map it in a worker, and note where the worker's envs can get maps of their own."""
        array = self.map()
        if not self.shared:
            _received[id(array)] = array, self
        return array


class ArrayStore:
    """Arrays as they were when first added, in one file. Maps of them outlive the store."""

    def __init__(self, from_recipe: bool = False) -> None:
        self.descriptors: list[int] = []
        # Any other store in a worker is an env's, which may have written to what it received.
        self._received = _received if from_recipe else {}
        self._stored: dict[int, tuple[np.ndarray, StoredArray]] = {}
        self._named: list[mmap.mmap] = []
        self._end = 0
        self._lock = threading.Lock()
        weakref.finalize(self, _close_all, self.descriptors)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayStore, (True,)

    def own_copy(self, array: np.ndarray) -> np.ndarray:
        """A copy of a large, writable array that takes memory only where it is written.

        That of a plain array is in C order, as `array.copy()` is.
        """
        is_plain = type(array) is np.ndarray
        if id(array) in self._received and (array.flags.c_contiguous or not is_plain):
            return self._received[id(array)][1].map()
        # Like any other subclass, the caller's own memmap is passed on as it is.
        return self.add(array, c_order=True).map() if is_plain else array

    def deep_copy(self, array: np.ndarray) -> np.ndarray:
        """The same for a contiguous array, as `copy.deepcopy` gives it: writable, in its order."""
        received = self._received.get(id(array))
        return (received[1] if received else self.add(array))._replace(writable=True).map()

    def add(self, array: np.ndarray, c_order: bool = False) -> StoredArray:
        with self._lock:
            if id(array) not in self._stored:
                is_dense = array.flags.c_contiguous if c_order else array.flags.forc
                dense = array if is_dense else array.copy()
                data = np.asarray(dense).ravel("K").view(np.uint8).data
                stored = StoredArray.at(dense, *self._write(data))
                self._stored[id(array)] = array, stored._replace(writable=array.flags.writeable)
            return self._stored[id(array)][1]

    def _write(self, data: memoryview) -> tuple[int | str, int]:
        if sys.platform == "win32":
            self._named.append(mmap.mmap(-1, len(data), tagname=(tag := new_tag())))
            self._named[-1][:] = data
            return tag, 0
        if not self.descriptors:
            self.descriptors.append(nameless_file())
        position = self._end = self._end + -self._end % mmap.PAGESIZE
        while done := data[self._end - position :][: 1 << 30]:
            self._end += os.pwrite(self.descriptors[0], done, self._end)
        return self.descriptors[0], position

    def close(self) -> None:
        _close_all(self.descriptors)
        self._stored.clear()
        self._named.clear()
        self._end = 0


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())
