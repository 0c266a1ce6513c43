"""Writes a nested value as pickle's opcodes, which Python then loads for all rows in one call.

Each function writes from the address `at`, never past `end`, and returns the address that follows,
whether or not the bytes fitted. Constants are persistent ids: places in `Program.constants`.
"""

import collections
import enum
import pickle
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    bit_cast,
    cast,
    constant_index,
    dynamic,
    indices,
    intrinsic,
    is_choice,
    load,
    unrolled,
    write,
)
from manyenv.compiler.library.registry import outlined, specialized, static
from manyenv.compiler.library.strings import codes_of
from manyenv.sources.native.kernel.plan import is_number
from manyenv.sources.native.kernel.tables import size_of

# Set in the address after a value that has no such form. Nothing is written from then on.
FAILED = 1 << 62
_DEEPEST = 32  # A list may hold itself.


@static
def _code(opcodes: bytes) -> tuple[int, int]:
    return int.from_bytes(opcodes, "little"), len(opcodes)


@outlined
def _bytes(number: int, count: int, at: int, end: int) -> int:
    """The low bytes of a number, the least first."""
    if at + 8 <= end:
        for i in unrolled(range(8)):
            write(at + i, cast(number >> 8 * i, np.uint8))
    return at + count


def _op(opcodes: bytes, at: int, end: int) -> int:
    return _bytes(*_code(opcodes), at, end)


@outlined
def _integer(number: int, at: int, end: int) -> int:
    if -(2**31) <= number < 2**31:
        return _bytes(number << 8 | pickle.BININT[0], 5, at, end)
    return _bytes(number, 8, _op(pickle.LONG1 + b"\x08", at, end), end)


@outlined
def _float(number: float, at: int, end: int) -> int:
    return _bytes(intrinsic("bswap", bit_cast(number, int)), 8, _op(pickle.BINFLOAT, at, end), end)


@outlined
def _persistent(index: int, at: int, end: int) -> int:
    return _op(pickle.BINPERSID, _integer(index + 1, at, end), end)


def _constant(value: Any, at: int, end: int) -> int:
    return _persistent(constant_index(value), at, end)


@outlined
def _text(codes: Any, at: int, end: int) -> int:
    """In UTF-8, after its length."""
    start = at = _op(pickle.BINUNICODE, at, end) + 4
    for i in range(dynamic(len(codes))):
        code = cast(load(codes, i), int)
        more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
        at = _bytes(code >> 6 * more | (0xF80 >> more if more else 0), 1, at, end)
        for place in range(more - 1, -1, -1):
            at = _bytes(code >> 6 * place & 0x3F | 0x80, 1, at, end)
    for i in unrolled(range(4)):
        if start <= end:
            write(start - 4 + i, cast(at - start >> 8 * i, np.uint8))
    return at


@outlined
def _array(array: Any, at: int, end: int) -> int:
    """As `np.ndarray(shape, dtype, bytearray)`."""
    at = _op(pickle.MARK, _constant(np.ndarray, at, end), end)
    for length in unrolled(array.shape):
        at = _integer(length, at, end)
    at = _constant(array.dtype, _op(pickle.TUPLE, at, end), end)
    size = size_of(array.dtype.type)
    at = _bytes(array.size * size, 8, _op(pickle.BYTEARRAY8, at, end), end)
    for index in indices(array.shape):
        at = _bytes(_bits(load(array, *index)), size, at, end)
    return _op(pickle.TUPLE3 + pickle.REDUCE, at, end)


def _bits(number: Any) -> Any:
    if isinstance(number, np.floating):
        number = bit_cast(number, np.int32 if type(number) is np.float32 else np.int64)
    return cast(number, int)


@outlined
def _numpy_scalar(number: Any, at: int, end: int) -> int:
    at = _constant(type(number), at, end)
    if isinstance(number, np.floating):
        at = _float(cast(number, float), at, end)
    elif isinstance(number, np.unsignedinteger) and cast(number, int) < 0:
        return at | FAILED
    else:
        at = _integer(cast(number, int), at, end)
    return _op(pickle.TUPLE1 + pickle.REDUCE, at, end)


@static
def _is_constant(cls: type) -> bool:
    return cls in (type(None), str, np.str_) or issubclass(cls, enum.Enum)


@specialized
def put(value: Any, at: int, end: int, depth: int) -> int:
    cls = type(value)
    if cls is bool:
        return _bytes(pickle.NEWFALSE[0] - value, 1, at, end)
    if cls is int and -(2**63) <= value <= 2**63 - 1:
        return _integer(value, at, end)
    if cls is float:
        return _float(value, at, end)
    if cls is not int and is_number(cls):
        return _numpy_scalar(value, at, end)
    if _is_constant(cls) and is_choice(value):
        return _constant(value, at, end)
    if cls is str:
        return _text(codes_of(value), at, end)
    if cls is np.ndarray and is_number(value.dtype.type):
        return _array(value, at, end)
    if cls in (list, tuple, dict, set, frozenset, collections.deque):
        return _container(value, at, end, depth + 1)
    return at | FAILED


@outlined
def _container(items: Any, at: int, end: int, depth: int) -> int:
    cls = type(items)
    if depth > _DEEPEST or at >= FAILED:
        return at | FAILED
    if cls is dict:
        at = _op(pickle.MARK, at, end)
        for key, item in items.items():
            at = put(item, put(key, at, end, depth), end, depth)
        return _op(pickle.DICT, at, end)
    if cls is not list and cls is not tuple:
        at = _constant(cls, at, end)
    at = _op(pickle.MARK, at, end)
    for item in items:
        at = put(item, at, end, depth)
    at = _op(pickle.TUPLE if cls is tuple else pickle.LIST, at, end)
    if cls is collections.deque:
        return _op(pickle.TUPLE2 + pickle.REDUCE, put(items.maxlen, at, end, depth), end)
    return at if cls is list or cls is tuple else _op(pickle.TUPLE1 + pickle.REDUCE, at, end)
