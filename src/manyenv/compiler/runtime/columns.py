"""Runs rows in columns, and moves them in and out. This is compiled, and never runs as Python.

While a row is in columns, nothing else touches its own memory, so its blocks stay where they are.
"""

from typing import Any

import numpy as np

from manyenv.compiler.abi import HEADER, LAYOUT_AT, SIZE_AT, WORD
from manyenv.compiler.library.primitives import c_call, cast, intrinsic, read, write
from manyenv.compiler.runtime import tables
from manyenv.compiler.runtime.collector import is_in, layout_of
from manyenv.compiler.runtime.tables import get, put

# It would take too long to search more than this for pointers.
_LARGEST_HEAP = 1 << 14


def run_tile(control: int, argument: int, left: int, start: int, stop: int) -> None:
    """For rows of one tile. Sets a byte of `left` for each that is still to be run."""
    plan, first = get(control, tables.COLUMNS), start - start % tables.TILE
    tile, outside = tile_of(plan, start), 0
    lane, end = _next_set(tile, start - first, stop - first), stop - first
    while lane < end:
        wait = wait_of(plan, first + lane) - 1
        if wait == tables.IN_COLUMNS and not enter(control, first + lane):
            wait = tables.AFTER_MISMATCH
        set_wait(plan, first + lane, wait)
        outside += cast(wait != tables.IN_COLUMNS, int)
        lane = _next_set(tile, lane + 1, end)
    if outside == stop - start:
        c_call("memset", int, left, np.int32(1), tables.TILE)
    else:
        given = _arguments(control, argument, start)
        c_call(get(plan, tables.RUN_TILE), None, *given, left, start - first, end)


def next_left(control: int, argument: int, left: int, start: int, stop: int) -> int:
    """Run the rows that are left, up to one that needs the entry. Returns that one, or `stop`."""
    plan, first = get(control, tables.COLUMNS), (stop - 1) - (stop - 1) % tables.TILE
    given = _arguments(control, argument, first)
    while (number := first + _next_set(left, start - first, stop - first)) < stop:
        if wait_of(plan, number) != tables.IN_COLUMNS:
            return number
        if not c_call(get(plan, tables.RUN_TILE_ROW), int, *given, number - first):
            leave(control, number, number + 1, tables.NEXT_JOB)
            return number
        start = number + 1
    return stop


def _arguments(control: int, argument: int, number: int) -> tuple[int, ...]:
    static, size = get(control, tables.STATIC_START), get(control, tables.STATIC_SIZE)
    tile = tile_of(get(control, tables.COLUMNS), number)
    return argument, static, size, number - number % tables.TILE, tile


def _next_set(flags: int, start: int, stop: int) -> int:
    """The index of the next byte that is not 0, or `stop` or more. It reads a word at a time."""
    while start < stop:
        if (word := read(flags + start)) != 0:
            return start + intrinsic("cttz", word) // 8
        start += WORD
    return start


def tile_of(plan: int, number: int) -> int:
    return get(plan, tables.FIRST_TILE) + number // tables.TILE * get(plan, tables.TILE_SIZE)


def next_outside(plan: int, start: int, stop: int) -> int:
    """The next row that is not in columns, or `stop` or more."""
    while plan != 0 and start < stop:
        first = start - start % tables.TILE
        if (lane := _next_set(tile_of(plan, start), start - first, tables.TILE)) < tables.TILE:
            return first + lane
        start = first + tables.TILE
    return start


def byte_at(address: int) -> Any:
    return cast(read(address, np.uint8), int)


def wait_of(plan: int, number: int) -> Any:
    return byte_at(tile_of(plan, number) + number % tables.TILE)


def set_wait(plan: int, number: int, wait: int) -> None:
    write(tile_of(plan, number) + number % tables.TILE, cast(wait, np.uint8))


def enter(control: int, number: int) -> bool:
    """Whether the row has the form that the code for columns takes for granted."""
    plan = get(control, tables.COLUMNS)
    row = get(control, tables.FIRST_ROW) + number * get(control, tables.ROW_STRIDE)
    lane, columns = lane_of(plan, number), get(plan, tables.COLUMN_COUNT)
    if get(row, tables.ROW_END) == tables.LOST or not _find_blocks(control, plan, row, lane):
        return False
    i = 0
    while i < columns + get(plan, tables.FIXED_COUNT):
        place = _place(plan, lane, i)
        if i < columns:
            write(lane + tables.COLUMN_SIZE * i, read(place) if place else 0)
        elif place == 0 or read(place) != get(_cell(plan, i), tables.CELL_VALUE):
            return False
        i += 1
    # All threads read this cache line, so it is written no more than need be.
    if not get(control, tables.HAS_ENTERED):
        put(control, tables.HAS_ENTERED, 1)
    return True


def leave(control: int, start: int, stop: int, wait: int) -> None:
    """Bring these rows' own memory up to date. They stay out of the columns for `wait` jobs."""
    plan = get(control, tables.COLUMNS)
    while plan != 0 and start < stop:
        if wait_of(plan, start) == tables.IN_COLUMNS:
            lane, i = lane_of(plan, start), 0
            while i < get(plan, tables.COLUMN_COUNT):
                place, value = _place(plan, lane, i), read(lane + tables.COLUMN_SIZE * i)
                # A block that is only read may be one that all rows share.
                if place != 0 and read(place) != value:
                    write(place, value)
                i += 1
        set_wait(plan, start, wait)
        start += 1


