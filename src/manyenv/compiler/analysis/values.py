"""The values that the evaluator computes with.

Any Python object that is not a `Value` is a constant and stands for itself. A tuple may hold
values of both sorts.
"""

import types
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from manyenv.compiler.abi import INT_MAX, INT_MIN, WIDE_BITS
from manyenv.compiler.ir.nodes import F32, F64, I1, I64, Operand
from manyenv.compiler.library.objects import UNSET as UNSET
from manyenv.compiler.library.objects import Unset as Unset

MACHINE_TYPES: dict[type, str] = {bool: I1, int: I64, float: F64, np.bool_: I1}
MACHINE_TYPES |= {np.float32: F32, np.float64: F64}
MACHINE_TYPES |= {np.dtype(code).type: f"i{8 * np.dtype(code).itemsize}" for code in "bhilqBHILQ"}
_CHARACTERS = (np.dtype("U1"), np.dtype("S1"))
UNFORMATTED = "an f-string"  # What an `Opaque` with a `text` is.


class Value:
    """Something that is not wholly known until the program runs."""

    __slots__ = ()


@dataclass(slots=True, eq=False)
class Scalar(Value):
    cls: type
    operand: Operand


@dataclass(slots=True, eq=False)
class WideInt(Value):
    """A Python int that may need more than 64 bits. See `evaluate/wide_ints.py`."""

    operand: Operand
    bits: int  # The most that it needs, with its sign.
    # How many of its low bits are right, or `ALL_BITS`. None if it cannot outgrow the operand.
    valid: Operand | None = None
    known: int = WIDE_BITS  # The least that `valid` can be.

    cls: ClassVar[type] = int


@dataclass(slots=True, eq=False)
class Choice(Value):
    """One of several constants of one class. The operand is its place in `Heap.constants`."""

    cls: type
    operand: Operand
    options: frozenset[int]


@dataclass(slots=True, eq=False)
class Array(Value):
    """Lengths, strides and the offset from the start of the block are ints or `Scalar`s."""

    dtype: np.dtype
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Any
    pointer: Operand
    target: Any  # The `HeapType` of the block.
    shared: bool = False  # It may be read-only, or memory that all rows share in Python.


@dataclass(slots=True, eq=False)
class Ref(Value):
    """An object in the heap."""

    cls: type
    pointer: Operand
    target: Any
    shared: bool = False


@dataclass(slots=True, eq=False)
class Record(Value):
    """An object that never changes, and so is passed by value like a tuple.

    Lists and dicts start as records. `sites` are the places that may have made this one, which
    make heap objects instead once the program is seen to change it.
    """

    cls: type
    items: tuple[Any, ...]
    names: tuple[Any, ...] | None = None  # A dict's keys, or the names of the fields.
    sites: frozenset[int] = frozenset()


@dataclass(slots=True, eq=False)
class Union(Value):
    """A value of several possible classes, as the words of its type. The first is the tag."""

    type: Any
    scalars: list[Operand]
    pointers: list[Operand]


@dataclass(slots=True, eq=False)
class Opaque(Value):
    """What is left when two paths bring values that cannot be kept in one variable."""

    what: str
    text: Any = None  # An f-string that has not been formatted, as a `Message`.


class Transient(Value):
    """A closure or a generator, which exists only while compiling."""

    __slots__ = ()
    what = "a closure"
    stands_for: type = types.FunctionType

    def keep_place(self, facts: Any) -> None:
        """It is stored, joined or used again, for which the next pass may have another form."""


def is_number(value: Any) -> bool:
    """Whether it is a scalar, or a constant that a scalar could hold."""
    cls = type(value)
    if cls is int:
        return bool(INT_MIN <= value <= INT_MAX)
    return cls is Scalar or cls in MACHINE_TYPES


def signed_bits(number: int) -> int:
    return max(number, ~number).bit_length() + 1


def is_wide(value: Any) -> bool:
    """Whether it is a `WideInt`, or a constant that only one of those could hold."""
    cls = type(value)
    return 64 < signed_bits(value) <= WIDE_BITS if cls is int else cls is WideInt


def is_numeric_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.type in MACHINE_TYPES and value.dtype.isnative


def is_characters(value: Any) -> bool:
    """Whether it is an array, constant or not, of strings or bytes of one character each."""
    return (type(value) is Array or type(value) is np.ndarray) and value.dtype in _CHARACTERS


def is_objects(value: Any) -> bool:
    """Whether it is an array of objects. Its block has a slot for each, as a `Vector`'s has."""
    return (type(value) is Array or type(value) is np.ndarray) and value.dtype == object


def has_memory(value: Any) -> bool:
    """Whether it is a constant array that an `Array` could hold."""
    return type(value) is np.ndarray and (
        is_numeric_array(value) or is_characters(value) or is_objects(value)
    )


def class_of(value: Any) -> type:
    cls = type(value)
    if cls is Scalar or cls is Ref or cls is Record or cls is Choice or cls is WideInt:
        return value.cls
    return np.ndarray if cls is Array else cls


def root_of(array: np.ndarray) -> np.ndarray:
    """The array that owns the memory."""
    while type(array.base) is np.ndarray:
        array = array.base
    return array


def offset_in_root(array: np.ndarray) -> int:
    return array.ctypes.data - root_of(array).ctypes.data
