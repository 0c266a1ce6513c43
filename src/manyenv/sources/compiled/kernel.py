"""Loads a compiled kernel and calls it. For most envs this needs LLVM's linker but not Numba."""

import ctypes
import functools
import linecache
import pickle
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from manyenv.compiler.runtime import tables
from manyenv.compiler.targets.cpu.machine import BUILD_LOCK, target_machine
from manyenv.core.errors import CompileError, EnvError
from manyenv.sources.compiled.cache import CompiledKernel

ENTRY = "manyenv_kernel"
# The kernel's one argument is an array of 64-bit words, and it returns 0 or `FAULTED`.
# The table holds an address and a row stride for each slot; the spans are (start, stop) rows.
# The timing is for a job that a thread pool runs.
JOB_TABLE, JOB_SPAN_COUNT, JOB_SPANS = tables.JOB_TABLE, tables.JOB_SPAN_COUNT, tables.JOB_SPANS
JOB_FAULT_ROW, JOB_FAULT, JOB_TIMING = tables.JOB_FAULT_ROW, tables.JOB_FAULT, tables.JOB_TIMING
FAULTED = UNKNOWN_FAULT = tables.FAULTED

Kernel = Callable[[ctypes.c_void_p], int]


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
    starts = np.diff(rows, prepend=-2) != 1
    return np.stack([rows[starts], rows[np.roll(starts, -1)] + 1], axis=1)


def fault_error(row: int, fault: int) -> EnvError:
    return EnvError(f"env {row} failed in compiled code: {_read_fault(fault)}", row)


class _RaisedException(ctypes.Structure):
    """The start of Numba's record of an exception: its class, arguments and place, pickled."""

    _fields_ = [("pickled", ctypes.c_void_p), ("size", ctypes.c_int32)]


def _read_fault(address: int) -> str:
    if address == UNKNOWN_FAULT:
        return "an exception that left no record"
    record = _RaisedException.from_address(address)
    kind, arguments, place = pickle.loads(ctypes.string_at(record.pickled, record.size))
    text = f"{kind.__name__}: {' '.join(a for a in arguments if isinstance(a, str))}"
    return text if place is None else f"{text}\n{show_line(place[1], place[2])}"


def show_line(file: str, line: int) -> str:
    source = linecache.getline(file, line).strip()
    return f'  File "{file}", line {line}' + (f"\n    {source}" if source else "")


def load(compiled: CompiledKernel, entry: str = ENTRY) -> Kernel:
    # `functools.cache` lets two threads each link, and then frees the code that one of them runs.
    with BUILD_LOCK.held():
        address = _link(compiled.object_code, tuple(compiled.imports)).get_function_address(entry)
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(address)


@functools.cache
def _link(object_code: bytes, imports: tuple[str, ...]) -> Any:
    """The engine that owns the code's memory, for as long as the process lives."""
    import llvmlite.binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    if not all(map(llvm.address_of_symbol, imports)):
        from manyenv.sources.compiled.compiler import install_numba_runtime

        install_numba_runtime()
    # LLVM would end the process over a missing symbol.
    if missing := [name for name in imports if not llvm.address_of_symbol(name)]:
        raise CompileError(f"the compiled env needs {missing}, which this process does not have")
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    return engine
