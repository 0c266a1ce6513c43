"""Carries the large arrays in a step's infos, such as camera frames, through shared memory.

A worker copies them into a slot that is free, and marks it as taken. The pool's arrays are views of
the slot, which it frees once they are all gone. With no slot free, they go in the message.
"""

import contextlib
import mmap
import os
import pickle
import sys
import weakref
from collections.abc import Callable

import numpy as np

from manyenv.core.shared_memory import map_file, map_over
from manyenv.executors.encoding import IN_SLOT

# Only there is a file in memory, and costs nothing where it is not written.
AVAILABLE = sys.platform == "linux"
_SLOT_BYTES, _LEAST_BYTES, _ALIGNMENT = 1 << 32, 1 << 13, 64


class Slots:
    """One worker's, as that worker or the pool sees them."""

    def __init__(self, descriptor: int, worker: int, taken: memoryview) -> None:
        self._descriptor, self._taken = descriptor, taken
        self._first = worker * len(taken)
        self._maps: dict[int, mmap.mmap] = {}
        self._lent: dict[int, weakref.ref[np.ndarray]] = {}
        # The slot that the worker is filling, and where its arrays lie, by their addresses.
        self._slot, self._end = -1, 0
        self._placed: dict[int, tuple[int, np.ndarray]] = {}
        self._at_fork: list[tuple[int, bytes]] = []

    def copy(self, array: np.ndarray) -> np.ndarray:
        """For the worker: a copy that `pack` need not copy again, if it is a large one."""
        if array.nbytes >= _LEAST_BYTES and not array.dtype.hasobject:
            with contextlib.suppress(OSError):
                placed = self._place(array.nbytes).view(array.dtype).reshape(array.shape)
                placed[...] = array
                return placed
        return array.copy()

    def pack(self, value: object) -> bytes | None:
        """For the worker. None if the value is to be pickled in the ordinary way."""
        spans = []

        def stays(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LEAST_BYTES:
                return True
            raw = np.frombuffer(buffer.raw(), np.uint8)
            if raw.ctypes.data not in self._placed:
                raw = self.copy(raw)
            if (found := self._placed.get(raw.ctypes.data)) is not None:
                spans.append((found[0], found[0] + len(raw)))
            return found is None

        try:
            data = pickle.dumps(value, 5, buffer_callback=stays)
        except Exception:
            return None
        if not spans:
            return data
        self._taken[self._slot] = 1
        return IN_SLOT + pickle.dumps((self._slot, self._end, spans, data))

    def finish(self) -> None:
        """For the worker, once a reply has been encoded, in whichever way."""
        self._slot, self._end = -1, 0
        self._placed.clear()

    def _place(self, size: int) -> np.ndarray:
        if self._slot < 0:
            self._slot = self._taken.tobytes().find(0)
        start = self._end + -self._end % _ALIGNMENT
        if self._slot < 0 or start + size >= _SLOT_BYTES:
            raise OSError("there is no room")
        memory = self._map(self._slot, start + size, grow=True)
        place, self._end = np.frombuffer(memory, np.uint8, size, start), start + size
        # Held, so that the address is not used again.
        self._placed[place.ctypes.data] = start, place
        return place

    def unpack(self, packed: memoryview) -> object:
        """For the pool."""
        slot, size, spans, data = pickle.loads(packed)
        whole = np.frombuffer(self._map(slot, size, grow=False), np.uint8)
        self._lent[slot] = weakref.ref(whole)
        _lenders.add(self)
        return pickle.loads(data, buffers=[whole[start:stop] for start, stop in spans])

    def free_unused(self) -> None:
        for slot in [slot for slot, lent in self._lent.items() if lent() is None]:
            del self._lent[slot]
            self._taken[slot] = 0

    def reclaim(self) -> None:
        """Free those that a dead worker took for messages which never came."""
        for slot in range(len(self._taken)):
            self._taken[slot] = slot in self._lent

    def close(self) -> None:
        """Arrays that are still held keep their memory, and the rest is given back."""
        for slot, memory in self._maps.items():
            if slot not in self._lent or self._lent[slot]() is None:
                memory.madvise(mmap.MADV_REMOVE)
        _lenders.discard(self)

    def _map(self, slot: int, size: int, grow: bool) -> mmap.mmap:
        if slot not in self._maps or len(self._maps[slot]) < size:
            if grow:
                size = min(2 * size, _SLOT_BYTES - 1)
                # Unlike `ftruncate`, this cannot shorten the file under another worker.
                os.pwrite(self._descriptor, b"\0", self._offset(slot) + size)
            self._maps[slot] = map_file(self._descriptor, self._offset(slot), size, shared=True)
        return self._maps[slot]

    def _offset(self, slot: int) -> int:
        return (self._first + slot) * _SLOT_BYTES

    def before_fork(self) -> None:
        self._at_fork = [(s, self._maps[s][:]) for s, v in self._lent.items() if v() is not None]

    def after_fork(self, in_child: bool) -> None:
        """The child's arrays must not change when the parent frees their slots."""
        saved, self._at_fork = self._at_fork, []
        for slot, data in saved if in_child else ():
            map_over(self._maps[slot], self._descriptor, self._offset(slot), shared=False)
            self._maps[slot][:] = data


_lenders: weakref.WeakSet[Slots] = weakref.WeakSet()


def _for_each_lender(method: Callable[..., None], *args: bool) -> None:
    for lender in list(_lenders):
        method(lender, *args)


if AVAILABLE:
    os.register_at_fork(
        before=lambda: _for_each_lender(Slots.before_fork),
        after_in_parent=lambda: _for_each_lender(Slots.after_fork, False),
        after_in_child=lambda: _for_each_lender(Slots.after_fork, True),
    )
