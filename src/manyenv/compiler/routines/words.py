"""The arrays of 64-bit words that a routine is made of."""

import enum


class Phase(enum.IntEnum):
    """A routine's operations run in this order. A fault ends it with the phase that it is in."""

    FIRST = 0  # On the calling thread, over all rows.
    SHARED = 1  # On any thread, over some of the rows at a time.
    GATHER = 2  # On the calling thread again.
    SHARED_AGAIN = 3  # Each thread gets the rows that it had before.


# A routine. It starts with the address of each phase's first operation.
ROWS, CONSTANTS, LEAD, TIMING, ROUTINE_WORDS = range(len(Phase), len(Phase) + 5)
# An operation, which its operands follow. The last of a phase is followed by a zero.
FUNCTION, SIZE, NUMBER, OPERANDS = range(4)
# An operand that is a column: a base, the bytes from there, and the elements in a row.
BASE, OFFSET, WIDTH, COLUMN_WORDS = range(4)
# A frame, one for each call. It ends with the bases: null, the constants, and the call's arrays.
ROUTINE, NEXT, FAULT_LOCK, FAULT_NUMBER, FAULT_ROW, FAULT_VALUE, BASES = range(7)
NULL_BASE, CONSTANTS_BASE, FIRST_ARRAY = range(3)
NO_FAULT = 2**62
# What an operation that checks gives as the row, if it has found nothing.
NO_ROW = -1
