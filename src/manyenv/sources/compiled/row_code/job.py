"""The kernel's entry: it cuts a job's spans into runs of rows, and makes the passes over each."""

from typing import Any

import numpy as np

from manyenv.compiler import abi
from manyenv.compiler.abi import TILE, WORD
from manyenv.compiler.library.primitives import (
    allocate,
    array_at,
    c_call,
    cast,
    context_address,
    over_rows,
    read,
    select,
    store,
    unrolled,
    view,
    write,
)
from manyenv.compiler.runtime import tables
from manyenv.compiler.runtime.flags import flagged_rows
from manyenv.compiler.runtime.tables import get, put
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.sources.compiled.row_code import passes
from manyenv.sources.compiled.row_code.plan import (
    COMMANDS,
    REWARDS,
    TERMINATED,
    TRUNCATED,
    KernelPlan,
    Pass,
)

# The commands that reset a row at once are the odd ones. The next bit resets it at an end.
assert RESET & SEEDED_RESET & ~(STEP | STEP_THEN_RESET) & 1
assert STEP_THEN_RESET & ~STEP & 2
_SIGNED = {1: np.int8, 2: np.int16, 4: np.int32, 8: np.int64}


def run_job(plan: KernelPlan, job: int) -> None:
    # There is no row's memory, so that word tells whoever takes a fault which job it ends.
    put(context_address(), abi.ROW, job)
    put(context_address(), abi.DEPTH, 0)
    put(job, tables.JOB_FAULT, 0)
    table, chosen = _word(job, tables.JOB_TABLE), allocate((TILE,), np.int64)
    for span in range(get(job, tables.JOB_SPAN_COUNT)):
        row = _word(job, tables.JOB_SPANS + 2 * span)
        stop = _word(job, tables.JOB_SPANS + 2 * span + 1)
        while row < stop:
            commands = _start(table, plan.entry[COMMANDS], row)
            count = _find(commands, REST, select(stop - row < TILE, stop - row, np.int64(TILE)))
            if count == 0:
                _rest(plan, table, row)
                count = np.int64(1)
            elif _run_passes(plan, table, row, count, chosen):
                if get(job, tables.JOB_FAULT) == 0:
                    # Only an interrupt can keep Python from taking note of the fault.
                    put(job, tables.JOB_FAULT_ROW, row)
                    put(job, tables.JOB_FAULT, tables.FAULTED)
                raise RuntimeError("a row has failed")
            row += count


def _run_passes(plan: KernelPlan, table: Any, row: Any, count: Any, chosen: Any) -> Any:
    """Returns whether a row failed."""
    columns = columns_of(plan.advance, table, row)
    commands = _start(table, plan.entry[COMMANDS], row)
    resets, alike = array_at(commands, (TILE,), np.uint8), _are_alike(plan, table)
    how = {"unless": resets, "alike": alike, "usual": plan.usual, "vectors": plan.suits_vectors}
    if over_rows(passes.advance, row, count, columns, plan, **how):
        return True
    restarts = _list_restarts(plan, table, row, count, chosen)
    if restarts:
        if _find(commands, SEEDED_RESET, count) < count:
            columns = columns_of(plan.seed, table, row)
            over_rows(passes.seed, row, restarts, columns, plan, chosen=chosen)
        columns = columns_of(plan.restart, table, row)
        keeps = _find(commands, STEP_THEN_RESET, count) < count
        if keeps and over_rows(passes.keep_final, row, restarts, columns, plan, chosen=chosen):
            return True
        if over_rows(passes.restart, row, restarts, columns, plan, chosen=chosen):
            return True
    columns = columns_of(plan.observe, table, row)
    return over_rows(passes.observe, row, count, columns, plan, vectors=plan.suits_vectors)


def _are_alike(plan: KernelPlan, table: Any) -> Any:
    """Whether the rows share all their parameters, and have the usual switches."""
    differences = np.int64(0)
    for entry in unrolled(plan.parameters):
        differences |= _word(table, 2 * entry + 1)
    for place, bits in unrolled(plan.usual):
        address, slot = _word(table, 2 * plan.advance.entries[place]), plan.advance.slots[place]
        differences |= cast(read(address, _SIGNED[slot.dtype.itemsize]), np.int64) ^ bits
    return differences == 0


def survey_info(plan: KernelPlan, table: int) -> None:
    over_rows(passes.survey_info, 0, 0, columns_of(plan.observe, table, 0), plan)


def columns_of(loop: Pass, table: Any, row: Any) -> Any:
    columns: Any = ()
    for i in unrolled(range(len(loop.slots))):
        slot, entry = loop.slots[i], loop.entries[i]
        array = array_at(_start(table, entry, row), (TILE, *slot.shape), slot.dtype)
        if slot.shape and not slot.writable:
            # Rows may share it.
            array = view(array, array.shape, (_word(table, 2 * entry + 1), *array.strides[1:]))
        columns = (*columns, (array, loop.uses[i]))
    return columns


def _list_restarts(plan: KernelPlan, table: Any, row: Any, count: Any, chosen: Any) -> Any:
    """Those that are told to reset, now or at an end."""
    commands = _start(table, plan.entry[COMMANDS], row)
    terminated = _start(table, plan.entry[TERMINATED], row)
    truncated = _start(table, plan.entry[TRUNCATED], row)

    def restarts(at: Any, cls: Any) -> Any:
        command = read(commands + at, cls)
        return command | command >> 1 & (read(terminated + at, cls) | read(truncated + at, cls))

    listed = np.int64(0)
    for index in flagged_rows(np.int64(0), count, restarts):
        store(chosen, index, listed)
        listed += 1
    return listed


def _rest(plan: KernelPlan, table: Any, row: Any) -> None:
    write(_start(table, plan.entry[REWARDS], row), 0.0)
    write(_start(table, plan.entry[TERMINATED], row), np.uint8(0))
    write(_start(table, plan.entry[TRUNCATED], row), np.uint8(0))


def _find(start: Any, byte: int, count: Any) -> Any:
    """The index of the first such byte, or else `count`."""
    found = c_call("memchr", np.int64, start, np.int32(byte), count)
    return select(found == 0, count, found - start)


def _start(table: Any, entry: int, row: Any) -> Any:
    return _word(table, 2 * entry) + row * _word(table, 2 * entry + 1)


def _word(words: Any, index: Any) -> Any:
    """As NumPy's int, whose arithmetic has no checks."""
    return read(words + WORD * index, np.int64)
