"""CPython's hashes, which decide the order of a set, and cheaper ones for dicts."""

import ctypes
import dataclasses
import enum
import sys
from typing import Any

import numpy as np

from manyenv.compiler.library.equality import INTEGERS, NUMBERS
from manyenv.compiler.library.objects import type_name
from manyenv.compiler.library.primitives import (
    address_of,
    allocate,
    bit_cast,
    c_call,
    cast,
    dynamic,
    host_value,
    is_choice,
    is_wide,
    load,
    lookup,
    select,
    store,
)
from manyenv.compiler.library.registry import models, outlined, specialized, static
from manyenv.compiler.library.strings import codes_of

_MODULUS = sys.hash_info.modulus
_INFINITY = float("inf")
_XX_1 = np.uint64(11400714785074694791)
_XX_2 = np.uint64(14029467366897019727)
_XX_5 = np.uint64(2870177450012600261)
_LOW_BITS = 2**40 - 1
_MULTIPLIER = 1000003


def _hash_of_bytes() -> int:
    """The address of CPython's function, which is the first member of a struct."""
    definition = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64))
    return int(definition(("PyHash_GetFuncDef", ctypes.pythonapi))()[0])


@models(hash)
def hash_(value: Any, /) -> Any:
    return _exact_hash(value, "program")


def set_hash(value: Any) -> Any:
    return _exact_hash(value, "set")


@specialized
def _exact_hash(value: Any, user: str) -> Any:
    """Objects move, so in a set those that hash by address all have the hash 0."""
    cls = type(value)
    kind = _kind_of(cls)
    if kind == "integer":
        return _hash_integer(value)
    if kind == "float":
        return _hash_float(cast(value, float))
    if kind == "tuple":
        return _hash_tuple(value, user)
    if kind == "constant":
        if is_choice(value):
            return lookup(hash, value)
        return _hash_codes(codes_of(value)) if cls is str else _hash_frozenset(value)
    if kind == "dataclass":
        return _hash_tuple(_hashed_fields(value), user)
    if kind == "address":
        if user != "set":
            raise NotImplementedError("the hash of this object is its address, which can change")
        return 0
    if kind == "unhashable":
        raise TypeError(f"unhashable type: '{type_name(cls)}'")
    found = int(value.__hash__())
    return select(found == -1, -2, found)


@specialized
def key_hash(key: Any) -> Any:
    """What a dict uses. It is never negative, and is `real_key_hash` in compiled form."""
    kind = _kind_of(type(key))
    if is_choice(key):
        return lookup(real_key_hash, key)
    if kind == "integer":
        return _fold(_hash_integer(key))
    if kind == "tuple":
        return _key_hash_of_tuple(key)
    if isinstance(key, frozenset):
        return _fold(sum(key_hash(item) for item in key))
    if type(key) is str:
        return _key_hash_of_codes(codes_of(key))
    if getattr(type(key), "_stands_for_", None) is bytes:
        return _key_hash_of_codes(key._data)  # noqa: SLF001
    return _fold(set_hash(key))


@outlined
def _key_hash_of_tuple(items: Any) -> Any:
    mixed = 0
    for item in items:
        mixed = (mixed * _MULTIPLIER + key_hash(item) + 1) & _LOW_BITS
    return mixed


@outlined
def _key_hash_of_codes(codes: Any) -> Any:
    mixed = dynamic(0)
    for i in range(len(codes)):
        mixed = (mixed * _MULTIPLIER + cast(load(codes, i), int)) & _LOW_BITS
    return mixed


def real_key_hash(key: Any) -> int:
    """Unlike `hash`, it is the same in every process for strings, enums and None."""
    kind, mixed = _kind_of(type(key)), 0
    if kind == "tuple":
        for item in key:
            mixed = (mixed * _MULTIPLIER + real_key_hash(item) + 1) & _LOW_BITS
    elif isinstance(key, frozenset):
        mixed = _fold(sum(map(real_key_hash, key)))
    elif isinstance(key, bytes):
        mixed = real_key_hash(key.decode("latin-1"))
    elif isinstance(key, enum.Enum) and not isinstance(key, (*NUMBERS, str, tuple)):
        mixed = real_key_hash(key._name_)
    elif isinstance(key, str):
        for character in str.__str__(key):
            mixed = (mixed * _MULTIPLIER + ord(character)) & _LOW_BITS
    elif key is not None:
        mixed = _fold(real_set_hash(key))
    return mixed


