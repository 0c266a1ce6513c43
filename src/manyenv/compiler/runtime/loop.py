"""The loop over rows, and what entries call. This is compiled, and never runs as Python.

Each job has a context and two arenas of its own, so any thread may run one at any time.
"""

from manyenv.compiler import abi
from manyenv.compiler.abi import WORD
from manyenv.compiler.library.primitives import (
    c_call,
    c_function,
    prefetch,
)
from manyenv.compiler.runtime import columns, images, packing, tables
from manyenv.compiler.runtime.collector import collect, copy_row, free_rows, release
from manyenv.compiler.runtime.tables import get, put

FIRST_ARENA = 1 << 14
_LARGEST_ARENA = 1 << 20
# After a context comes a byte for each row of a tile.
_LEFT = -(-WORD * tables.FULL_CONTEXT_WORDS // 64) * 64
_CONTEXT_SIZE = _LEFT + tables.TILE
_CHUNK_HEADER = 16
_CACHE_LINE = 64


def export(addresses: int) -> None:
    put(addresses, 0, c_function(run, int, int))
    put(addresses, 1, c_function(copy_row, None, int, int, int, int, int, int))
    put(addresses, 2, c_function(free_rows, None, int, int))
    put(addresses, 3, c_function(images.save_rows, int, int, int, int, int, int))
    put(addresses, 4, c_function(images.load_rows, None, int, int, int, int, int))
    put(addresses, 5, c_function(columns.leave, None, int, int, int, int))
    put(addresses, 6, c_function(packing.pack_rows, int, int, int, int, int, int))
    put(addresses, 7, c_function(packing.unpack_rows, int, int, int, int, int))


def run(job: int) -> int:
    table = get(job, tables.JOB_TABLE)
    control = get(table, tables.TABLE_CONTROL)
    entry, argument = get(table, tables.TABLE_ENTRY), get(table, tables.TABLE_ARGUMENT)
    first, stride = get(control, tables.FIRST_ROW), get(control, tables.ROW_STRIDE)
    arena = get(control, tables.ARENA_SIZE)
    context = c_call("malloc", int, _CONTEXT_SIZE + 2 * arena)
    if context == 0:
        put(control, tables.OUT_OF_MEMORY, 1)
        return _fail(job, get(job, tables.JOB_SPANS))
    scratch = context + _CONTEXT_SIZE
    _prepare(context, control, scratch + arena)
    plan = get(control, tables.COLUMNS)
    in_columns = plan != 0 and get(plan, tables.COLUMN_ENTRY) == entry
    status = span = one_by_one = 0
    while span < get(job, tables.JOB_SPAN_COUNT):
        number = get(job, tables.JOB_SPANS + 2 * span)
        stop = get(job, tables.JOB_SPANS + 2 * span + 1)
        if not in_columns:
            columns.leave(control, number, stop, tables.AFTER_VISIT)
        while number < stop:
            end = min(stop, (number | tables.TILE - 1) + 1) if in_columns else stop
            if in_columns:
                columns.run_tile(control, argument, context + _LEFT, number, end)
                number = columns.next_left(control, argument, context + _LEFT, number, end)
            while number < end:
                put(context, tables.ROW_NUMBER, number)
                if number + 1 < end:
                    _fetch_heap(first + (number + 1) * stride)
                if _run_row(context, entry, first + number * stride, number, argument, arena):
                    status = status or _fail(job, number)
                number, one_by_one = number + 1, one_by_one + 1
                if in_columns:
                    number = columns.next_left(control, argument, context + _LEFT, number, end)
        span += 1
    if in_columns and one_by_one:
        put(plan, tables.ONE_BY_ONE, get(plan, tables.ONE_BY_ONE) + one_by_one)
    c_call("free", None, context)
    return status


def _fetch_heap(row: int) -> None:
    """Rows follow each other in memory, which the processor notices, but their heaps do not."""
    prefetch(get(row, tables.ROW_HEAP))
    prefetch(get(row, tables.ROW_HEAP) + _CACHE_LINE)
    prefetch(get(row, tables.ROW_TOP))


def _fail(job: int, number: int) -> int:
    put(job, tables.JOB_FAULT_ROW, number)
    put(job, tables.JOB_FAULT, tables.FAULTED)
    return tables.FAULTED


def _prepare(context: int, control: int, spill: int) -> None:
    put(context, abi.STATIC, get(control, tables.STATIC_START))
    put(context, abi.GROW, c_function(grow, int, int, int, int))
    put(context, abi.CALL_OUT, c_function(call_out, int, int, int, int, int))
    put(context, tables.CONTROL, control)
    put(context, tables.SPILL_START, spill)
    _forget_growth(context)


def _forget_growth(context: int) -> None:
    put(context, tables.SPILLED, 0)
    put(context, tables.SCRATCH_ADDED, 0)
    put(context, tables.CHUNKS, 0)
    put(context, tables.GREW, 0)
    put(context, tables.REFUSED, 0)


def _run_row(context: int, entry: int, row: int, number: int, argument: int, arena: int) -> int:
    """Returns whether the row failed."""
    if get(row, tables.ROW_END) == tables.LOST:
        return _report(context, tables.STATE_LOST)
    put(context, abi.ROW, row + WORD * tables.ROW_PINNED)
    put(context, abi.HEAP_TOP, get(row, tables.ROW_TOP))
    put(context, abi.HEAP_END, get(row, tables.ROW_END))
    put(context, abi.SCRATCH_TOP, context + _CONTEXT_SIZE)
    put(context, abi.SCRATCH_END, context + _CONTEXT_SIZE + arena)
    put(context, abi.DEPTH, 0)
    failed: int = c_call(entry, int, context, number, argument)
    if failed:
        # At once, while the exception's arguments are still in memory.
        _report(context, get(context, abi.FAULT))
    if get(context, tables.GREW) == 0:
        put(row, tables.ROW_TOP, get(context, abi.HEAP_TOP))
        return failed
    return failed | _clean_up(context, row, arena)


def _report(context: int, fault: int) -> int:
    put(context, abi.FAULT, fault)
    call_out(context, tables.REPORT_FAULT, 0, 0)
    return 1


def _clean_up(context: int, row: int, arena: int) -> int:
    """Collect if the heap overflowed, and give back what `grow` took."""
    control, spilled = get(context, tables.CONTROL), get(context, tables.SPILLED)
    fault = 0
    if spilled == 0:
        put(row, tables.ROW_TOP, get(context, abi.HEAP_TOP))
    else:
        unused = get(context, abi.HEAP_END) - get(context, abi.HEAP_TOP)
        most = get(row, tables.ROW_END) - get(row, tables.ROW_HEAP) + spilled - unused
        buffer = context + _CONTEXT_SIZE if most <= arena else _new_chunk(context, most)
        if buffer == 0:
            release(row)
        elif collect(control, row, buffer) > get(control, tables.HEAP_LIMIT):
            fault = tables.OVER_LIMIT
        if get(row, tables.ROW_END) == tables.LOST:
            fault = tables.STATE_LOST
    _give_back(context, arena)
    return _report(context, fault) if fault else 0


def recycle_scratch(context: int) -> None:
    """Between rows that have no heap."""
    arena = get(context, tables.SPILL_START) - context - _CONTEXT_SIZE
    put(context, abi.SCRATCH_TOP, context + _CONTEXT_SIZE)
    if get(context, tables.GREW):
        put(context, abi.SCRATCH_END, context + _CONTEXT_SIZE + arena)
        _give_back(context, arena)


def call_entry(control: int, argument: int) -> int:
    """Run an entry that has no row, on a context of its own. Returns whether it failed."""
    arena = get(control, tables.ARENA_SIZE)
    context = c_call("malloc", int, _CONTEXT_SIZE + arena)
    if context == 0:
        return 1
    _prepare(context, control, context + _CONTEXT_SIZE + arena)
    put(context, abi.SCRATCH_TOP, context + _CONTEXT_SIZE)
    put(context, abi.SCRATCH_END, context + _CONTEXT_SIZE + arena)
    failed: int = c_call(get(control, tables.ENTRY), int, context, argument)
    c_call("free", None, context)
    return failed


def _give_back(context: int, arena: int) -> None:
    chunk = get(context, tables.CHUNKS)
    if chunk != 0 and arena < _LARGEST_ARENA:
        put(get(context, tables.CONTROL), tables.ARENA_SIZE, 2 * arena)
    while chunk != 0:
        following = get(chunk, 0)
        c_call("free", None, chunk)
        chunk = following
    _forget_growth(context)


def grow(context: int, top: int, size: int) -> int:
    """See `abi.GROW`."""
    put(context, tables.GREW, 1)
    counter = tables.SPILLED if top == abi.HEAP_TOP else tables.SCRATCH_ADDED
    given = get(context, counter)
    start = get(context, tables.SPILL_START)
    room = start - context - _CONTEXT_SIZE
    allowed = get(get(context, tables.CONTROL), tables.HEAP_LIMIT) - given
    if size < 0 or size > allowed:
        put(context, tables.REFUSED, 1)
        return 0
    if top != abi.HEAP_TOP or given != 0 or size > room:
        # Doubling keeps the number of chunks small.
        room = given + room if given + room < allowed else allowed
        room = size if size > room else room
        start = _new_chunk(context, room)
        if start == 0:
            return 0
    put(context, counter, given + room)
    put(context, top, start + size)
    put(context, top + 1, start + room)
    return start


def _new_chunk(context: int, size: int) -> int:
    chunk: int = c_call("malloc", int, _CHUNK_HEADER + size)
    if chunk == 0:
        return 0
    put(chunk, 0, get(context, tables.CHUNKS))
    put(context, tables.CHUNKS, chunk)
    return chunk + _CHUNK_HEADER


def call_out(context: int, index: int, arguments: int, result: int) -> int:
    """See `abi.CALL_OUT`. Only a callback that got to its end counts as a success, because ctypes
    swallows an interrupt that comes before the callback's first line."""
    put(context, tables.ANSWERED, 0)
    callback = get(get(context, tables.CONTROL), tables.CALLBACK)
    c_call(callback, None, context, index, arguments, result)
    return 1 - get(context, tables.ANSWERED)
