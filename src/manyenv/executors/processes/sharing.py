"""Pickles recipes so that large arrays are stored once, and what is shared stays shared."""

import contextlib
import functools
import multiprocessing.context
import multiprocessing.synchronize
import os
import sys
from collections.abc import Iterator
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from manyenv.core import shared_memory
from manyenv.core.large_arrays import ArrayStore, StoredArray, is_large
from manyenv.core.machine import usable_memory
from manyenv.core.numpy_versions import byte_bounds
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
        multiprocessing.context.set_spawning_popen(self)  # type: ignore[arg-type]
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
        if is_memmap and not is_large(array):
            return None
        low, high = byte_bounds(array)
        for each in self._shared_maps:
            if each.start <= low and high <= each.stop:
                # Workers would see what the caller writes later, on the pages that they have not.
                if is_memmap and each.writable and array.nbytes <= self._room:
                    return None
                descriptor = self.duplicate_for_child(each.descriptor)
                stored = StoredArray.at(array, descriptor, each.offset + low - each.start)
                return stored._replace(shared=each.writable and not is_memmap)
        return None

    @functools.cached_property
    def _room(self) -> int:
        return usable_memory() // 3

    @functools.cached_property
    def _shared_maps(self) -> list["_SharedMap"]:
        return list(_find_shared_maps()) if sys.platform == "linux" else []


class _SharedMap(NamedTuple):
    start: int
    stop: int
    descriptor: int  # A name would not do, as the file may have been deleted or replaced since.
    offset: int
    writable: bool


def _find_shared_maps() -> Iterator[_SharedMap]:
    """Those of this process whose files it has open, as Python's `mmap` keeps them."""
    import fcntl

    opened: dict[tuple[str, int], list[int]] = {}
    for entry in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            opened.setdefault((os.readlink(entry), entry.stat().st_ino), []).append(int(entry.name))
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        span, access, offset, _, inode, *path = line.split(maxsplit=5)
        # Not some pool's buffers, which its next step would change.
        if access[3] != "s" or not path or path[0].startswith(f"/memfd:{shared_memory.NAME}"):
            continue
        start, stop = (int(edge, 16) for edge in span.split("-"))
        writable = access[1] == "w"
        modes = [os.O_RDWR] if writable else [os.O_RDWR, os.O_RDONLY]
        for descriptor in opened.get((path[0], int(inode)), ()):
            # The file may be open more than once, and not each time for this use.
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE in modes:
                yield _SharedMap(start, stop, descriptor, int(offset, 16), writable)
                break
