"""Some builds of NumPy round `a * b + c` once in their C code, as Apple's compiler does on Arm."""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import intrinsic


def _fuses() -> bool:
    drawn = np.random.default_rng(0).uniform(0.1, 0.8, 64)
    return bool((drawn != 0.1 + (0.8 - 0.1) * np.random.default_rng(0).random(64)).any())


FUSES = _fuses()


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """For three numbers of one type."""
    if FUSES and isinstance(a, float | np.floating):
        return intrinsic("fma", a, b, c)
    return a * b + c
