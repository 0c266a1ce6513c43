"""Pickles recipes so that large arrays are stored once, and what is shared stays shared."""

import contextlib
import mmap
import multiprocessing.context
import multiprocessing.synchronize
import os
import sys
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from manyenv.core import shared_memory
from manyenv.core.large_arrays import ArrayStore, StoredArray, is_large
from manyenv.executors.pickling import dumps_for_worker, is_shared_tensor

_FROM_A_FORK = (
    "a lock, queue or Value of multiprocessing's 'fork' context can reach only a fork; make it "
    "with multiprocessing.get_context('spawn') or with a multiprocessing.Manager()"
)
_ON_WINDOWS = "on Windows, make it with a multiprocessing.Manager()"


class _Inherited(NamedTuple):
    descriptor: int

    def detach(self) -> int:
        return os.dup(self.descriptor)


class RecipePickler:
    """It holds the descriptors that its pickles name. Workers must inherit them.

    To `multiprocessing` it poses as the launcher of a child, which is the only time that queues,
    locks and values let themselves be pickled. `DupFd` and `duplicate_for_child` are for that.
    """

    DupFd = _Inherited

    def __init__(self) -> None:
        self._store = ArrayStore()
        self._duplicates: dict[int, int] = {}
        # A lock loses its name, and a value its memory, when the original is freed.
        self._originals: list[Any] = []

    @property
    def descriptors(self) -> list[int]:
        return [*self._store.descriptors, *self._duplicates.values()]

    def dumps(self, recipe: Any, what: str) -> bytes:
        self._originals.append(recipe)
        multiprocessing.context.set_spawning_popen(self)
        try:
            return dumps_for_worker(recipe, what, self._reduce)
        finally:
            multiprocessing.context.set_spawning_popen(None)

    def duplicate_for_child(self, descriptor: int) -> int:
        if descriptor not in self._duplicates:
            self._duplicates[descriptor] = os.dup(descriptor)
        return self._duplicates[descriptor]

    def close(self) -> None:
        self._store.close()
        self._originals.clear()
        while self._duplicates:
            os.close(self._duplicates.popitem()[1])

    def _reduce(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray or kind is np.memmap:
            stored = self._in_its_file(value) or (is_large(value) and self._store.add(value))
            return stored and (StoredArray.receive, (stored,))
        if isinstance(value, multiprocessing.synchronize.SemLock):
            if sys.platform == "win32":
                raise TypeError(_ON_WINDOWS)
            if value._semlock.name is None:  # type: ignore[attr-defined]  # noqa: SLF001
                raise TypeError(_FROM_A_FORK)
        reduce = ForkingPickler._extra_reducers.get(kind)  # type: ignore[attr-defined]  # noqa: SLF001
        if reduce and (
            kind.__module__.startswith("multiprocessing.")
            or is_shared_tensor(value)
            or "_wrapper" in getattr(value, "__dict__", ())  # The ctypes object in a `Value`.
        ):
            return reduce(value)
        return None

    def _in_its_file(self, array: np.ndarray) -> StoredArray | None:
        """For an array over a memmap, which becomes copy-on-write, or over shared memory."""
        root = array
        while isinstance(root.base, np.ndarray):
            root = root.base
        is_memmap = isinstance(root, np.memmap)
        if root.base is None or isinstance(root.base, bytes | bytearray) or not array.size:
            return None
        if (is_memmap and not is_large(array)) or not (found := _mapped_file(*byte_bounds(array))):
            return None
        descriptor, position, writable = found
        stored = StoredArray.at(array, self.duplicate_for_child(descriptor), position)
        return stored._replace(shared=writable and not is_memmap)


def _mapped_file(low: int, high: int) -> tuple[int, int, bool] | None:
    """For addresses in a shared map: a descriptor, `low`'s place in it, and if it is writable.

    A file's name would not do, as the file may have been deleted or replaced since.
    """
    if sys.platform != "linux":
        return None
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        span, access, offset, _, inode, *path = line.split(maxsplit=5)
        start, stop = (int(edge, 16) for edge in span.split("-"))
        if start <= low and high <= stop and access[3] == "s":
            # Not a view of some pool's buffers, which its next step would change.
            if not path or path[0].startswith(f"/memfd:{shared_memory.NAME}"):
                return None
            if (descriptor := _descriptor_of(path[0], int(inode), access[1] == "w")) is not None:
                return descriptor, int(offset, 16) + low - start, access[1] == "w"
    return None


def _descriptor_of(path: str, inode: int, writable: bool) -> int | None:
    access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
    for entry in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError, ValueError):
            if os.readlink(entry) == path and entry.stat().st_ino == inode:
                # The file may be open more than once, and not each time for this use.
                mmap.mmap(int(entry.name), 1, access=access).close()
                return int(entry.name)
    return None
