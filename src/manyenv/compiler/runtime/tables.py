"""The arrays of 64-bit words through which Python and the runtime's native code meet."""

from manyenv.compiler.abi import CONTEXT_WORDS, WORD
from manyenv.compiler.abi import TILE as TILE
from manyenv.compiler.library.primitives import read, write

# A job is one call of a kernel, which returns 0 or `FAULTED`. Its spans are (start, stop) rows,
# and its timing is for a thread pool.
JOB_TABLE, JOB_SPAN_COUNT, JOB_FAULT_ROW, JOB_FAULT, JOB_TIMING, JOB_SPANS = range(6)
FAULTED = 1

# A job's table: the control block of the rows, and the entry to run on each.
TABLE_CONTROL, TABLE_ENTRY, TABLE_ARGUMENT = range(3)

# The control block, one for all rows of a program.
(
    FIRST_ROW,
    ROW_STRIDE,
    PINNED_SIZE,
    STATIC_START,
    STATIC_SIZE,
    LAYOUTS,  # The address of each block's layout: its stride, a count, and its pointers' offsets.
    PINNED_LAYOUT,  # The same for all of a row's pinned blocks, taken as one.
    HEAP_LIMIT,
    ARENA_SIZE,  # It grows to what the entries need.
    CALLBACK,  # Python's side of `abi.CALL_OUT`, which is also told of each fault.
    OUT_OF_MEMORY,  # Set when a job could not start.
    COLUMNS,  # The table below, or null if the rows are never in columns.
    ENTRY,  # For `call_entry`.
    HAS_ENTERED,  # Set when a row enters the columns, and cleared when an image is saved.
    CONTROL_WORDS,
) = range(15)
LAYOUT_STRIDE, LAYOUT_COUNT, LAYOUT_OFFSETS = range(3)

# A row: where its heap is, and then its pinned blocks.
ROW_HEAP, ROW_TOP, ROW_END, ROW_PINNED = range(4)
# After those comes a pointer, or null, to a block of pointers whose layout follows the program's
# last. It keeps blocks alive that Python may hold, by ways that the program does not use.
KEPT_SIZE = WORD
# In `ROW_END`: there was no memory to keep the row's state in.
LOST = -1

# A saved row: where its heap was and how much of it follows the pinned blocks, which come next.
SLOT_HEAP, SLOT_USED, SLOT_PINNED = range(3)

# A tile has a byte for each of its rows, and then its columns of words. The byte is `IN_COLUMNS`,
# or counts down the jobs until the row tries to enter them.
COLUMN_SIZE = WORD * TILE + 64  # With a power of two, all columns would share a set of the cache.
IN_COLUMNS, NEXT_JOB = 0, 1
# A row that Python or another entry reads between all steps is better off outside.
AFTER_VISIT, AFTER_MISMATCH = 2, 3

# Both functions start with (the entry's argument, static memory, its size, the number of the tile's
# first row, the tile). With (left, start, stop), the first runs those lanes, and sets a byte of
# `left` for each that it has not changed. With a lane, the second returns whether it ran that one.
TILE_CODE, ROW_CODE = "manyenv_tile", "manyenv_tile_row"

# The table of the columns. After the blocks come the cells that have columns, and the fixed ones.
(
    COLUMN_ENTRY,  # The entry that the two functions stand in for.
    RUN_TILE,
    RUN_TILE_ROW,
    FIRST_TILE,
    ONE_BY_ONE,  # Roughly how many rows the entry has had to run itself.
    BLOCK_COUNT,
    COLUMN_COUNT,
    FIXED_COUNT,
    TILE_SIZE,
    BLOCKS,
) = range(10)
# The first block is the pinned ones. Each other is found by a pointer in an earlier one.
BLOCK_PARENT, BLOCK_OFFSET, BLOCK_USE, BLOCK_LAYOUT, BLOCK_SIZE, BLOCK_WORDS = range(6)
READ, WRITTEN, REPLACED = range(3)
CELL_BLOCK, CELL_OFFSET, CELL_VALUE, CELL_WORDS = range(4)

# The runtime's own part of a context.
(
    CONTROL,
    ROW_NUMBER,
    SPILL_START,  # The arena that takes what does not fit in the row's heap, until the collection.
    SPILLED,  # Bytes given out beyond the row's heap.
    SCRATCH_ADDED,  # The same beyond the scratch arena.
    CHUNKS,  # A linked list of what `grow` took from `malloc`.
    GREW,
    REFUSED,  # Whether `grow` has met the limit.
    ANSWERED,  # Set by the callback once it has succeeded.
    FULL_CONTEXT_WORDS,
) = range(CONTEXT_WORDS, CONTEXT_WORDS + 10)

# In place of a call-out's index: the entry has returned with a fault.
REPORT_FAULT = -1
# In `abi.FAULT`.
OVER_LIMIT, STATE_LOST = -2, -3


def get(words: int, index: int) -> int:
    return read(words + WORD * index)


def put(words: int, index: int, value: int) -> None:
    write(words + WORD * index, value)
