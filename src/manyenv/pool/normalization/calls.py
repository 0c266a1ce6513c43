"""Runs one of the kernels on its own, for the moves that are not a single native call."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.routines.builtin import MISMATCH, BuiltinRoutine, read_fault
from manyenv.compiler.routines.words import Phase


def run(kernel: Callable[..., Any], settings: tuple[float, ...], *arrays: np.ndarray) -> bool:
    """Over all rows of the first array. Returns whether the kernel found nothing wrong."""
    answer = _function(kernel, settings, *[(a.shape, a.dtype) for a in arrays])(*arrays)
    if type(answer) is tuple:
        return True
    if read_fault(answer).number != MISMATCH:
        return False
    # The arrays that a kernel writes to are our own, and need no copy.
    return run(kernel, settings, *map(np.ascontiguousarray, arrays))


@functools.lru_cache(256)
def _function(
    kernel: Callable[..., Any], settings: tuple[float, ...], *forms: tuple[Any, np.dtype]
) -> Callable[..., Any]:
    routine = BuiltinRoutine(forms[0][0][0])
    routine.add(Phase.FIRST, kernel, *(routine.array(*form) for form in forms), *settings)
    return routine.function()