def lane_of(plan: int, number: int) -> int:
    """The row's word of the first column."""
    return tile_of(plan, number) + tables.TILE + WORD * (number % tables.TILE)


def _block(plan: int, index: int) -> int:
    return plan + WORD * (tables.BLOCKS + tables.BLOCK_WORDS * index)


def _cell(plan: int, index: int) -> int:
    return _block(plan, get(plan, tables.BLOCK_COUNT)) + WORD * tables.CELL_WORDS * index


def _address(plan: int, lane: int, block: int) -> int:
    """Where the address of one of the row's blocks is kept."""
    return lane + tables.COLUMN_SIZE * (get(plan, tables.COLUMN_COUNT) + block)


def _place(plan: int, lane: int, index: int) -> int:
    """That of a cell in the row, or 0 if the row lacks it, as where a field is None."""
    block = get(_cell(plan, index), tables.CELL_BLOCK)
    body, offset = read(_address(plan, lane, block)), get(_cell(plan, index), tables.CELL_OFFSET)
    if block != 0 and (body == 0 or offset < -HEADER or offset >= read(body + SIZE_AT)):
        return 0
    return body + offset


def _find_blocks(control: int, plan: int, row: int, lane: int) -> bool:
    pinned, i = row + WORD * tables.ROW_PINNED, 1
    write(_address(plan, lane, 0), pinned)
    while i < get(plan, tables.BLOCK_COUNT):
        block = _block(plan, i)
        parent, offset = get(block, tables.BLOCK_PARENT), get(block, tables.BLOCK_OFFSET)
        holder = read(_address(plan, lane, parent))
        exists = holder != 0 and _holds_pointer(control, holder, offset, parent == 0)
        body = read(holder + offset) if exists else 0
        write(_address(plan, lane, i), body)
        if get(block, tables.BLOCK_USE) == tables.REPLACED and not (
            _has_shape(block, row, body) and _count_words(control, row, body) == 1
        ):
            return False
        if body != 0 and _is_reached_twice(plan, lane, i):
            return False
        if is_in(body, pinned, get(control, tables.PINNED_SIZE)) and _is_named(plan, body, pinned):
            return False
        i += 1
    return True


def _holds_pointer(control: int, body: int, offset: int, is_pinned: bool) -> bool:
    """A field may hold objects of several classes."""
    if is_pinned:
        layout, size = get(control, tables.PINNED_LAYOUT), get(control, tables.PINNED_SIZE)
    else:
        layout, size = layout_of(control, body), read(body + SIZE_AT)
    i = 0
    while 0 <= offset < size and i < get(layout, tables.LAYOUT_COUNT):
        if get(layout, tables.LAYOUT_OFFSETS + i) == offset % get(layout, tables.LAYOUT_STRIDE):
            return True
        i += 1
    return False


def _has_shape(block: int, row: int, body: int) -> bool:
    used = get(row, tables.ROW_TOP) - get(row, tables.ROW_HEAP)
    return (
        used <= _LARGEST_HEAP
        and is_in(body, get(row, tables.ROW_HEAP), used)
        and read(body + LAYOUT_AT) & 0xFFFFFFFF == get(block, tables.BLOCK_LAYOUT)
        and read(body + SIZE_AT) == get(block, tables.BLOCK_SIZE)
    )


def _count_words(control: int, row: int, value: int) -> int:
    """Numbers and garbage count too, which can only keep a row out of the columns."""
    pinned = row + WORD * tables.ROW_PINNED
    count = _count_between(pinned, pinned + get(control, tables.PINNED_SIZE), value)
    return count + _count_between(get(row, tables.ROW_HEAP), get(row, tables.ROW_TOP), value)


def _count_between(start: int, stop: int, value: int) -> int:
    count = 0
    while start < stop:
        count += cast(read(start) == value, int)
        start += WORD
    return count


def _is_reached_twice(plan: int, lane: int, index: int) -> bool:
    """Whether an earlier block is the same one, and is written under either name."""
    use, i = get(_block(plan, index), tables.BLOCK_USE), 1
    while i < index:
        is_same = read(_address(plan, lane, i)) == read(_address(plan, lane, index))
        if is_same and (
            use != tables.READ or get(_block(plan, i), tables.BLOCK_USE) != tables.READ
        ):
            return True
        i += 1
    return False


def _is_named(plan: int, body: int, pinned: int) -> bool:
    """Whether the code also reaches a pinned block without a pointer."""
    start, i = body - pinned, 1
    stop = start + read(body + SIZE_AT)
    while i < get(plan, tables.BLOCK_COUNT):
        block = _block(plan, i)
        if get(block, tables.BLOCK_PARENT) == 0 and start <= get(block, tables.BLOCK_OFFSET) < stop:
            return True
        i += 1
    i = 0
    while i < get(plan, tables.COLUMN_COUNT) + get(plan, tables.FIXED_COUNT):
        cell = _cell(plan, i)
        if get(cell, tables.CELL_BLOCK) == 0 and start <= get(cell, tables.CELL_OFFSET) < stop:
            return True
        i += 1
    return False
