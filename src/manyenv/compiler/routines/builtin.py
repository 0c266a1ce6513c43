"""Makes a routine a built-in function of Python's, which takes NumPy arrays and makes new ones.

Through ctypes, passing and making the arrays would take longer than a small pool's whole step.
"""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.abi import WORD
from manyenv.compiler.c_functions import compile_function, function_address
from manyenv.compiler.library.primitives import c_call, read, stack_memory
from manyenv.compiler.routines import running
from manyenv.compiler.routines import words as w
from manyenv.compiler.routines.routine import ColumnRef, Routine
from manyenv.compiler.runtime.tables import get, put
from manyenv.compiler.threads.words import WANTS_HELPERS
from manyenv.core.numpy_versions import C_API

# The function's own words: C functions, objects, and then an entry for each array.
_PYTHON_API = (
    "PyTuple_New",
    "PyTuple_SetItem",
    "Py_DecRef",
    "PyBytes_FromStringAndSize",
    "PyObject_CallNoArgs",
    "PyErr_NoMemory",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
)
_NEW_TUPLE, _SET_ITEM, _DECREF, _NEW_BYTES, _CALL, _NO_MEMORY, _LEAVE, _RETURN = range(8)
_NEW_LIKE, _SAME_DTYPE, _NDARRAY, _START_THREADS, _ROUTINE, _ARRAYS, _RESULTS, _FIRST = range(8, 16)
_LIKE, _IS_RESULT, _ENTRY_WORDS = range(3)
# NumPy's ABI fixes these: `PyArray_NewLikeArray` and `PyArray_EquivTypes` in its table of
# functions, and the fields of an array, which follow those of any object.
_NUMPY_API = 277, 182
_TYPE = object.__basicsize__ // WORD - 1
_DATA, _RANK, _SHAPE, _STRIDES, _OWNER, _DTYPE, _FLAGS = range(_TYPE + 1, _TYPE + 8)
_C_CONTIGUOUS = 1
_METH_FASTCALL = 0x80
# In place of an operation's number: an argument is not an array of the very form that it must be.
MISMATCH = -1


class RoutineFault(NamedTuple):
    number: int
    row: int
    value: int


class BuiltinRoutine(Routine):
    """A routine for Python to call. It runs without the GIL."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.results: list[ColumnRef] = []

    def result(self, shape: tuple[int, ...], dtype: Any) -> ColumnRef:
        """An array that each call makes and returns. Those from `array` are its arguments."""
        self.results.append(self.array(shape, dtype))
        return self.results[-1]

    def function(self) -> Callable[..., Any]:
        """It returns a tuple of the results, or else bytes for `read_fault`."""
        start = self.threads.start if self.threads else None
        results = {result.base - w.FIRST_ARRAY for result in self.results}
        words = [*_c_functions(), id(np.ndarray), id(start), self.link(), len(self.arrays)]
        words.append(len(results))
        for place, like in enumerate(self.arrays):
            words += id(like), place in results
        own = np.array(words, np.int64).view(_Words)
        own.owners = self, start
        return _new_function(_definition(), own, None)


def read_fault(answer: bytes) -> RoutineFault:
    return RoutineFault(*struct.unpack("3q", answer))


class _Words(np.ndarray):
    owners: Any


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


@functools.cache
def _definition() -> Any:
    """A `PyMethodDef`, which must outlive every function."""
    name = ctypes.create_string_buffer(b"routine")
    words = ctypes.addressof(name), compile_function(_call, 3), _METH_FASTCALL, 0
    definition = (ctypes.c_int64 * len(words))(*words)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((name, definition)))
    return definition


@functools.cache
def _c_functions() -> list[int]:
    open_capsule = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    table = open_capsule(C_API, None)
    python = [function_address(ctypes.pythonapi[name]) for name in _PYTHON_API]
    return python + [table[index] for index in _NUMPY_API]


# The rest is compiled, and never runs as Python.


def _call(own: int, arguments: int, count: int) -> int:
    words = get(own, _DATA)
    arrays = get(words, _ARRAYS)
    if count != arrays - get(words, _RESULTS) or not _all_fit(words, arguments):
        fault = stack_memory(3 * WORD)
        for index, word in enumerate((MISMATCH, 0, 0)):
            put(fault, index, word)
        return c_call(get(words, _NEW_BYTES), int, fault, 3 * WORD)
    frame = running.new_frame(get(words, _ROUTINE), arrays)
    if not frame:
        return c_call(get(words, _NO_MEMORY), int)
    answer = _make_results(words, arguments, frame)
    if answer:
        thread = c_call(get(words, _LEAVE), int)
        status = running.run(frame)
        c_call(get(words, _RETURN), None, thread)
        if running.has_failed(frame):
            c_call(get(words, _DECREF), None, answer)
            answer = c_call(get(words, _NEW_BYTES), int, frame + WORD * w.FAULT_NUMBER, 3 * WORD)
        elif status & WANTS_HELPERS:
            started = c_call(get(words, _CALL), int, get(words, _START_THREADS))
            c_call(get(words, _DECREF), None, started or answer)
            answer = started and answer
    running.free_frame(frame, arrays)
    return answer


def _all_fit(words: int, arguments: int) -> bool:
    for place in range(get(words, _ARRAYS)):
        entry = words + WORD * (_FIRST + _ENTRY_WORDS * place)
        if not get(entry, _IS_RESULT):
            if not _fits(words, get(arguments, 0), get(entry, _LIKE)):
                return False
            arguments += WORD
    return True


def _fits(words: int, array: int, like: int) -> bool:
    rank = read(like + WORD * _RANK, np.int32)
    if (
        get(array, _TYPE) != get(words, _NDARRAY)
        or read(array + WORD * _RANK, np.int32) != rank
        or not read(array + WORD * _FLAGS, np.int32) & _C_CONTIGUOUS
    ):
        return False
    for axis in range(rank):
        if get(get(array, _SHAPE), axis) != get(get(like, _SHAPE), axis):
            return False
    given, wanted = get(array, _DTYPE), get(like, _DTYPE)
    return given == wanted or bool(c_call(get(words, _SAME_DTYPE), np.uint8, given, wanted))


def _make_results(words: int, arguments: int, frame: int) -> int:
    """Their tuple, or null with an exception set. The frame gets every array's data."""
    results: int = c_call(get(words, _NEW_TUPLE), int, get(words, _RESULTS))
    if not results:
        return 0
    made = 0
    for place in range(get(words, _ARRAYS)):
        entry = words + WORD * (_FIRST + _ENTRY_WORDS * place)
        if get(entry, _IS_RESULT):
            # In C order, with the same dtype, and of no subclass.
            array = c_call(get(words, _NEW_LIKE), int, get(entry, _LIKE), 0, 0, 0)
            if not array:
                c_call(get(words, _DECREF), None, results)
                return 0
            c_call(get(words, _SET_ITEM), np.int32, results, made, array)
            made += 1
        else:
            array = get(arguments, place - made)
        put(frame, w.BASES + w.FIRST_ARRAY + place, get(array, _DATA))
    return results
