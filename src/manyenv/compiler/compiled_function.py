"""Compiles a function that has no rows of its own, and so needs no heap."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.c_functions import bind, compile_function, function_address
from manyenv.compiler.library import load_models
from manyenv.compiler.program import Entry, Program
from manyenv.compiler.program_cache import load_program
from manyenv.compiler.rows.binding import Binding
from manyenv.compiler.rows.callbacks import Callbacks, RowFault
from manyenv.compiler.rows.counterparts import RowCounterparts
from manyenv.compiler.rows.decoding import Decoder
from manyenv.compiler.rows.encoding import StaticMemory
from manyenv.compiler.runtime import loop, tables
from manyenv.compiler.runtime.memory import Callback
from manyenv.compiler.targets.cpu.machine import BUILD_LOCK

# Called with the address of the context, the number of a row, and what went wrong there.
Reporter = Callable[[int, int, RowFault], None]
SCRATCH_LIMIT = 2**40
_SYMBOL = "manyenv_entry"
# By the key of the program. They stay for the life of the process, as machine code does.
_loaded: dict[object, "CompiledFunction"] = {}


def program_for(entry: Entry, generators: Any) -> tuple[Program, int]:
    """The program, in which every object is a constant, and the entry's address."""
    with BUILD_LOCK.held():
        load_models()
        program, symbols = load_program({_SYMBOL: entry}, RowCounterparts([None]), generators)
    return program, symbols[_SYMBOL]


def load_function(entry: Entry, generators: Any, report: Reporter) -> "CompiledFunction":
    """The entry takes one int. `report` is told of the faults in its loops over rows."""
    with BUILD_LOCK.held():
        program, address = program_for(entry, generators)
        key = program.key or object()
        if key not in _loaded:
            _loaded[key] = CompiledFunction(program, address, report)
        return _loaded[key]


class CompiledFunction:
    """`address` is that of a C function of the int, which returns whether the entry failed.

    Any number of threads may call it at once.
    """

    packed = None  # It has no rows, so none go on from packed ones.

    def __init__(self, program: Program, entry: int, report: Reporter) -> None:
        self.program, self._report = program, report
        self.static = StaticMemory(program)
        self.static.fill(self.binding(0))
        self._threads = threading.local()
        self._callback = Callback(self._call_back)
        self._control = control = np.zeros(tables.CONTROL_WORDS, np.int64)
        control[tables.STATIC_START], control[tables.ENTRY] = self.static.start, entry
        control[tables.HEAP_LIMIT], control[tables.ARENA_SIZE] = SCRATCH_LIMIT, loop.FIRST_ARENA
        control[tables.CALLBACK] = function_address(self._callback)
        self.address = bind(compile_function(loop.call_entry, 2), control.ctypes.data)

    def binding(self, row: int) -> Binding:
        return Binding(self.program.heap, self.program.heap.counterparts, 0)  # type: ignore[arg-type]

    def decoder(self, row: int) -> Decoder:
        return Decoder(self.static, self.binding(row), 0, in_place=False)

    def _call_back(self, context: int, index: int, arguments: int, result: int) -> None:
        # Rows of different pools have the same numbers, so threads must not share their notes.
        own = vars(self._threads)
        if not own:
            own["faults"] = {}
            own["callbacks"] = Callbacks(own["faults"], SCRATCH_LIMIT)
            own["callbacks"].states = self
        own["callbacks"](context, index, arguments, result)
        if own["faults"]:
            self._report(context, *own["faults"].popitem())
