"""Calls into NumPy's own compiled loops, through the structures of its C API.

Which SIMD or BLAS routine NumPy picks depends on the machine, and shows in the last bits of a
transcendental function, a sum or a product, and in how a sort breaks ties.
"""

import ctypes
from typing import Any

import numpy as np

from manyenv.compiler.library.objects import capsule_pointer
from manyenv.compiler.library.primitives import address_of, allocate, c_call, host_value, store
from manyenv.core.numpy_versions import C_API, IS_NUMPY_1

_POINTERS = ctypes.POINTER(ctypes.c_void_p)
# The place of `PyDataType_GetArrFuncs` in the API table, and of some of `PyArray_ArrFuncs`.
_GET_FUNCTIONS = 365
_FUNCTIONS_OFFSET = object.__basicsize__ + 48  # Of `f` in NumPy 1's `PyArray_Descr`.
_SLOTS = {"dot": 27, "sort": 33, "stable sort": 35, "argsort": 36, "stable argsort": 38}


class _UFunc(ctypes.Structure):
    """The start of `PyUFuncObject`."""

    _fields_ = [
        ("head", ctypes.c_byte * object.__basicsize__),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", _POINTERS),
        ("data", _POINTERS),
    ]


def _inner_loop(ufunc: Any, dtypes: tuple[Any, ...], table: str) -> int:
    codes = "".join(dtype.char for dtype in dtypes)
    signature = f"{codes[: ufunc.nin]}->{codes[ufunc.nin :]}"
    if signature in ufunc.types:
        at, fields = ufunc.types.index(signature), _UFunc.from_address(id(ufunc))
        if fields.functions and fields.functions[at]:
            return (getattr(fields, table) and getattr(fields, table)[at]) or 0
    raise NotImplementedError(f"{ufunc.__name__} has no plain C loop for {signature}")


def call_loop(
    ufunc: Any, dtypes: Any, addresses: Any, lengths: Any, strides: Any, detail: Any = None
) -> None:
    function = host_value(_inner_loop, ufunc, dtypes, "functions")
    words = addresses + lengths + strides
    frame = allocate((len(words),), np.int64)
    i = 0
    for word in words:
        store(frame, word, i)
        i += 1  # noqa: SIM113
    start = address_of(frame)
    middle, end = start + 8 * len(addresses), start + 8 * (len(addresses) + len(lengths))
    data = host_value(_inner_loop, ufunc, dtypes, "data")
    c_call(function, None, start, middle, end, data, detail=detail)


def _dtype_function(name: str, dtype: Any) -> int:
    if IS_NUMPY_1:
        functions = _POINTERS.from_address(id(dtype) + _FUNCTIONS_OFFSET)
    else:
        api = ctypes.cast(capsule_pointer(C_API), _POINTERS)
        functions = ctypes.PYFUNCTYPE(_POINTERS, ctypes.py_object)(api[_GET_FUNCTIONS])(dtype)
    if not functions[_SLOTS[name]]:
        raise NotImplementedError(f"{dtype} has no plain C function for {name}")
    return functions[_SLOTS[name]]


def call_dtype_function(name: str, dtype: Any, result: Any, *args: Any) -> Any:
    """Their last parameter is an array object, which those for numbers never read."""
    return c_call(host_value(_dtype_function, name, dtype), result, *args, 0)
