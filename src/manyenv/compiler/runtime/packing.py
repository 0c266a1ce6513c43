"""Copies rows to records that any row can take. This is compiled, and never runs as Python."""

from manyenv.compiler.abi import WORD
from manyenv.compiler.library.primitives import c_call
from manyenv.compiler.runtime import tables
from manyenv.compiler.runtime.collector import collect, install, room_for
from manyenv.compiler.runtime.columns import leave
from manyenv.compiler.runtime.tables import get, put

# A record's header. The pinned blocks follow it, and then the heap.
_WIDTH, _OLD_PINNED, _OLD_HEAP, _LIVE, _BODY = range(5)


def pack_rows(control: int, numbers: int, count: int, record: int, width: int) -> int:
    """Write records of `width` bytes. Returns 0, a width that is needed, or -1 for a lost row.

    `numbers` lists the rows. If it is null, they are the first `count`.
    """
    pinned_size, done = get(control, tables.PINNED_SIZE), 0
    before_heap = WORD * _BODY + pinned_size
    while done < count:
        row = _row(control, numbers, done)
        if get(row, tables.ROW_END) == tables.LOST:
            return -1
        used = get(row, tables.ROW_TOP) - get(row, tables.ROW_HEAP)
        if before_heap + used > width:
            buffer = c_call("malloc", int, used + WORD)
            if buffer != 0:
                used = collect(control, row, buffer)
            c_call("free", None, buffer)
            if get(row, tables.ROW_END) == tables.LOST:
                return -1
            if before_heap + used > width:
                return before_heap + used
        pinned, heap = row + WORD * tables.ROW_PINNED, get(row, tables.ROW_HEAP)
        put(record, _WIDTH, width)
        put(record, _OLD_PINNED, pinned)
        put(record, _OLD_HEAP, heap)
        put(record, _LIVE, used)
        c_call("memcpy", int, record + WORD * _BODY, pinned, pinned_size)
        c_call("memcpy", int, record + before_heap, heap, used)
        record, done = record + width, done + 1
    return 0


def unpack_rows(control: int, numbers: int, count: int, record: int) -> int:
    """From records that follow each other. Returns 0, or -1 if a row was lost."""
    pinned_size, done, status = get(control, tables.PINNED_SIZE), 0, 0
    while done < count:
        row, body, live = _row(control, numbers, done), record + WORD * _BODY, get(record, _LIVE)
        c_call("memcpy", int, row + WORD * tables.ROW_PINNED, body, pinned_size)
        old_pinned, old_heap = get(record, _OLD_PINNED), get(record, _OLD_HEAP)
        install(control, row, old_pinned, old_heap, body + pinned_size, live, room_for(live))
        if get(row, tables.ROW_END) == tables.LOST:
            status = -1
        record, done = record + get(record, _WIDTH), done + 1
    return status


def _row(control: int, numbers: int, index: int) -> int:
    number = get(numbers, index) if numbers else index
    leave(control, number, number + 1, tables.AFTER_VISIT)
    return get(control, tables.FIRST_ROW) + number * get(control, tables.ROW_STRIDE)
