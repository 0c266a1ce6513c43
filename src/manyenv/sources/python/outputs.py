"""Checks and copies what one Python env returns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from manyenv.core.copies import own_copy
from manyenv.core.layout import Layout
from manyenv.core.values import Misfit, as_numbers

_REAL = (int, float, np.floating, np.integer, np.bool_)


def observation_writer(layout: Layout, buffers: list[np.ndarray]) -> Callable[[int, Any], None]:
    """A function that checks one env's observation and copies it to its row."""

    def write(i: int, observation: Any) -> None:
        for buffer, value in zip(buffers, layout.conform(observation), strict=True):
            buffer[i] = own_copy(value) if buffer.dtype == object else value

    if not layout.is_array:
        return write
    (buffer,), (leaf,) = buffers, layout.leaves
    shape, dtype = leaf.shape, leaf.dtype
    # NumPy refuses a Python int that an integer array cannot hold.
    takes_any_int = dtype.kind in "iu"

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


def read_number(value: Any, name: str) -> float:
    if isinstance(value, _REAL):
        return float(value)
    try:
        array = as_numbers(value)
    except Misfit as misfit:
        raise Misfit(f"{name} {misfit}") from None
    if array.size != 1:
        raise Misfit(f"{name} must be one number, got shape {array.shape}")
    return float(array.item())


def own_info(info: Any) -> dict[Any, Any]:
    if type(info) is dict:
        return own_copy(info)
    if not isinstance(info, Mapping):
        raise Misfit(f"info must be a dict, got {info!r:.80}")
    return own_copy(dict(info))
