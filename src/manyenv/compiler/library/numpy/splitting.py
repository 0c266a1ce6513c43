"""`np.split` and its relatives, which cut an array into a list of views."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.conversion import takes_array
from manyenv.compiler.library.numpy.dtypes import is_one_number
from manyenv.compiler.library.numpy.shapes import (
    Shape,
    as_axis,
    as_integers,
    each,
    require_constant,
    section,
)
from manyenv.compiler.library.primitives import is_constant
from manyenv.compiler.library.registry import models


@models(np.array_split)
@takes_array
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    at = _split_axis(ary, axis)
    if is_one_number(indices_or_sections):
        count = int(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        if is_constant(count):
            return [*each(_even_part, range(count), ary, at, count)]
        return [_even_part(i, ary, at, count) for i in range(count)]
    cuts = (0, *as_integers(indices_or_sections), None)
    return [*each(_part_between, range(len(cuts) - 1), ary, at, cuts)]


def _split_axis(a: Any, axis: Any) -> int:
    require_constant(axis, "axis")
    if not -a.ndim <= axis < a.ndim:
        raise IndexError("tuple index out of range")
    return as_axis(axis, a.ndim)


def _even_part(i: Any, a: Any, axis: int, count: Any) -> Any:
    length, extra = a.shape[axis] // count, a.shape[axis] % count
    return section(a, axis, i * length + min(i, extra), length + (i < extra))


def _part_between(i: int, a: Any, axis: int, cuts: Shape) -> Any:
    return a[(slice(None),) * axis + (slice(cuts[i], cuts[i + 1]),)]


@models(np.split)
@takes_array
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    is_count = is_one_number(indices_or_sections)
    if is_count and ary.shape[_split_axis(ary, axis)] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _model_split(axis: int, name: str) -> None:
    @models(getattr(np, name))
    @takes_array
    def split_along(ary: Any, indices_or_sections: Any) -> Any:
        least = 1 if axis == 1 else max(axis + 1, 2)
        if ary.ndim < least:
            raise ValueError(f"{name} only works on arrays of {least} or more dimensions")
        return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


for _axis, _name in enumerate(("vsplit", "hsplit", "dsplit")):
    _model_split(_axis, _name)
