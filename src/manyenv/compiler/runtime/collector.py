"""A copying collector for a row's heap. This is compiled, and never runs as Python.

It runs between entries, when all roots are in the row's pinned blocks. The live blocks go to a
buffer and then back, so a row needs one piece of memory, sized for what is alive.
"""

from collections.abc import Iterator

from manyenv.compiler.abi import HEADER, LAYOUT_AT, SIZE_AT, WORD
from manyenv.compiler.library.primitives import c_call, read, write
from manyenv.compiler.runtime import tables
from manyenv.compiler.runtime.tables import get, put

# A heap has room for this much garbage at least. More would push other rows out of the cache.
_LEAST_ROOM = 256
_LARGE = 1 << 14


def collect(control: int, row: int, buffer: int) -> int:
    """Returns the number of live bytes. The buffer must have room for all blocks in use."""
    pinned = row + WORD * tables.ROW_PINNED
    pinned_size = get(control, tables.PINNED_SIZE)
    static, static_size = get(control, tables.STATIC_START), get(control, tables.STATIC_SIZE)
    layout, body, size = get(control, tables.PINNED_LAYOUT), pinned, pinned_size
    scanned = top = buffer
    while True:
        for place in _pointers(layout, body, size):
            block = read(place)
            if block == 0 or is_in(block, pinned, pinned_size) or is_in(block, static, static_size):
                continue
            length = read(block + SIZE_AT)
            # The size of a block that has moved is its new address, negated.
            if length >= 0:
                c_call("memcpy", int, top, block - HEADER, HEADER + length)
                write(block + SIZE_AT, -(top + HEADER))
                top += HEADER + length
            write(place, -read(block + SIZE_AT))
        if scanned == top:
            break
        body = scanned + HEADER
        layout, size = layout_of(control, body), read(body + SIZE_AT)
        scanned = body + size
    live = top - buffer
    install(control, row, pinned, buffer, buffer, live, room_for(live))
    return live


def room_for(live: int) -> int:
    return _LEAST_ROOM + (live if live > _LARGE else 2 * live)


def copy_row(control: int, start: int, stop: int, pinned: int, heap: int, size: int) -> None:
    """Make the rows from `start` to `stop` copies of these pinned blocks and this heap."""
    while start < stop:
        row = get(control, tables.FIRST_ROW) + start * get(control, tables.ROW_STRIDE)
        target = row + WORD * tables.ROW_PINNED
        c_call("memcpy", int, target, pinned, get(control, tables.PINNED_SIZE))
        install(control, row, pinned, heap, heap, size, 0)
        start += 1


def free_rows(control: int, count: int) -> None:
    while count > 0:
        count -= 1
        release(get(control, tables.FIRST_ROW) + count * get(control, tables.ROW_STRIDE))


def release(row: int) -> None:
    c_call("free", None, get(row, tables.ROW_HEAP))
    put(row, tables.ROW_HEAP, 0)
    put(row, tables.ROW_TOP, 0)
    put(row, tables.ROW_END, tables.LOST)


def install(
    control: int, row: int, old_pinned: int, old_heap: int, source: int, live: int, room: int
) -> None:
    """Copy a heap into the row's own memory, and point every pointer of the row at its own.

    The heap's bytes are at `source`, and its pointers take it to be at `old_heap`.
    """
    heap = get(row, tables.ROW_HEAP)
    capacity = get(row, tables.ROW_END) - heap
    if capacity < live + (room >> 1) or capacity > 2 * (live + room):
        release(row)
        capacity = live + room
        heap = c_call("malloc", int, capacity) if capacity else 0
        if capacity != 0 and heap == 0:
            return
        put(row, tables.ROW_HEAP, heap)
        put(row, tables.ROW_END, heap + capacity)
    put(row, tables.ROW_TOP, heap + live)
    if live:
        c_call("memcpy", int, heap, source, live)
    pinned, pinned_size = row + WORD * tables.ROW_PINNED, get(control, tables.PINNED_SIZE)
    layout, body, size = get(control, tables.PINNED_LAYOUT), pinned, pinned_size
    scanned = heap
    while True:
        for place in _pointers(layout, body, size):
            block = read(place)
            if is_in(block, old_heap, live):
                write(place, block - old_heap + heap)
            elif is_in(block, old_pinned, pinned_size):
                write(place, block - old_pinned + pinned)
        if scanned == heap + live:
            break
        body = scanned + HEADER
        layout, size = layout_of(control, body), read(body + SIZE_AT)
        scanned = body + size


def is_in(block: int, start: int, size: int) -> bool:
    # A pointer is past its block's header, so that of an empty last block is the end.
    return block > start and block <= start + size


def layout_of(control: int, block: int) -> int:
    return get(get(control, tables.LAYOUTS), read(block + LAYOUT_AT) & 0xFFFFFFFF)


def _pointers(layout: int, body: int, size: int) -> Iterator[int]:
    """The addresses of a block's pointer words."""
    count = get(layout, tables.LAYOUT_COUNT)
    end = body + size if count else body
    while body < end:
        i = 0
        while i < count:
            yield body + get(layout, tables.LAYOUT_OFFSETS + i)
            i += 1
        body += get(layout, tables.LAYOUT_STRIDE)
