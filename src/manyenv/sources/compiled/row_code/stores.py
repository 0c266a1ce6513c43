"""Writes a value to memory of a fixed shape and dtype, by the rules of `core.values.conform`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import MACHINE_TYPES
from manyenv.compiler.library.primitives import (
    cases,
    cast,
    indices,
    is_constant,
    is_fixed,
    load,
    store,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import static
from manyenv.sources.compiled.fields import type_name
from manyenv.sources.compiled.row_code.space_parts import SpacePart


class FormMismatch(ValueError):
    """A value does not have the form of its space."""


def leaves_of(part: SpacePart, given: Any) -> Iterator[tuple[SpacePart, Any]]:
    if part.is_leaf:
        yield part, given
        return
    for value in cases(given):
        if not _has_form(part, value):
            raise FormMismatch(_form_problem(part))
        for i in unrolled(range(len(part.keys))):
            yield from leaves_of(part.parts[i], value[part.keys[i]])


def _has_form(part: SpacePart, value: Any) -> Any:
    if not isinstance(value, dict if part.form is dict else (tuple, list)):
        return False
    for key in unrolled(part.keys if part.form is dict else ()):
        if key not in value:
            return False
    return len(value) == len(part.keys)


@static
def _form_problem(part: SpacePart) -> str:
    if part.form is dict:
        return f"{part.name} must be a dict with keys {list(part.keys)}"
    return f"{part.name} must be a tuple of {len(part.keys)}"


def put(target: Any, given: Any, name: str, is_field: bool = False) -> None:
    """A field takes no float unless it holds floats. Anything else takes whole ones."""
    _put(target, given, (name, target.shape, is_field))


def _put(target: Any, given: Any, whole: Any) -> None:
    for value in cases(given):
        if isinstance(value, np.ndarray):
            if value.dtype.kind == "c":
                raise FormMismatch(f"{whole[0]} must hold real numbers")
            if value.ndim != target.ndim or value.shape != target.shape:
                raise FormMismatch(f"{_shape_problem(*whole[:2])}, got shape {value.shape}")
            _put_array(target, value, whole)
        elif target.ndim == 0:
            store(target, _converted(value, target.dtype, whole))
        elif not isinstance(value, (tuple, list, range)) or len(value) != len(target):
            raise FormMismatch(_shape_problem(*whole[:2]))
        elif is_fixed(value):
            for i in unrolled(range(len(target))):
                _put(_row(target, i), value[i], whole)
        else:
            for i in range(len(target)):
                _put(_row(target, i), value[i], whole)


def _row(array: Any, i: int) -> Any:
    return view(array, array.shape[1:], array.strides[1:], i * array.strides[0])


def _put_array(target: Any, array: Any, whole: Any) -> None:
    shape = target.shape
    if (
        len(shape) > 1
        and is_constant(array.strides)
        and _is_dense(shape, array.strides, array.dtype)
    ):
        # One long loop becomes a copy of memory, where short inner ones would not.
        shape = (math.prod(shape),)
        target, array = (
            view(target, shape, (target.itemsize,)),
            view(array, shape, (array.itemsize,)),
        )
    for index in indices(shape):
        store(target, _converted(load(array, *index), target.dtype, whole), *index)


def _converted(number: Any, dtype: Any, whole: Any) -> Any:
    name, _, is_field = whole
    if not is_number(type(number)):
        raise FormMismatch(_shape_problem(*whole[:2]) + ", and hold only numbers")
    if is_field:
        refuse_fraction(type(number), dtype, name)
    converted = cast(number, dtype)
    if can_change(type(number), dtype) and converted != number:
        raise ValueError(f"{name} must fit {dtype}, got {number}")
    return converted


@static
def is_number(cls: type) -> bool:
    return cls in MACHINE_TYPES or issubclass(cls, int)


@static
def can_change(cls: type, dtype: np.dtype) -> bool:
    """Floats may round."""
    return dtype.kind != "f" and not np.can_cast(cls if cls in MACHINE_TYPES else int, dtype)


@static
def refuse_fraction(cls: type, dtype: np.dtype, name: str) -> None:
    if dtype.kind != "f" and issubclass(cls, float | np.floating):
        raise NotImplementedError(
            f"{name} holds {type_name(dtype)}, and this float would lose its fraction. "
            "Convert it yourself (int(), round(), .astype()), or declare the field as float"
        )


@static
def _shape_problem(name: str, shape: tuple[int, ...]) -> str:
    return f"{name} must have shape {shape}" if shape else f"{name} must be one number"


@static
def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype) -> bool:
    return strides == np.empty(shape, dtype).strides
