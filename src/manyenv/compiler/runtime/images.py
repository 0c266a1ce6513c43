"""Copies all rows to an image and back. This is compiled, and never runs as Python.

An image has a slot for each row's own memory. Then come the tiles' bytes and columns, with an entry
for each row. A row's own memory does not change while it is in columns, so its slot stays valid.
"""

from manyenv.compiler.abi import WORD
from manyenv.compiler.library.primitives import c_call, read, write
from manyenv.compiler.runtime import columns, tables
from manyenv.compiler.runtime.collector import collect, install, is_in, room_for
from manyenv.compiler.runtime.tables import get, put


def save_rows(control: int, count: int, image: int, width: int, goes_on: int) -> int:
    """Bring up to date the image that was last loaded or saved. Returns how many rows did fit.

    Slots have `width` bytes. `goes_on` is that of `RowImages.save`: rows then enter the columns.
    """
    plan = get(control, tables.COLUMNS)
    if get(control, tables.HAS_ENTERED):
        columns.leave(control, 0, count, tables.AFTER_VISIT)
    enters, number = plan != 0 and goes_on != 0, 0
    while (number := columns.next_outside(plan, number, count)) < count:
        # Garbage would slow a load down, and can keep a row out of the columns.
        if not _save_slot(control, number, image + number * width, width, enters or not goes_on):
            return number
        if enters and columns.enter(control, number):
            columns.set_wait(plan, number, tables.IN_COLUMNS)
            i = get(plan, tables.COLUMN_COUNT)
            while i < _column_count(plan):
                write(_saved(image, count, width, i, number), read(_word(plan, i, number)))
                i += 1
        elif plan != 0:
            columns.set_wait(plan, number, tables.AFTER_VISIT)
        number += 1
    put(control, tables.HAS_ENTERED, 0)
    if plan != 0:
        _save_cells(plan, count, image, width)
    return count


def _save_slot(control: int, number: int, slot: int, width: int, compacts: bool) -> bool:
    row, pinned_size = _row(control, number), get(control, tables.PINNED_SIZE)
    body, room = slot + WORD * tables.SLOT_PINNED, width - WORD * tables.SLOT_PINNED - pinned_size
    used = get(row, tables.ROW_TOP) - get(row, tables.ROW_HEAP)
    if get(row, tables.ROW_END) != tables.LOST and (compacts or used > room):
        buffer = c_call("malloc", int, used + WORD)
        if buffer != 0:
            used = collect(control, row, buffer)
        c_call("free", None, buffer)
    if used > room or get(row, tables.ROW_END) == tables.LOST:
        return False
    put(slot, tables.SLOT_HEAP, get(row, tables.ROW_HEAP))
    put(slot, tables.SLOT_USED, used)
    c_call("memcpy", int, body, row + WORD * tables.ROW_PINNED, pinned_size)
    c_call("memcpy", int, body + pinned_size, get(row, tables.ROW_HEAP), used)
    return True


def _save_cells(plan: int, count: int, image: int, width: int) -> None:
    first = 0
    while first < count:
        lanes, i = min(tables.TILE, count - first), 0
        c_call("memcpy", int, image + count * width + first, columns.tile_of(plan, first), lanes)
        while i < get(plan, tables.COLUMN_COUNT):
            saved = _saved(image, count, width, i, first)
            c_call("memcpy", int, saved, _word(plan, i, first), WORD * lanes)
            i += 1
        first += tables.TILE


def load_rows(control: int, count: int, image: int, width: int, buffer: int) -> None:
    """Each row takes back what `save_rows` wrote for it. The buffer has `width` bytes."""
    plan, pinned_size, number = get(control, tables.COLUMNS), get(control, tables.PINNED_SIZE), 0
    while number < count:
        row, slot = _row(control, number), image + number * width
        pinned, body = row + WORD * tables.ROW_PINNED, slot + WORD * tables.SLOT_PINNED
        heap, used = get(slot, tables.SLOT_HEAP), get(slot, tables.SLOT_USED)
        source = body + pinned_size
        c_call("memcpy", int, pinned, body, pinned_size)
        if plan != 0 and columns.byte_at(image + count * width + number) == tables.IN_COLUMNS:
            # A cell may point into the old heap, so the cells go back before that is relocated.
            c_call("memcpy", int, buffer, source, used)
            source, i = buffer, 0
            while i < _column_count(plan):
                value = read(_saved(image, count, width, i, number))
                if i >= get(plan, tables.COLUMN_COUNT) and is_in(value, heap, used):
                    value = value - heap + buffer
                write(_word(plan, i, number), value)
                i += 1
            columns.set_wait(plan, number, tables.IN_COLUMNS)
            columns.leave(control, number, number + 1, tables.AFTER_VISIT)
        elif plan != 0:
            columns.set_wait(plan, number, tables.AFTER_VISIT)
        install(control, row, pinned, heap, source, used, room_for(used))
        number += 1


def _row(control: int, number: int) -> int:
    return get(control, tables.FIRST_ROW) + number * get(control, tables.ROW_STRIDE)


def _column_count(plan: int) -> int:
    """The cells, and then the addresses of the blocks."""
    return get(plan, tables.COLUMN_COUNT) + get(plan, tables.BLOCK_COUNT)


def _word(plan: int, column: int, number: int) -> int:
    return columns.lane_of(plan, number) + tables.COLUMN_SIZE * column


def _saved(image: int, count: int, width: int, column: int, number: int) -> int:
    """Where an image has that word. The bytes before the columns are padded to a word."""
    return image + count * width + WORD * ((count + WORD - 1) // WORD + column * count + number)
