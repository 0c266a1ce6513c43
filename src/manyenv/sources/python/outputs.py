"""Checks and copies what one Python env returns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.core.copies import own_copy
from manyenv.core.layout import Layout
from manyenv.core.numpy_versions import IS_NUMPY_1


def observation_writer(layout: Layout, buffers: list[np.ndarray]) -> Callable[[int, Any], None]:
    """A function that checks one env's observation and copies it to its row."""

    def write(i: int, observation: Any) -> None:
        for buffer, value in zip(buffers, layout.conform(observation), strict=True):
            buffer[i] = own_copy(value) if buffer.dtype == object else value

    if not layout.is_array:
        return write
    (buffer,), (leaf,) = buffers, layout.leaves
    shape, dtype = leaf.shape, leaf.dtype
    # NumPy refuses a Python int that the array cannot hold, but NumPy 1 wraps it into a narrow one.
    takes_any_int = dtype == np.int64 if IS_NUMPY_1 else dtype.kind in "iu"

    def write_array(i: int, observation: Any) -> None:
        kind = type(observation)
        if kind is np.ndarray and observation.dtype == dtype and observation.shape == shape:
            buffer[i] = observation
        else:
            buffer[i] = leaf.conform(observation)

    def write_scalar(i: int, observation: Any) -> None:
        kind = type(observation)
        exact = kind is dtype.type or (kind is int and takes_any_int)
        buffer[i] = observation if exact else leaf.conform(observation)

    return write_array if shape else write_scalar