def real_set_hash(key: Any) -> int:
    """`set_hash(key)` in Python."""
    kind = _kind_of(type(key))
    if kind in ("tuple", "dataclass"):
        items = key if kind == "tuple" else [getattr(key, n) for n in _hashed_names(type(key))]
        return hash(tuple(_Hashed(real_set_hash(item)) for item in items))
    if isinstance(key, frozenset):
        return hash(frozenset(_Hashed(real_set_hash(item)) for item in key))
    if kind == "address" or (kind == "float" and key != key):
        return 0
    return hash(key)


@dataclasses.dataclass(eq=False)
class _Hashed:
    value: int

    def __hash__(self) -> int:
        return self.value


def _fold(number: int) -> int:
    return (number ^ (number >> 40)) & _LOW_BITS


@static
def _kind_of(cls: type) -> str:
    method: Any = cls.__hash__
    if method is None:
        return "unhashable"
    if issubclass(cls, (enum.Enum, str, bytes, frozenset, type(None), np.dtype)):
        return "constant"
    if issubclass(cls, NUMBERS):
        return "integer" if issubclass(cls, INTEGERS) else "float"
    if method is tuple.__hash__:
        return "tuple"
    if method is object.__hash__:
        return "address"
    is_generated = getattr(getattr(method, "__code__", None), "co_filename", "") == "<string>"
    return "dataclass" if is_generated and dataclasses.is_dataclass(cls) else "custom"


@static
def _hashed_names(cls: type) -> tuple[str, ...]:
    owner = next(base for base in cls.__mro__ if "__hash__" in vars(base))
    fields = dataclasses.fields(owner)
    return tuple(f.name for f in fields if (f.compare if f.hash is None else f.hash))


def _hashed_fields(value: Any) -> Any:
    return tuple([getattr(value, name) for name in _hashed_names(type(value))])


@outlined
def _hash_integer(value: Any) -> Any:
    if isinstance(value, np.unsignedinteger):
        return cast(cast(value, np.uint64) % np.uint64(_MODULUS), int)
    number = value if is_wide(value) else cast(value, int)
    if 0 <= number < _MODULUS:
        return cast(number, int)
    number = number % _MODULUS if number > 0 else number % -_MODULUS
    return select(number == -1, -2, number)


@outlined
def _hash_float(value: float) -> Any:
    """The value modulo 2**61 - 1, where multiplying by two is a rotation."""
    if value != value:
        return 0
    if value == _INFINITY or value == -_INFINITY:
        return 314159 if value > 0 else -314159
    bits = bit_cast(value, int)
    exponent, digits = (bits >> 52) & 0x7FF, bits & (2**52 - 1)
    if exponent:
        digits |= 2**52
    else:
        exponent = 1
    turn = (exponent - 1075) % 61
    found = ((digits & (_MODULUS >> turn)) << turn) | (digits >> (61 - turn))
    found = -found if bits < 0 else found
    return select(found == -1, -2, found)


@outlined
def _hash_tuple(items: Any, user: str) -> Any:
    state = _XX_5
    for item in items:
        state = _mix(state, _exact_hash(item, user))
    found = _finish(state, len(items))
    return select(found == -1, 1546275796, found)


@outlined
def _mix(state: Any, lane: int) -> Any:
    state += cast(lane, np.uint64) * _XX_2
    return ((state << np.uint64(31)) | (state >> np.uint64(33))) * _XX_1


@outlined
def _finish(state: Any, length: int) -> Any:
    return cast(state + (cast(length, np.uint64) ^ _XX_5 ^ np.uint64(3527539)), int)


@outlined
def _hash_frozenset(items: Any) -> Any:
    state = np.uint64(0)
    for item in items:
        lane = cast(set_hash(item), np.uint64)
        state ^= (lane ^ np.uint64(89869747) ^ (lane << np.uint64(16))) * np.uint64(3644798167)
    state ^= cast(len(items) + 1, np.uint64) * np.uint64(1927868237)
    state ^= (state >> np.uint64(11)) ^ (state >> np.uint64(25))
    found = cast(state * np.uint64(69069) + np.uint64(907133923), int)
    return select(found == -1, 590923713, found)


@outlined
def _hash_codes(codes: Any) -> Any:
    """CPython hashes the characters in the narrowest of three widths that holds them all."""
    size, widest = len(codes), 0
    if size == 0:
        return 0
    for i in range(size):
        widest |= cast(load(codes, i), int)
    width = 1 if widest < 2**8 else 2 if widest < 2**16 else 4
    data = allocate((size * width,), np.dtype(np.uint8))
    for i in range(size * width):
        store(data, cast(load(codes, i // width), int) >> (8 * (i % width)), i)
    return hash_of_memory(data)


def hash_of_memory(data: Any) -> Any:
    """The hash of the `bytes` in a contiguous array."""
    if len(data) == 0:
        return 0
    found = c_call(host_value(_hash_of_bytes), int, address_of(data), len(data))
    return select(found == -1, -2, found)
