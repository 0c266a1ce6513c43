"""XLA's threads flush subnormal floats to zero. An env must run with the usual arithmetic."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from manyenv.compiler.c_functions import compile_function
from manyenv.compiler.threads.processor import MODES_BYTES, load_modes, save_modes

Modes = ctypes.c_int64 * (MODES_BYTES // 8)
_Function = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
_save, _load = (_Function(compile_function(f, 1)) for f in (save_modes, load_modes))

USUAL = Modes()
_save(USUAL)


@contextmanager
def usual_floats() -> Iterator[None]:
    """For the length of a block, the floating-point modes are those of the importing thread."""
    before = Modes()
    _save(before)
    _load(USUAL)
    try:
        yield
    finally:
        _load(before)
