"""Integers in a range: by Lemire's multiplication for `Generator`, by masking for `RandomState`."""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    allocate,
    cast,
    dynamic,
    indices,
    is_constant,
    load,
    multiply_high,
    store,
    takes_path,
)
from manyenv.compiler.library.random.arguments import LONG, broadcast, empty, flat, is_scalar
from manyenv.compiler.library.random.bit_generators import next32, next64
from manyenv.compiler.library.registry import outlined, specialized, static

_ALL_ONES = np.uint64(2**64 - 1)
# Lemire's method seldom draws again, so vector code can leave that to the row itself.
_REJECTED = "rejected draw"


def _mask_for(most: Any) -> Any:
    for shift in (1, 2, 4, 8, 16, 32):
        most |= most >> shift
    return most


@outlined
def masked(bits: Any, most: Any) -> Any:
    """From 0 to `most`, which is a uint64 like the result."""
    if most == 0:
        return most
    mask = _mask_for(most)
    while True:
        value = (next64(bits) if most >> 32 else cast(next32(bits), np.uint64)) & mask
        if value <= most:
            return value


@outlined
def lemire(bits: Any, most: Any) -> Any:
    if most == 0:
        return most
    if most >> 32:
        return _lemire64(bits, most)
    while True:
        product = cast(next32(bits), np.uint64) * (most + 1)
        rest = product & 0xFFFFFFFF
        if rest > most or rest >= (0xFFFFFFFF - most) % (most + 1):
            return product >> 32
        takes_path(_REJECTED)


@outlined
def _lemire64(bits: Any, most: Any) -> Any:
    while True:
        value = next64(bits)
        if most == _ALL_ONES:
            return value
        rest = value * (most + 1)
        if rest > most or rest >= (_ALL_ONES - most) % (most + 1):
            return multiply_high(value, most + 1)
        takes_path(_REJECTED)


def up_to(method: Any, bits: Any, most: int) -> Any:
    return cast(method(bits, cast(most, np.uint64)), int)


@outlined
def _narrow(method: Any, bits: Any, most: Any, width: Any, buffer: Any) -> Any:
    """The same for fewer than 32 bits, cut from a word that lasts for one call of the method."""
    if most == 0:
        return most
    ones = (1 << width) - 1
    while True:
        if load(buffer, 0) <= 1:
            store(buffer, cast(next32(bits), np.uint64) | 1 << 32, 0)
        value = load(buffer, 0) & ones
        store(buffer, load(buffer, 0) >> width, 0)
        if method is masked:
            if value & _mask_for(most) <= most:
                return value & _mask_for(most)
        elif value * (most + 1) & ones >= (ones - most) % (most + 1):
            return value * (most + 1) >> width


@static
def _limits(dtype: Any, is_legacy: bool) -> Any:
    """The dtype, its least and greatest values, and its width in bits."""
    dtype = LONG if is_legacy and dtype is int else np.dtype(dtype)
    if dtype.kind not in "biu":
        return None
    if dtype.kind == "b":
        return dtype, 0, 1, 1
    return dtype, int(np.iinfo(dtype).min), int(np.iinfo(dtype).max), 8 * dtype.itemsize


def _word(number: int) -> Any:
    return np.uint64(number % 2**64) if is_constant(number) else cast(number, np.uint64)


def _check(low: int, high: int, from_zero: bool, endpoint: bool, limits: Any) -> None:
    dtype, least, greatest, _ = limits
    if low < least:
        raise ValueError(f"low is out of bounds for {dtype}")
    if (is_constant(high) or greatest < 2**63) and high > greatest:
        raise ValueError(f"high is out of bounds for {dtype}")
    if low > high:
        if from_zero:
            raise ValueError("high < 0" if endpoint else "high <= 0")
        raise ValueError("low > high" if endpoint else "low >= high")


def _between(method: Any, bits: Any, low: int, high: int, width: int, buffer: Any) -> Any:
    most = _word(high) - _word(low)
    if width >= 32:
        return _word(low) + method(bits, most)
    return _word(low) + _narrow(method, bits, most, np.uint64(width), buffer)


@specialized
def integers(
    method: Any, bits: Any, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool
) -> Any:
    limits = _limits(dtype, method is masked)
    if limits is None:
        raise NotImplementedError("the dtype is not an integer's")
    if high is None:
        low, high = 0, low
    width = limits[3]
    buffer = allocate((1,), np.uint64, True) if width < 32 else None
    if size is not None:
        out = empty(size, limits[0])
        if out.size == 0:
            return out
    if not (is_scalar(low) and is_scalar(high)):
        return _each(
            method, bits, np.asarray(low), np.asarray(high), size, endpoint, limits, buffer
        )
    low, high = int(low), int(high) if endpoint else int(high) - 1
    _check(low, high, low == 0, endpoint, limits)
    if size is None:
        value = _between(method, bits, low, high, width, buffer)
        return cast(value, dtype if dtype is int or dtype is bool else limits[0])
    row = flat(out)
    for i in range(dynamic(len(row))):
        store(row, _between(method, bits, low, high, width, buffer), i)
    return out


def _each(
    method: Any, bits: Any, low: Any, high: Any, size: Any, endpoint: Any, limits: Any, buffer: Any
) -> Any:
    from_zero = True
    for index in indices(low.shape):
        from_zero = from_zero and bool(load(low, *index) == 0)
    out, (low, high) = broadcast(size, (low, high), limits[0])
    excess = 0 if endpoint else 1
    for index in indices(out.shape):
        _check(
            int(load(low, *index)), int(load(high, *index)) - excess, from_zero, endpoint, limits
        )
    for index in indices(out.shape):
        first, last = int(load(low, *index)), int(load(high, *index)) - excess
        store(out, _between(method, bits, first, last, limits[3], buffer), *index)
    return out
