"""`time.perf_counter` for native code, which needs no GIL for it."""

import ctypes
import sys

import numpy as np

from manyenv.compiler.abi import WORD
from manyenv.compiler.library.primitives import c_call, read, stack_memory

_TAKES_ADDRESS = sys.version_info >= (3, 13)
CLOCK = ctypes.pythonapi["PyTime_PerfCounterRaw" if _TAKES_ADDRESS else "_PyTime_GetPerfCounter"]


def nanoseconds(clock: int) -> int:
    """`clock` is the address of `CLOCK`."""
    if not _TAKES_ADDRESS:
        return c_call(clock, int)
    answer = stack_memory(WORD)
    c_call(clock, np.int32, answer)
    return read(answer)
