"""What compiled code, the runtime and Python agree on.

An entry is `int64 entry(context *, int64, ...)`. It returns 0, or 1 after a fault. Each thread has
a context of its own, an array of the 64-bit words below.
"""

(
    ROW,  # The running row's pinned blocks: see `HeapLayout.pinned`.
    STATIC,  # The blocks that all rows share: see `HeapLayout.static`.
    HEAP_TOP,  # Blocks that may outlive the entry are taken from here, upwards...
    HEAP_END,  # ...up to here.
    SCRATCH_TOP,  # The same for blocks that are dead when the entry returns.
    SCRATCH_END,
    # `void *grow(context *, int64 top, int64 bytes)` is called when `bytes` do not fit above the
    # word numbered `top`. It returns room for them, or null at the limit. Nothing may move.
    GROW,
    # `int64 call_out(context *, int64 index, void *arguments, void *result)` returns 0, or 1 if the
    # function raised.
    CALL_OUT,
    FAULT,  # An index into `Program.faults`, or `RAISED_IN_CALL_OUT`.
    FAULT_LOCATION,  # An index into `Program.locations`.
    DEPTH,  # Of recursive calls. It is 0 when an entry starts.
    FAULT_ARGUMENTS,  # From here on: a slot with the fault's arguments.
) = range(12)
FAULT_WORDS = 64
CONTEXT_WORDS = FAULT_ARGUMENTS + FAULT_WORDS

RAISED_IN_CALL_OUT = -1

# A Python int is one signed word, unless it is a `WideInt`.
INT_MIN, INT_MAX = -(2**63), 2**63 - 1
# How many bits one of those has, and what `WideInt.valid` is while it has lost none.
WIDE_BITS, ALL_BITS = 192, 255
LOST_CARRY = INT_MIN  # See the primitive `low_and_carry`.

# Every program has these functions, which take a block from above the word.
ALLOCATORS = {HEAP_TOP: "manyenv_take_heap", SCRATCH_TOP: "manyenv_take_scratch"}
# The detail of a call of one of NumPy's inner loops, on scalars that each have their own block.
UFUNC_LOOP = "ufunc loop"

WORD = 8
# A pointer to a block points just past its header, which is two words. The first is the index of
# its `BlockLayout`, and compiled code leaves its upper half zero. The second is its size in bytes,
# which is a multiple of `WORD`. The pointer words of a block are null where they are not in use.
HEADER = 2 * WORD
LAYOUT_AT, SIZE_AT = -2 * WORD, -WORD

# The most rows in one loop over columns. So few stay in the cache from one loop to the next.
TILE = 256
# How such a loop uses a column.
(
    PARAMETER,  # As the next, and often the same for all rows.
    READ,  # A row reads its entry, which may be a copy...
    UPDATE,  # ...and may change it...
    WRITE,  # ...or sets all of it, without reading it.
    IN_PLACE,  # It gets the entry itself, which is too large to copy...
    TABLE,  # ...and which it may not change.
) = range(6)

# Up to here, `manyenv_sin_near` and `manyenv_cos_near` serve for `manyenv_sin` and `manyenv_cos`.
LARGEST_NEAR_ANGLE = 2.0**20
