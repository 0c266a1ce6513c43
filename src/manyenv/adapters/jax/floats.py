"""XLA's threads flush subnormal floats to zero. An env must run with the usual arithmetic."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import llvmlite.binding as llvm

# More than any C library's `fenv_t`.
MODES_BYTES = 64
Modes = ctypes.c_int64 * (MODES_BYTES // 8)

# LLVM sees the C library's symbols once it has made an engine.
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.create_mcjit_compiler(
    llvm.parse_assembly(""), llvm.Target.from_default_triple().create_target_machine()
)
_Function = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
_get, _set = (_Function(llvm.address_of_symbol(name)) for name in ("fegetenv", "fesetenv"))

USUAL = Modes()
_get(USUAL)


@contextmanager
def usual_floats() -> Iterator[None]:
    """For the length of a block, the floating-point modes are those of the importing thread."""
    before = Modes()
    _get(before)
    _set(USUAL)
    try:
        yield
    finally:
        _set(before)
