"""Calls Numba's machine code with no Python in between, by Numba's calling convention.

That is `int32 f(result *, exception **, arguments...)`, with each tuple and array spread out.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import class_of, is_number
from manyenv.compiler.evaluate.numba_calls.dispatchers import (
    exception_at,
    is_tuple,
    release_address,
)
from manyenv.compiler.library.numba import dtype_of
from manyenv.compiler.library.numpy.dtypes import may_view
from manyenv.compiler.library.numpy.layout import extent
from manyenv.compiler.library.primitives import (
    address_of,
    allocate,
    array_at,
    c_call,
    call_out_like,
    cast,
    host_value,
    load,
    read,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import static

_OK, _RETURNED_NONE = 0, -2
# How Numba takes one value: a dtype for a number, `np.ndarray`, or a tuple of forms.
Form = Any


def form_of(kind: Any, value: Any) -> Form:
    """None if the value needs a conversion that only Numba's wrapper for Python has."""
    if is_number(value):
        dtype = dtype_of(kind)
        return dtype if dtype is not None and np.can_cast(class_of(value), dtype) else None
    if isinstance(value, tuple) and is_tuple(kind):
        return forms_of(kind, value)
    is_array = class_of(value) is np.ndarray and type(kind).__name__ == "Array"
    return np.ndarray if is_array and dtype_of(kind.dtype) == value.dtype else None


def forms_of(kinds: Sequence[Any], values: Sequence[Any]) -> Form:
    forms = tuple(map(form_of, kinds, values))
    return None if any(form is None for form in forms) else forms


def result_form(kind: Any) -> Form:
    """A structured dtype for a tuple or an array. None if Python has to take the result over."""
    # Two arrays might share memory.
    return _result_form(kind) if _count_arrays(kind) < 2 else None


def _count_arrays(kind: Any) -> int:
    return sum(map(_count_arrays, kind)) if is_tuple(kind) else type(kind).__name__ == "Array"


def _array_form(kind: Any) -> Form:
    """Numba's record of an array. The address of its data is named after the dtype."""
    dtype = dtype_of(kind.dtype)
    if dtype is None or kind.layout != "C" or not kind.mutable or not kind.ndim:
        return None
    geometry = [f"{part}{axis}" for part in ("length", "stride") for axis in range(kind.ndim)]
    names = ["owner", "parent", "size", "itemsize", dtype.name, *geometry]
    return np.dtype([(name, np.int64) for name in names], align=True)


def _result_form(kind: Any) -> Form:
    if type(kind).__name__ == "Array":
        return _array_form(kind)
    if type(kind).__name__ == "NoneType":
        return np.dtype([])
    if type(kind).__name__ not in ("Tuple", "UniTuple"):
        return dtype_of(kind)
    parts = [_result_form(part) for part in kind]
    if not parts or any(part is None or not part.itemsize for part in parts):
        return None
    return np.dtype([(f"f{i}", part) for i, part in enumerate(parts)], align=True)


def raiser(name: str) -> Callable[[int], None]:
    def fail(address: int) -> None:
        raise exception_at(address)

    fail.__name__ = name
    return fail


def call(address: int, fail: Any, result: Any, forms: Any, args: Any, writable: Any) -> Any:
    """Compiled, not run. `writable` has the arrays among the arguments, or None for shared ones."""
    frame = allocate((2 + result.itemsize // 8,), np.int64, True)
    start = address_of(frame, True)
    status = c_call(address, np.int32, start + 8, start, *_spread(forms, args))
    if status != _OK and status != _RETURNED_NONE:
        # Within `raise`, the call is not listed among those that cost time.
        raise RuntimeError(call_out_like(None, fail, cast(load(frame, 0), int)))
    return _read(start + 8, result, writable) if result.itemsize else None


def order_of(array: Any) -> str:
    """The layout in the type that Numba gives it."""
    if array.flags.c_contiguous:
        return "C"
    return "F" if array.flags.f_contiguous else "A"


def _spread(form: Any, value: Any) -> Any:
    if form is np.ndarray:
        # It has no owner and no Python object, so Numba counts no references to it.
        return 0, 0, value.size, value.itemsize, address_of(value), *value.shape, *value.strides
    if type(form) is not tuple:
        return (cast(value, np.uint8 if form.kind == "b" else form),)
    words: Any = ()
    for i in unrolled(range(len(form))):
        words = (*words, *_spread(form[i], value[i]))
    return words


def _read(address: int, form: Any, writable: Any) -> Any:
    if form.kind == "b":
        return bool(read(address, np.uint8) & 1)
    if form.kind != "V":
        return read(address, form).item()
    items: Any = ()
    for part, offset in unrolled(_fields(form)):
        items = (*items, _read(address + offset, part, writable))
    dtype = _array_dtype(form)
    return items if dtype is None else _array(items, dtype, writable)


def _array(words: Any, dtype: Any, writable: Any) -> Any:
    """A copy of an array that Numba made, or a view of the argument that it is part of."""
    rank = (len(words) - 5) // 2
    owner, data, shape, strides = words[0], words[4], words[5 : 5 + rank], words[5 + rank :]
    for given in unrolled(writable):
        if given is not None and may_view(given.dtype, dtype) and not owner and _spans(given, data):
            return view(given, shape, strides, data - address_of(given), dtype)
    copy = array_at(data, shape, dtype).copy()
    if owner:
        c_call(host_value(release_address), None, owner)
    return copy


def _spans(array: Any, address: int) -> bool:
    low, high = extent(array.shape, array.strides)
    return low <= address - address_of(array) < high + array.itemsize


@static
def _array_dtype(form: Any) -> Any:
    return np.dtype(form.names[4]) if form.names[0] == "owner" else None


@static
def _fields(form: Any) -> tuple[Any, ...]:
    return tuple(form.fields.values())
