"""Compiles the runtime, once for each process."""

import ctypes
import functools

import numpy as np

from manyenv.compiler import abi
from manyenv.compiler.program import Entry
from manyenv.compiler.program_cache import load_program
from manyenv.compiler.rows.counterparts import RowCounterparts
from manyenv.compiler.runtime import loop
from manyenv.compiler.runtime.memory import INT, Runtime


@functools.cache
def runtime() -> Runtime:
    entries = {"manyenv_runtime": Entry(loop.export, (), 1)}
    _, symbols = load_program(entries, RowCounterparts([None]), {})
    export = ctypes.CFUNCTYPE(INT, INT, INT)(symbols["manyenv_runtime"])
    context, addresses = np.zeros(abi.CONTEXT_WORDS, np.int64), np.zeros(8, np.int64)
    export(context.ctypes.data, addresses.ctypes.data)
    run, copy_row, free_rows, save_rows, load_rows, leave_columns, pack, unpack = addresses.tolist()
    return Runtime(
        ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(run),
        ctypes.CFUNCTYPE(None, *[INT] * 6)(copy_row),
        ctypes.CFUNCTYPE(None, INT, INT)(free_rows),
        ctypes.CFUNCTYPE(*[INT] * 6)(save_rows),
        ctypes.CFUNCTYPE(None, *[INT] * 5)(load_rows),
        ctypes.CFUNCTYPE(None, *[INT] * 4)(leave_columns),
        ctypes.CFUNCTYPE(INT, INT, ctypes.c_char_p, INT, ctypes.c_void_p, INT)(pack),
        ctypes.CFUNCTYPE(INT, INT, ctypes.c_char_p, INT, ctypes.c_char_p)(unpack),
    )
