"""A thread's rounding, and whether it flushes subnormals to zero. This is compiled."""

import platform

import numpy as np

from manyenv.compiler.library.primitives import array_at, c_call

# More than any C library's `fenv_t`.
MODES_BYTES = 64
# There the C library also saves the old x87 unit's state, which takes twenty times as long.
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def save_modes(address: int) -> int:
    if _IS_X86:
        c_call("llvm.x86.sse.stmxcsr", None, array_at(address, (), np.uint32))
    else:
        c_call("fegetenv", np.int32, address)
    return 0


def load_modes(address: int) -> int:
    if _IS_X86:
        c_call("llvm.x86.sse.ldmxcsr", None, array_at(address, (), np.uint32))
    else:
        c_call("fesetenv", np.int32, address)
    return 0
