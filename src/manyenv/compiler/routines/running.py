"""Runs a routine's operations. This is compiled, and never runs as Python."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.abi import WORD
from manyenv.compiler.library.primitives import (
    atomic,
    c_call,
    cast,
    read,
    stack_memory,
    unrolled,
)
from manyenv.compiler.library.registry import static
from manyenv.compiler.routines import words as w
from manyenv.compiler.routines.columns import column_at
from manyenv.compiler.runtime import tables
from manyenv.compiler.runtime.tables import get, put

_FIRST, _SHARED, _GATHER, _SHARED_AGAIN = map(int, w.Phase)
_START, _STOP = tables.JOB_SPANS, tables.JOB_SPANS + 1
# A frame for more arrays than this is not on the stack.
_FEW_ARRAYS = 128


def new_frame(routine: int, arrays: int) -> int:
    """The caller fills in the arrays' bases, and calls `free_frame`. Null if memory is short."""
    frame: int = stack_memory(WORD * (w.BASES + w.FIRST_ARRAY + _FEW_ARRAYS))
    if arrays > _FEW_ARRAYS:
        frame = c_call("malloc", int, WORD * (w.BASES + w.FIRST_ARRAY + arrays))
    if frame:
        put(frame, w.ROUTINE, routine)
        put(frame, w.FAULT_LOCK, 0)
        put(frame, w.FAULT_NUMBER, w.NO_FAULT)
        put(frame, w.BASES + w.NULL_BASE, 0)
    return frame


def free_frame(frame: int, arrays: int) -> None:
    if arrays > _FEW_ARRAYS:
        c_call("free", None, frame)


def has_failed(frame: int) -> bool:
    return get(frame, w.FAULT_NUMBER) != w.NO_FAULT


def run(frame: int) -> int:
    """Returns the thread pool's status, if there is one. A fault is left in the frame."""
    routine = get(frame, w.ROUTINE)
    rows = get(routine, w.ROWS)
    put(frame, w.BASES + w.CONSTANTS_BASE, get(routine, w.CONSTANTS))
    _run_phase(frame, get(routine, _FIRST), 0, rows)
    if has_failed(frame):
        return 0
    put(frame, w.NEXT, get(routine, _SHARED))
    job = one_span_job(frame, 0, rows)
    if get(routine, w.LEAD):
        put(job, tables.JOB_TIMING, get(routine, w.TIMING))
        return cast(c_call(get(routine, w.LEAD), np.int32, job), int)
    while True:
        run_rows(job)
        if not gather(job):
            return 0


def one_span_job(table: int, start: int, stop: int) -> int:
    job: int = stack_memory(WORD * (_STOP + 1))
    put(job, tables.JOB_TABLE, table)
    put(job, tables.JOB_SPAN_COUNT, 1)
    put(job, _START, start)
    put(job, _STOP, stop)
    return job


def run_rows(job: int) -> int:
    """A shared phase, as the kernel of a job whose table is the frame."""
    frame = get(job, tables.JOB_TABLE)
    _run_phase(frame, get(frame, w.NEXT), get(job, _START), get(job, _STOP))
    return 0


def gather(job: int) -> int:
    """What follows a shared phase. Returns whether there is another."""
    frame = get(job, tables.JOB_TABLE)
    routine = get(frame, w.ROUTINE)
    if has_failed(frame) or get(frame, w.NEXT) != get(routine, _SHARED):
        return 0
    _run_phase(frame, get(routine, _GATHER), 0, get(routine, w.ROWS))
    if has_failed(frame) or not get(get(routine, _SHARED_AGAIN), w.FUNCTION):
        return 0
    put(frame, w.NEXT, get(routine, _SHARED_AGAIN))
    return 1


def _run_phase(frame: int, operation: int, start: int, stop: int) -> None:
    while get(operation, w.FUNCTION):
        if c_call(get(operation, w.FUNCTION), int, operation, frame, start, stop):
            return
        operation += get(operation, w.SIZE)


def run_operation(
    function: Callable[..., Any],
    kinds: tuple[Any, ...],
    operation: int,
    frame: int,
    start: int,
    stop: int,
) -> int:
    """A kind is `int`, `float`, the class of a column's elements, or else the operand itself."""
    operands: Any = ()
    place = operation + WORD * w.OPERANDS
    for i in unrolled(range(len(kinds))):
        kind = kinds[i]
        if kind is int or kind is float:
            operands = (*operands, read(place, kind))
            place += WORD
        elif isinstance(kind, type):
            address = get(frame, w.BASES + get(place, w.BASE)) + get(place, w.OFFSET)
            operands = (*operands, column_at(address, get(place, w.WIDTH), kind, _name(i)))
            place += WORD * w.COLUMN_WORDS
        else:
            operands = (*operands, kind)
    found = function(start, stop, *operands)
    if found is None or found[0] == w.NO_ROW:
        return 0
    _note_fault(frame, get(operation, w.NUMBER), found[0], found[1])
    return 1


@static
def _name(position: int) -> str:
    return f"operand {position}"


def _note_fault(frame: int, number: int, row: int, value: int) -> None:
    """Of several, the one that a single thread would have met first is kept."""
    while atomic("xchg", frame + WORD * w.FAULT_LOCK, 1):
        pass
    known = get(frame, w.FAULT_NUMBER)
    if number < known or (number == known and row < get(frame, w.FAULT_ROW)):
        put(frame, w.FAULT_NUMBER, number)
        put(frame, w.FAULT_ROW, row)
        put(frame, w.FAULT_VALUE, value)
    atomic("store", frame + WORD * w.FAULT_LOCK, 0)
