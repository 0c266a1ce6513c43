"""The memory of all rows of one program, and the runtime's native code as Python calls it."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.abi import WORD
from manyenv.compiler.analysis.layout import HeapLayout
from manyenv.compiler.runtime import loop, tables

Kernel = Callable[[ctypes.c_void_p], int]
INT = ctypes.c_int64
Callback = ctypes.CFUNCTYPE(None, INT, INT, INT, INT)
_CACHE_LINE = 64


class Runtime(NamedTuple):
    kernel: Kernel
    copy_row: Callable[..., None]
    free_rows: Callable[..., None]
    save_rows: Callable[..., int]
    load_rows: Callable[..., None]
    leave_columns: Callable[..., None]
    pack_rows: Callable[..., int]
    unpack_rows: Callable[..., int]


class RowMemory:
    """It is freed with this object, which whoever runs a job must hold."""

    def __init__(
        self,
        native: Runtime,
        layout: HeapLayout,
        count: int,
        static: np.ndarray,
        heap_limit: int,
        callback: Any,
    ) -> None:
        self.native = native
        self._pinned_size = layout.pinned_size + tables.KEPT_SIZE
        self._rows = np.zeros((count, tables.ROW_PINNED + self._pinned_size // WORD), np.int64)
        self._first, self._stride = self._rows.ctypes.data, self._rows.strides[0]
        self._layouts = _layout_table(layout)
        self._kept = static, callback
        self._layout = layout
        self._control = control = np.zeros(tables.CONTROL_WORDS, np.int64)
        control[tables.FIRST_ROW], control[tables.ROW_STRIDE] = self._first, self._stride
        control[tables.PINNED_SIZE] = self._pinned_size
        control[tables.STATIC_START], control[tables.STATIC_SIZE] = (
            static.ctypes.data,
            static.nbytes,
        )
        control[tables.LAYOUTS] = self._layouts.ctypes.data
        control[tables.PINNED_LAYOUT] = self._layouts[len(layout.blocks) + 1]
        control[tables.HEAP_LIMIT], control[tables.ARENA_SIZE] = heap_limit, loop.FIRST_ARENA
        control[tables.CALLBACK] = ctypes.cast(callback, ctypes.c_void_p).value or 0
        self.control: int = control.ctypes.data
        self._plan: np.ndarray | None = None
        # At exit a daemon thread may still be stepping.
        weakref.finalize(self, _free, native, control, self._rows).atexit = False

    def of_one_row(self) -> "RowMemory":
        """New memory for a row of the same program, on which no job may run."""
        return RowMemory(self.native, self._layout, 1, self._kept[0], 0, None)

    def add_columns(self, code: Sequence[int], table: Sequence[int]) -> None:
        """`code` and `table` are the words before `tables.FIRST_TILE` and from `BLOCK_COUNT` on."""
        self._plan = plan = np.array([*code, 0, 0, *table], np.int64)
        count, size = -(-len(self._rows) // tables.TILE), int(plan[tables.TILE_SIZE])
        memory = np.zeros(count * size + _CACHE_LINE, np.uint8)
        self._tiles = memory[-memory.ctypes.data % _CACHE_LINE :][: count * size].reshape(-1, size)
        self._tiles[:, : tables.TILE] = tables.NEXT_JOB
        plan[tables.FIRST_TILE] = self._tiles.ctypes.data
        self._control[tables.COLUMNS] = plan.ctypes.data

    def drop_columns(self) -> None:
        self.leave_columns(0, len(self._rows))
        self._plan, self._control[tables.COLUMNS] = None, 0

    def leave_columns(self, start: int, stop: int) -> None:
        """Whatever reads or writes the rows' own memory calls this first."""
        if self._plan is not None:
            self.native.leave_columns(self.control, start, stop, tables.AFTER_VISIT)

    def count_one_by_one(self) -> int:
        return 0 if self._plan is None else int(self._plan[tables.ONE_BY_ONE])

    def fill(self, start: int, stop: int, image: np.ndarray) -> None:
        """Set rows to an image, which is pinned blocks and then a heap."""
        self.leave_columns(start, stop)
        address, size = image.ctypes.data, self._pinned_size
        self.native.copy_row(
            self.control, start, stop, address, address + size, image.nbytes - size
        )
        if tables.LOST in self._rows[start:stop, tables.ROW_END].tolist():
            raise MemoryError("there is not enough memory for the state of the rows")

    def pinned(self, row: int) -> int:
        """The address of a row's pinned blocks."""
        if self._rows[row, tables.ROW_END] == tables.LOST:
            raise MemoryError(f"the state of row {row} was lost for lack of memory")
        self.leave_columns(row, row + 1)
        return int(self._first + row * self._stride + WORD * tables.ROW_PINNED)

    def images(self, count: int, most_live_bytes: int) -> "Images":
        # Blocks that only Python holds stay alive too, and they are all there from the start.
        held = int((self._rows[:, tables.ROW_TOP] - self._rows[:, tables.ROW_HEAP]).max())
        width = WORD * tables.SLOT_PINNED + self._pinned_size + held + most_live_bytes
        size = count * width
        if (plan := self._plan) is not None:
            columns = int(plan[tables.COLUMN_COUNT] + plan[tables.BLOCK_COUNT])
            size += WORD * (-(-count // WORD) + columns * count)
        self.leave_columns(0, count)  # So that the first save writes every row.
        return Images(self, count, width, size)

    def heap_sizes(self) -> np.ndarray:
        return self._rows[:, tables.ROW_END] - self._rows[:, tables.ROW_HEAP]

    def check_jobs_started(self) -> None:
        if self._control[tables.OUT_OF_MEMORY]:
            self._control[tables.OUT_OF_MEMORY] = 0
            raise MemoryError("there was not enough memory to run the rows")


class Images:
    """Copies the first `count` rows to and from bytes, which only these same rows can take back."""

    def __init__(self, memory: RowMemory, count: int, width: int, size: int) -> None:
        self._memory, self._count, self._width, self.size = memory, count, width, size
        self._buffer = np.zeros(width, np.uint8)

    def save(self, image: int, goes_on: bool) -> None:
        memory = self._memory
        saved = memory.native.save_rows(memory.control, self._count, image, self._width, goes_on)
        if saved < self._count:
            raise MemoryError(f"there is no room to save the state of row {saved}")

    def load(self, image: int) -> None:
        memory, buffer = self._memory, self._buffer.ctypes.data
        memory.native.load_rows(memory.control, self._count, image, self._width, buffer)


def _free(native: Runtime, control: np.ndarray, rows: np.ndarray) -> None:
    native.free_rows(control.ctypes.data, len(rows))


def _layout_table(layout: HeapLayout) -> np.ndarray:
    """See `tables.LAYOUTS`. The last two are for the kept pointers and the pinned blocks."""
    roots: list[int] = []
    for obj, offset in layout.pinned.values():
        block = layout.block_of_object(obj)
        if block.pointers:
            elements = range(offset, offset + layout.size_of(obj), block.stride)
            roots += (element + at for element in elements for at in block.pointers)
    shapes: list[tuple[int, Sequence[int]]] = [(b.stride, b.pointers) for b in layout.blocks]
    shapes += (WORD, [0]), (layout.pinned_size + tables.KEPT_SIZE, [*roots, layout.pinned_size])
    words = [0] * len(shapes)
    for index, (stride, pointers) in enumerate(shapes):
        words[index] = WORD * len(words)
        words += stride, len(pointers), *pointers
    table = np.array(words, np.int64)
    table[: len(shapes)] += table.ctypes.data
    return table
