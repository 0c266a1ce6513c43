"""The tables of 64-bit words through which the kernel finds its buffers."""

WORD = 8

# The kernel's argument. From COMMANDS on, each word is the address of an array.
(
    FIRST_ROW,  # The compiled row whose entries come first in the arrays.
    HAS_OPTIONS,  # If set, the kernel leaves resets to a later run.
    COMMANDS,
    SEEDS,
    REWARDS,
    TERMINATED,
    TRUNCATED,
    RESETTING,  # True while a row whose step has just ended its episode is being reset.
    CURRENT,  # The output table for what a row shows...
    FINAL,  # ...and for what it showed before such a reset.
    ACTIONS,  # From here on: one for each leaf, and then for each of the agents' flags, if any.
) = range(11)

# An output table. It is the address of each observation leaf from word 1 on, after the address
# of the columns' records. The record of a column is at its place in `Program.constants`.
COLUMNS, OBSERVATIONS = range(2)
USED, MASK, VALUES, SHAPES, CAPACITY, RECORD_WORDS = range(6)
