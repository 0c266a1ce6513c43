"""The words through which the threads of a pool meet."""

# Beside `FAULTED` in what `lead` returns: the step was worth more threads than there are.
WANTS_HELPERS = 2

# Words that different threads write are this far apart, out of each other's cache lines.
APART = 16
# A thread pool. The functions are this process's own.
NOW, YIELD, ACQUIRE, RELEASE, FIRST_SLOT, SIZE, PRESENT, STOPPING = range(8)
LED, ROUNDS = range(APART, APART + 2)
WORK_KERNEL, WORK_TABLE, WORK_ROWS, WORK_CHUNK = range(2 * APART, 2 * APART + 4)
WORK_PARTS, WORK_SPARED, WORK_LAST_CHUNK, SPIN_TIME = range(2 * APART + 4, 2 * APART + 8)
WORK_SHIFT, WORK_FIRST_SHIFTED, WORK_SHIFTED = range(2 * APART + 8, 2 * APART + 11)
FLOAT_MODES = 2 * APART + 11  # `MODES_BYTES` from here.
FINISHED, FINISHED_AT, ANY_FAULT = range(4 * APART, 4 * APART + 3)
POOL_WORDS = 5 * APART
# A slot, one for each thread and the leader's first. It starts with a job for that thread's use.
POOL, PLACE, LOCK, FAULT_ROW, FAULT, TAKEN = range(8, 14)
CHUNKS, CALLED, ANSWERED, ASLEEP = range(APART, APART + 4)
SLOT_WORDS = 2 * APART
# A timing: what is known of one kind of call, in nanoseconds.
(
    TIMING_POOL,
    TIMING_KERNEL,
    TIMING_GATHER,
    TIMING_COST,
    TIMING_ENDED,
    TIMING_LASTED,
    TIMING_ALONE,
    TIMING_STRETCH,
    TIMING_STEPS,
    TIMING_TOTAL,
    TIMING_BASELINE,
    TIMING_SHIFT,  # How many tiles of rows the leader takes beyond its even share.
    TIMING_LAG,  # How much later than the leader the helpers have finished, in all...
    TIMING_LAG_STEPS,  # ...of this many steps.
    TIMING_WORDS,
) = range(15)
