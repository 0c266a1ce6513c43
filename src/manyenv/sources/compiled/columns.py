"""A shard's state and parameters, one array a field, and the table that shows the kernel where."""

import os
from collections.abc import Mapping

import numpy as np

from manyenv.core.buffers import Column, lay_out
from manyenv.core.large_arrays import is_large
from manyenv.sources.compiled.schema import GENERATOR, OPTION, TILE, Slot


class ShardColumns:
    """A slot that is not writable is stored once for all rows, until some row's value differs."""

    def __init__(self, slots: list[Slot], rows: int, values: Mapping[str, np.ndarray]) -> None:
        """`values` has each slot's first value: for all rows, or with a leading axis of rows."""
        self._slots = {slot.name: slot for slot in slots}
        self._rows = rows
        # It counts the times that a value which snapshots hold has moved to another array.
        self.moves = 0
        self._entries: dict[str, int] = {}
        self._shared: set[str] = set()
        self.table = np.zeros((len(slots), 2), np.int64)
        self._arrays: dict[str, np.ndarray] = {}
        writable = {slot.name: Column(slot.shape, slot.dtype) for slot in slots if slot.writable}
        state = lay_out(writable, rows)
        for slot in slots:
            value = values.get(slot.name)
            if slot.writable:
                self.place(slot.name, state[slot.name])
                # Writing zeros would make the system commit the memory.
                if value is not None and value.tobytes().strip(b"\0"):
                    state[slot.name][...] = value
            elif value is not None and value.ndim > len(slot.shape):
                self.place(slot.name, np.array(value, slot.dtype, order="C"))
            elif value is not None and is_large(value):
                # Nothing writes to a shared column, so workers' maps of it stay one in memory.
                table = np.ascontiguousarray(value, slot.dtype)
                self.place(slot.name, table[None], shared=True)
            else:
                assert value is not None
                self.share(slot.name, value)
        # An unseeded env draws from fresh entropy. PCG64's increment must be odd.
        generators = state[GENERATOR]
        generators[:, :4] = np.frombuffer(os.urandom(32 * rows), np.uint64).reshape(rows, 4)
        generators[:, 2] |= np.uint64(1)

    def attach(self, buffers: Mapping[str, np.ndarray]) -> None:
        """Add the pool's buffers, in the order of the kernel's remaining slots."""
        self.table = np.concatenate([self.table, np.zeros((len(buffers), 2), np.int64)])
        for name, array in buffers.items():
            self.place(name, array)

    def place(self, name: str, array: np.ndarray, shared: bool = False) -> None:
        entry = self._entries.setdefault(name, len(self._entries))
        self.table[entry] = array.ctypes.data, 0 if shared else array.strides[0]
        self._arrays[name] = array
        self.moves += not name.startswith(OPTION)
        (self._shared.add if shared else self._shared.discard)(name)

    def share(self, name: str, value: np.ndarray | float) -> None:
        slot = self._slots[name]
        # Each run of rows reads the copies of a number as if they were its own.
        copies = 1 if slot.shape else TILE
        self.place(name, np.full((copies, *slot.shape), value, slot.dtype), shared=True)

    def array(self, name: str) -> np.ndarray:
        """The slot's array, as it was given to `place`."""
        return self._arrays[name]

    def get(self, name: str, row: int) -> np.ndarray:
        """A view of one row's value."""
        return self._arrays[name][0 if name in self._shared else row, ...]

    def take(self, name: str, rows: list[int]) -> np.ndarray:
        """A copy of those rows' values."""
        return self._arrays[name].take([0] * len(rows) if name in self._shared else rows, axis=0)

    def export(self) -> dict[str, np.ndarray]:
        """A copy of each of the shard's own columns. One that the rows share has a single row."""
        return {
            name: self._arrays[name][: 1 if name in self._shared else None].copy()
            for name in self._slots
        }

    def is_shared(self, name: str) -> bool:
        return name in self._shared

    def whole(self, name: str) -> np.ndarray:
        """A slot's column, in which each row from now on has an entry of its own."""
        if name in self._shared:
            self.place(name, np.repeat(self._arrays[name][:1], self._rows, axis=0))
        return self._arrays[name]

    def set(self, name: str, row: int, value: np.ndarray | float) -> None:
        old = self.get(name, row)
        if name not in self._shared or old.tobytes() != np.asarray(value, old.dtype).tobytes():
            self.whole(name)[row] = value
