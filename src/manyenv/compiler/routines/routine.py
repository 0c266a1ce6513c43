"""`Routine`: a list of operations over columns, which runs as one native call."""

import hashlib
import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.abi import WORD
from manyenv.compiler.c_functions import compile_function, describe
from manyenv.compiler.routines import running
from manyenv.compiler.routines import words as w
from manyenv.compiler.routines.words import Phase
from manyenv.compiler.threads.pool import ThreadPool

# Makes the exception for a fault's row and value.
ErrorFactory = Callable[[int, int], BaseException]


class ColumnRef(NamedTuple):
    """Where a column will be. The operation gets it as a `ColumnView`."""

    base: int
    offset: int
    width: int
    dtype: np.dtype

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize


class Address(NamedTuple):
    """The operation gets it as an int. Its name is the same in every process."""

    value: int
    name: str


class Routine:
    """An operation is a function `f(start, stop, *operands)` over those rows, for the compiler.

    An int or a float is read at run time, and None or a bool is a constant. One that checks
    returns a row and a word to go with it, or else `NO_ROW` and anything.

    Attributes:
        arrays: For each array that a call is given, an array of its shape and dtype.
        error_factories: By the number of the operation.
    """

    def __init__(self, rows: int, threads: ThreadPool | None = None) -> None:
        self.rows, self.threads = rows, threads
        self.arrays: list[np.ndarray] = []
        self.error_factories: dict[int, ErrorFactory] = {}
        self._operations: list[tuple[Phase, Callable[..., Any], tuple[Any, ...]]] = []
        self._constants = bytearray()
        self._kept: list[Any] = []

    def array(self, shape: tuple[int, ...], dtype: Any) -> ColumnRef:
        """The next of the arrays that come with each call."""
        self.arrays.append(np.broadcast_to(np.zeros((), dtype), shape))
        base = w.FIRST_ARRAY + len(self.arrays) - 1
        return ColumnRef(base, 0, math.prod(shape[1:]), np.dtype(dtype))

    def memory(self, array: np.ndarray) -> ColumnRef:
        """An array that stays where it is."""
        assert array.flags.c_contiguous
        self.keep(array)
        return ColumnRef(w.NULL_BASE, array.ctypes.data, math.prod(array.shape[1:]), array.dtype)

    def keep(self, owner: object) -> None:
        """For what an `Address` points into."""
        self._kept.append(owner)

    def constant(self, array: np.ndarray) -> ColumnRef:
        offset = len(self._constants)
        self._constants += array.tobytes() + bytes(-array.nbytes % WORD)
        return ColumnRef(w.CONSTANTS_BASE, offset, math.prod(array.shape[1:]), array.dtype)

    def add(
        self,
        phase: Phase,
        operation: Callable[..., Any],
        *operands: Any,
        make_error: ErrorFactory | None = None,
    ) -> int:
        """Returns the number that its faults will have."""
        if make_error:
            self.error_factories[len(self._operations)] = make_error
        self._operations.append((phase, operation, operands))
        return len(self._operations) - 1

    def digest(self) -> str:
        """The same, in any process, for routines that do the same."""
        parts = [
            (phase, operation, *(o.name if isinstance(o, Address) else o for o in operands))
            for phase, operation, operands in self._operations
        ]
        sizes = self.rows, self.threads and self.threads.size, *(a.nbytes for a in self.arrays)
        return hashlib.sha256(describe((sizes, *parts)).encode() + self._constants).hexdigest()

    def link(self) -> int:
        """The address of its words, which last as long as this object."""
        words, firsts = [0] * w.ROUTINE_WORDS, []
        for phase in Phase:
            firsts.append(WORD * len(words))
            for number, (its_phase, operation, operands) in enumerate(self._operations):
                if its_phase is phase:
                    kinds = tuple(map(_kind_of, operands))
                    function = compile_function(running.run_operation, 4, operation, kinds)
                    rest = [word for operand in operands for word in _words_of(operand)]
                    words += function, WORD * (w.OPERANDS + len(rest)), number, *rest
            words.append(0)
        table, constants = np.array(words, np.int64), np.array(self._constants, np.uint8)
        table[: len(Phase)] = np.add(firsts, table.ctypes.data)
        table[w.ROWS], table[w.CONSTANTS] = self.rows, constants.ctypes.data
        self._kept += table, constants
        if self.threads:
            kernel, gather = (compile_function(f, 1) for f in (running.run_rows, running.gather))
            self._kept.append(timing := self.threads.timing(kernel, gather))
            table[w.LEAD], table[w.TIMING] = self.threads.lead, timing.ctypes.data
        return int(table.ctypes.data)


def _kind_of(operand: Any) -> Any:
    if isinstance(operand, ColumnRef):
        kind = "u" if operand.dtype.kind == "b" else operand.dtype.kind
        return np.dtype(f"{kind}{operand.dtype.itemsize}").type
    if operand is None or isinstance(operand, bool):
        return operand
    return float if isinstance(operand, float) else int


def _words_of(operand: Any) -> tuple[int, ...]:
    if isinstance(operand, ColumnRef):
        return operand.base, operand.offset, operand.width
    if isinstance(operand, float):
        return struct.unpack("q", struct.pack("d", operand))
    if operand is None or isinstance(operand, bool):
        return ()
    return (operand.value if isinstance(operand, Address) else operand,)
