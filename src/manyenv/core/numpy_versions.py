"""What NumPy 1 and 2 keep in different places, and which of them is installed."""

import importlib
from typing import Any

import numpy as np

NUMPY_VERSION = tuple(map(int, np.__version__.split(".")[:2]))
IS_NUMPY_1 = NUMPY_VERSION < (2, 0)


def _find(name: str, before: str, since: str) -> Any:
    return getattr(importlib.import_module(before if IS_NUMPY_1 else since), name)


byte_bounds = _find("byte_bounds", "numpy", "numpy.lib.array_utils")
normalize_axis_tuple = _find("normalize_axis_tuple", "numpy.core.numeric", "numpy.lib.array_utils")
# A capsule of the table of C functions.
C_API = _find("_ARRAY_API", "numpy.core.multiarray", "numpy._core.multiarray")


def set_bit_generator(bits: Any, state: Any, sequence: Any) -> None:
    """Unlike its `state`, this also sets the seed sequence that `spawn` draws on."""
    if not IS_NUMPY_1:
        bits.__setstate__((state, sequence))
        return
    # In NumPy 1, only seeding sets the sequence.
    if sequence is not None and sequence is not bits.seed_seq:
        bits.__init__(sequence)
    elif sequence is None and isinstance(bits, np.random.MT19937):  # No other can be without.
        bits._legacy_seeding(0)  # noqa: SLF001
    bits.state = state


def reduce_generator(value: Any) -> Any:
    """For a pickler. NumPy 1 would drop the seed sequence, and copy a shared bit generator."""
    if IS_NUMPY_1 and type(value) is np.random.Generator:
        return np.random.Generator, (value.bit_generator,)
    if IS_NUMPY_1 and type(value) is np.random.RandomState:
        bits = value._bit_generator  # noqa: SLF001
        return np.random.RandomState, (bits,), value.get_state(legacy=False)
    if IS_NUMPY_1 and isinstance(value, np.random.BitGenerator) and value.seed_seq is not None:
        return type(value), (value.seed_seq,), value.state
    return None
