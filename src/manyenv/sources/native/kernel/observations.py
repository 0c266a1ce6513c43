"""Reads an observation or a reward natively, if the checks in Python would surely accept it."""

import math
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    array_at,
    call_out_like,
    cases,
    cast,
    indices,
    is_constant,
    load,
    store,
    unrolled,
    view,
    write,
)
from manyenv.compiler.library.registry import static
from manyenv.sources.compiled.row_code.space_parts import SpacePart
from manyenv.sources.native.kernel import callbacks, words
from manyenv.sources.native.kernel.infos import write_text
from manyenv.sources.native.kernel.plan import is_number
from manyenv.sources.native.kernel.tables import word

# A list of mixed numbers becomes floats first, which hold every int up to here.
_EXACT_IN_FLOAT = 2**53


def as_float(given: Any, in_python: Any, *context: Any) -> Any:
    """A reward or a flag. Any unusual one is left to `in_python(*context, value)`."""
    for value in cases(given):
        if is_number(type(value)):
            return cast(value, float)
        if type(value) is np.ndarray and is_number(value.dtype.type) and value.size == 1:
            return cast(load(value, *(0,) * value.ndim), float)
        return call_out_like(0.0, in_python, *context, value)
    raise AssertionError


def write_observation(part: SpacePart, observation: Any, outputs: int, place: int) -> None:
    if not write_part(part, observation, outputs, place):
        call_out_like(None, callbacks.put_observation, outputs, place, observation)


def write_part(part: SpacePart, given: Any, outputs: int, place: int) -> Any:
    """Returns False for a value that Python must write instead.

    For a part with offsets, `outputs` is the address that they count from.
    """
    if part.offset is not None:
        return _write_numbers(given, part.shape, part.dtype, outputs + part.offset, False)
    if part.form is np.ndarray:
        address = word(outputs, words.OBSERVATIONS + part.leaf) + place * part.row_bytes
        return _write_numbers(given, part.shape, part.dtype, address, False)
    for value in cases(given):
        if part.form is object:
            is_text = part.takes_text and type(value) is str
            return is_text and write_text((part.leaf,), value, outputs, place)
        if part.form is dict:
            if not isinstance(value, dict):
                return False
        elif not (isinstance(value, tuple | list) and len(value) == len(part.keys)):
            return False
        for i in unrolled(range(len(part.keys))):
            key = part.keys[i]
            if part.form is dict and key not in value:
                return False
            if not write_part(part.parts[i], value[key], outputs, place):
                return False
    return True


def _write_numbers(given: Any, shape: Any, dtype: Any, address: int, listed: bool) -> Any:
    for value in cases(given):
        cls = type(value)
        if cls is np.ndarray:
            fits = is_number(value.dtype.type) and value.ndim == len(shape) and value.shape == shape
            return fits and _write_array(value, shape, dtype, address)
        if not shape:
            if not (is_number(cls) or isinstance(value, int)):
                return False
            number = value if is_number(cls) else int(value)
            if listed and _is_wide_int(cls) and not -_EXACT_IN_FLOAT < number < _EXACT_IN_FLOAT:
                return False
            converted = cast(number, dtype)
            write(address, converted)
            return _never_changes(type(number), dtype) or bool(converted == number)
        if not (isinstance(value, tuple | list) and len(value) == shape[0]):
            return False
        for item in value:
            if not _write_numbers(item, shape[1:], dtype, address, True):
                return False
            address += _stride(shape, dtype)
    return True


def _write_array(array: Any, shape: Any, dtype: Any, address: int) -> Any:
    if (
        len(shape) > 1
        and is_constant(array.strides)
        and array.strides == _strides(shape, array.dtype)
    ):
        # One long loop becomes a copy of memory, where short inner ones would not.
        shape = (math.prod(shape),)
        array = view(array, shape, (array.itemsize,))
    target, fits = array_at(address, shape, dtype), True
    for index in indices(shape):
        number = load(array, *index)
        converted = cast(number, dtype)
        store(target, converted, *index)
        if not _never_changes(array.dtype, dtype):
            fits &= bool(converted == number)
    return fits


@static
def _never_changes(source: Any, target: np.dtype) -> bool:
    """Whether the conversion needs no check. Rounding to a float does not count as a change."""
    return target.kind == "f" or bool(np.can_cast(source, target))


@static
def _is_wide_int(cls: type) -> bool:
    return issubclass(cls, int | np.int64 | np.uint64) and cls is not bool


@static
def _strides(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    return tuple(_stride(shape[axis:], dtype) for axis in range(len(shape)))


@static
def _stride(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return math.prod(shape[1:]) * dtype.itemsize
