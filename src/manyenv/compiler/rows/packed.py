"""Copies of rows' memory, which any row of the same program can take."""

import array
import ctypes
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.compiler.abi import WORD
from manyenv.compiler.rows.binding import Binding
from manyenv.compiler.rows.decoding import Decoder
from manyenv.compiler.rows.encoding import StaticMemory
from manyenv.compiler.runtime.memory import RowMemory

_LOST = "the state of a row was lost for lack of memory"


class SharedObjects:
    """A row's Python objects, which hold whatever of its state the program does not use.

    A record is complete only with them. Every row that goes on from such a record shares them, so
    from now on they are only read into, under `PackedRows.lock`.
    """

    __slots__ = ("__weakref__", "binding", "root")

    def __init__(self, root: Any, binding: Binding) -> None:
        self.root, self.binding = root, binding


class PackedRows:
    """It outlives the rows.

    Attributes:
        objects: For each row, those that stand in for its own, if any do.
    """

    def __init__(self, static: StaticMemory, memory: RowMemory, count: int) -> None:
        self.objects: list[SharedObjects | None] = [None] * count
        self.lock = threading.RLock()
        self._static, self._control, self._native = static, memory.control, memory.native
        self._reader = memory.of_one_row()
        self._widen(WORD, 1)

    def pack(self, numbers: Sequence[int] | None, count: int) -> list[bytes]:
        """The records of these rows, or of the first `count`."""
        if count > len(self._records):
            self._widen(self._width, count)
        listed = numbers and array.array("q", numbers).tobytes()
        while need := self._native.pack_rows(
            self._control, listed, count, self._address, self._width
        ):
            if need < 0:
                raise MemoryError(_LOST)
            # With room for some garbage, most rows need no collection first.
            self._widen(need + need // 4 // WORD * WORD, count)
        records = self._records
        return (records if count == len(records) else records[:count]).tolist()

    def unpack(self, numbers: Sequence[int] | None, records: Sequence[bytes]) -> None:
        listed = numbers and array.array("q", numbers).tobytes()
        if self._native.unpack_rows(self._control, listed, len(records), b"".join(records)):
            raise MemoryError(_LOST)

    def read(self, record: bytes, objects: SharedObjects) -> Any:
        """Bring the objects to the record's state, and return their root. Hold `lock` meanwhile."""
        if self._native.unpack_rows(self._reader.control, None, 1, record):
            raise MemoryError(_LOST)
        Decoder(self._static, objects.binding, self._reader.pinned(0), in_place=True).read_row()
        return objects.root

    def _widen(self, width: int, count: int) -> None:
        self._records = np.zeros(count, f"V{width}")
        self._width, self._address = width, ctypes.c_void_p(self._records.ctypes.data)
