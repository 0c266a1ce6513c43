"""What a thread asks of its processor. This is compiled, and never runs as Python."""

import platform

import numpy as np

from manyenv.compiler.library.primitives import array_at, c_call

# More than any C library's `fenv_t`.
MODES_BYTES = 64
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def pause() -> None:
    """In a loop that waits, leave the core to its other hardware thread."""
    if _IS_X86:
        c_call("llvm.x86.sse2.pause", None)


def save_modes(address: int) -> int:
    """The rounding, and whether subnormals are flushed to zero.

    On x86 the C library would also save the old x87 unit's state, which is slow.
    """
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
