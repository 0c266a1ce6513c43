"""Calls a compiled kernel, and tells of its faults."""

import ctypes
import itertools
import linecache
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from manyenv.compiler import abi
from manyenv.compiler.program import Program
from manyenv.compiler.rows.callbacks import RowFault
from manyenv.compiler.runtime import tables
from manyenv.core.errors import EnvError

# The kernel's one argument is an array of 64-bit words, and it returns 0 or `FAULTED`.
# The table holds an address and a row stride for each slot; the spans are (start, stop) rows.
# The timing is for a job that a thread pool runs.
JOB_TABLE, JOB_SPAN_COUNT, JOB_SPANS = tables.JOB_TABLE, tables.JOB_SPAN_COUNT, tables.JOB_SPANS
JOB_FAULT_ROW, JOB_FAULT, JOB_TIMING = tables.JOB_FAULT_ROW, tables.JOB_FAULT, tables.JOB_TIMING
FAULTED = UNKNOWN_FAULT = tables.FAULTED

Kernel = Callable[[ctypes.c_void_p], int]

# The messages of the latest faults, by the number in `JOB_FAULT`. Some callers read it much later.
_faults: dict[int, str] = {}
_fault_numbers = itertools.count(UNKNOWN_FAULT + 1)
_FAULTS_KEPT = 4096
_word_at = ctypes.c_int64.from_address


class CompiledKernel(NamedTuple):
    """It lasts as long as the process."""

    address: int
    info_dtypes: list[str]
    program: Program


class JobMemory(Protocol):
    """It owns all that its table points to."""

    @property
    def table(self) -> np.ndarray: ...


class Job:
    """One call of the kernel, ready to repeat. `run` releases the GIL.

    It holds the columns, so that a step in one thread outlives a `close` in another.
    """

    def __init__(self, kernel: Kernel, columns: JobMemory, spans: Any, first_row: int) -> None:
        self._columns = columns
        spans = np.ravel(spans)
        self._words = np.zeros(JOB_SPANS + len(spans), np.int64)
        self._words[JOB_TABLE] = columns.table.ctypes.data
        self._words[JOB_SPAN_COUNT] = len(spans) // 2
        self._words[JOB_SPANS:] = spans
        self._first_row = first_row
        self._kernel = kernel
        self._address = ctypes.c_void_p(self._words.ctypes.data)

    def run(self) -> None:
        if status := self._kernel(self._address):
            self._attend(status)

    def _attend(self, status: int) -> None:
        row = self._first_row + int(self._words[JOB_FAULT_ROW])
        raise fault_error(row, int(self._words[JOB_FAULT]))

    def close(self) -> None:
        pass


def spans_of(rows: np.ndarray) -> np.ndarray:
    """(start, stop) for each run of consecutive rows."""
    rows = np.sort(rows)
    stops, is_edge = rows + 1, np.ones(len(rows) + 1, np.bool_)
    np.not_equal(rows[1:], stops[:-1], out=is_edge[1:-1])
    return np.array([rows[is_edge[:-1]], stops[is_edge[1:]]]).T


def note_fault(context: int, row: int, fault: RowFault) -> None:
    """A pass reports its rows in order, and the first ends the job."""
    job = (ctypes.c_int64 * JOB_SPANS).from_address(_word_at(context + abi.WORD * abi.ROW).value)
    if not job[JOB_FAULT]:
        number = next(_fault_numbers)
        error, at = fault
        shows_args = type(error).__str__ is BaseException.__str__
        text = f"{type(error).__name__}: {' '.join(map(str, error.args)) if shows_args else error}"
        _faults[number] = text if at is None else f"{text}\n{show_line(at.file, at.line)}"
        _faults.pop(number - _FAULTS_KEPT, None)
        job[JOB_FAULT_ROW], job[JOB_FAULT] = row, number


def fault_error(row: int, fault: int) -> EnvError:
    cause = _faults.get(fault, "an exception that left no record")
    return EnvError(f"env {row} failed in compiled code: {cause}", row)


def show_line(file: str, line: int) -> str:
    source = linecache.getline(file, line).strip()
    return f'  File "{file}", line {line}' + (f"\n    {source}" if source else "")


def load(compiled: CompiledKernel) -> Kernel:
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(compiled.address)
