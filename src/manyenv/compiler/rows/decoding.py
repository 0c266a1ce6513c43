"""Reads the blocks of a row back into Python objects."""

import ctypes
import itertools
import math
import struct
import types
from typing import Any

import numpy as np

from manyenv.compiler.abi import ALL_BITS, HEADER, SIZE_AT, WIDE_BITS, WORD
from manyenv.compiler.analysis.heap_types import ITEM
from manyenv.compiler.analysis.layout import BlockLayout
from manyenv.compiler.analysis.types import (
    ArrayType,
    ChoiceType,
    ConstantType,
    RecordType,
    RefType,
    ScalarType,
    Type,
    WideType,
)
from manyenv.compiler.analysis.values import UNSET, is_objects, offset_in_root, root_of
from manyenv.compiler.library.borrowed import lends_memory
from manyenv.compiler.library.low_bits import LowBits
from manyenv.compiler.library.objects import hidden_fields_of, slots_of
from manyenv.compiler.library.primitives import Vector
from manyenv.compiler.library.registry import heap_model, is_hidden_name
from manyenv.compiler.program import Message
from manyenv.compiler.rows.binding import Binding
from manyenv.compiler.rows.contents import Kind, is_view, kind_of
from manyenv.compiler.rows.encoding import StaticMemory
from manyenv.compiler.rows.loans import borrowed_array
from manyenv.compiler.rows.records import from_items, set_attributes, view_of

_get_word = struct.Struct("q").unpack_from
_get_header = struct.Struct("IIq").unpack
_FORMATS = {int: struct.Struct("q"), float: struct.Struct("d"), bool: struct.Struct("?")}


class _Unwritten(Exception):
    """A slot holds no value, as the spare ones of a vector need not."""


class Decoder:
    """`in_place` updates the objects that the blocks came from. Otherwise arrays and containers
    are copies, and only the row's other objects are brought up to date."""

    def __init__(self, static: StaticMemory, binding: Binding, pinned: int, in_place: bool) -> None:
        self._static, self._binding, self._pinned = static, binding, pinned
        self._in_place = self._row_is_read = in_place
        self._heap, self._layout = static.program.heap, static.program.layout
        self._objects: dict[int, Any] = {}  # By address.
        self._views: dict[Any, np.ndarray] = {}
        # Filled later where nothing needs them yet, so that a long chain needs no deep recursion.
        self._unfilled: dict[int, tuple[BlockLayout, int, Any]] = {}
        self._hashing = 0

    def read_row(self) -> None:
        for offset, constant in self._static.pinned.items():
            if self._binding.own(constant) is not None:
                self._block(self._pinned + offset)
        if kept := _word_at(self._pinned + self._layout.pinned_size):
            for place in range(kept, kept + _word_at(kept + SIZE_AT), WORD):
                self._block(_word_at(place))
        self._finish()

    def remember_origins(self) -> None:
        """After `read_row`: from now on the blocks stand for the objects that they were read to."""
        stamps = {
            address: ctypes.c_uint32.from_address(address - HEADER + 4)
            for address, obj in self._objects.items()
            if not (address in self._static.objects or self._is_pinned(address))
            and type(obj) is not Vector
        }
        # Numbers in use stay as they are, so an interrupt here leaves none of them wrong.
        taken = {stamp.value for stamp in stamps.values()}
        free = (number for number in itertools.count(1) if number not in taken)
        numbers = {address: stamp.value or next(free) for address, stamp in stamps.items()}
        origins = [None] * max(numbers.values(), default=0)
        for address, number in numbers.items():
            origins[number - 1] = self._objects[address]
        self._binding.origins = origins
        for address, number in numbers.items():
            stamps[address].value = number

    def read_slot(self, slot: Type, address: int) -> Any:
        value = self._slot(slot, ctypes.string_at(address, slot.size), 0)
        self._finish()
        return value

    def _finish(self) -> None:
        while self._unfilled:
            self._fill(next(reversed(self._unfilled)))

    def _slot(self, slot: Type, data: bytes, at: int) -> Any:
        return self._value(slot, data, at, at + WORD * len(slot.scalars))

    def _value(self, slot: Type, data: bytes, at: int, pointers_at: int) -> Any:
        variant: Any = slot.only
        if variant is None:
            variant = slot.variants.get(_get_word(data, at)[0]) if slot.variants else None
            at += WORD
        kind = type(variant)
        if kind is ConstantType:
            return self._constant(variant.value)
        if kind is ScalarType:
            if (format := _FORMATS.get(variant.cls)) is not None:
                return format.unpack_from(data, at)[0]
            return np.frombuffer(data, variant.cls, 1, at)[0]
        if kind is WideType:
            end = at + WORD * variant.limbs
            number = int.from_bytes(data[at:end], "little", signed=True)
            valid = ALL_BITS if variant.known is None else _get_word(data, end)[0]
            return number if valid == ALL_BITS else LowBits(number, min(valid, WIDE_BITS))
        if kind is RecordType:
            items = []
            for item in variant.items:
                items.append(self._value(item, data, at, pointers_at))
                at += WORD * len(item.scalars)
                pointers_at += WORD * item.pointers
            if "_stands_for_" in vars(variant.cls):
                # It is built from the contents of its lists.
                for address in list(self._unfilled):
                    if any(self._objects[address] is item for item in items):
                        self._fill(address)
            elif variant.cls is Message or issubclass(variant.cls, BaseException):
                self._finish()
            return from_items(variant, items)
        if kind is ChoiceType and (option := _get_word(data, at)[0]) in variant.options:
            return self._constant(self._static.program.constants[option])
        if kind is RefType and (address := _get_word(data, pointers_at)[0]):
            return self._block(address)
        if kind is ArrayType:
            numbers = iter(struct.unpack_from(f"{variant.geometry.count(None)}q", data, at))
            geometry = tuple(next(numbers) if n is None else n for n in variant.geometry)
            target, address = variant.target.find(), _get_word(data, pointers_at)[0]
            if address and target.borrowed and not self._in_place:
                return _copy_at(address, variant.dtype, geometry)
            if address:
                return self._array(address, variant.dtype, geometry)
            array = borrowed_array(self._binding, variant.dtype, geometry) if target.lent else None
            if array is not None:
                return array
        raise _Unwritten

    def _constant(self, value: Any) -> Any:
        kind = kind_of(type(value))
        if kind is Kind.ATOM:
            return value
        if kind is Kind.TUPLE:
            return tuple.__new__(type(value), map(self._constant, value))
        if type(value) is Vector:
            return Vector(map(self._constant, value))
        if self._heap.is_owned(value):
            self._bring_up_to_date(value, kind)
            if (own := self._binding.own(value)) is not None:
                # A root's counterpart may be the same memory in another shape.
                return _view_like(value, own) if kind is Kind.ARRAY and not is_view(own) else own
        if type(value) is types.MethodType:
            return types.MethodType(self._constant(value.__func__), self._constant(value.__self__))
        if kind is not Kind.ARRAY:
            return value
        if is_view(value) and (root := self._constant(root_of(value))) is not root_of(value):
            return _view_like(value, root)
        return value.copy("K") if self._heap.is_made(value) else value

    def _bring_up_to_date(self, value: Any, kind: Kind) -> None:
        if self._row_is_read or kind is Kind.FOREIGN:
            return
        target = self._heap.known_type(value)
        if kind is not Kind.ARRAY or value.dtype == object or (target and target.written):
            self._row_is_read = True
            Decoder(self._static, self._binding, self._pinned, in_place=True).read_row()

    def _array(self, address: int, dtype: np.dtype, geometry: tuple[int, ...]) -> np.ndarray:
        key = address, dtype, geometry
        if key not in self._views:
            self._views[key] = view_of(self._block(address, (dtype, geometry)), dtype, geometry)
        return self._views[key]

    def _is_pinned(self, address: int) -> bool:
        return 0 < address - self._pinned <= self._layout.pinned_size

    def _block(self, address: int, first_view: Any = None) -> Any:
        if address in self._objects:
            if self._hashing and address in self._unfilled:
                self._fill(address)
            return self._objects[address]
        if address in self._static.objects:
            self._objects[address] = found = self._constant(self._static.objects[address])
            return found
        index, number, size = _get_header(ctypes.string_at(address - HEADER, HEADER))
        block = self._layout.blocks[index]
        if self._is_pinned(address):
            origin = self._binding.own(self._static.pinned[address - self._pinned])
        else:
            origin = self._binding.origins[number - 1] if number else None
        cls = block.target.cls
        if cls is np.ndarray and (block.stride or is_objects(origin)):
            self._objects_root(address, size, block, origin, first_view)
        elif cls is np.ndarray:
            self._objects[address] = self._root(address, size, block, origin, first_view)
        elif lends_memory(cls):
            self._objects[address] = origin
        elif cls is Vector:
            self._objects[address] = self._vector(address, size, block)
        elif (is_instance := kind_of(cls) is Kind.INSTANCE) or cls is list or cls is dict:
            if origin is not None and (self._in_place or is_instance):
                self._objects[address] = origin
            else:
                self._objects[address] = _blank(cls)
            self._unfilled[address] = block, size, origin
            if self._hashing or cls.__hash__ not in (None, object.__hash__):
                self._hashing += 1
                try:
                    self._fill(address)
                finally:
                    self._hashing -= 1
        else:
            into = origin if self._in_place and kind_of(cls) is Kind.CONTAINER else None
            if into is not None:
                self._objects[address] = into
            fields = self._fields(address, block, size)
            self._objects[address] = _modelled(cls, fields, origin, into)
        return self._objects[address]

    def _fill(self, address: int) -> None:
        block, size, origin = self._unfilled.pop(address)
        obj, fields = self._objects[address], self._fields(address, block, size)
        if type(obj) is list or type(obj) is dict:
            _modelled(type(obj), fields, origin, obj)
        elif obj is not origin or block.target.written:
            set_attributes(obj, fields)

    def _fields(self, address: int, block: BlockLayout, size: int) -> dict[Any, Any]:
        data, slots = ctypes.string_at(address, size), block.target.fields
        fields = {}
        for name, offset in block.offsets.items():
            try:
                fields[name] = self._slot(slots[name], data, offset)
            except _Unwritten:
                fields[name] = UNSET
        return fields

    def _vector(self, address: int, size: int, block: BlockLayout) -> Any:
        slot = block.target.fields.get(ITEM)
        if slot is None:
            return _NOT_KEPT
        data, items = ctypes.string_at(address, size), Vector()
        for at in range(0, size, block.stride):
            try:
                items.append(self._slot(slot, data, at))
            except (_Unwritten, ValueError):  # Such as a range with a step of zero.
                items.append(UNSET)
        return items

    def _objects_root(
        self, address: int, size: int, block: BlockLayout, origin: Any, view: Any
    ) -> None:
        root = origin
        if block.stride and (origin is None or not self._in_place):
            shape = view[1][: len(view[1]) // 2] if view else ()
            count = size // block.stride
            root = np.empty(shape if math.prod(shape) == count else count, object)
        self._objects[address] = root  # Its items may lead back to it.
        if block.stride:
            items = self._vector(address, size, block)
            if root is not origin or (block.target.written and root.flags.writeable):
                root.ravel("K")[:] = np.fromiter(items, object, len(items))

    def _root(self, address: int, size: int, block: BlockLayout, origin: Any, view: Any) -> Any:
        if origin is not None and self._in_place:
            if block.target.written and origin.flags.writeable:
                ctypes.memmove(origin.ctypes.data, address, origin.nbytes)
            return origin
        dtype, geometry = view or (np.dtype(np.uint8), ())
        root = np.empty(size // dtype.itemsize, dtype)
        if np.prod(shape := geometry[: len(geometry) // 2], dtype=object) == root.size:
            root = np.empty(shape, dtype)
        ctypes.memmove(root.ctypes.data, address, size)
        return root


# For a vector whose items the program never touches. They are still in the Python object.
_NOT_KEPT = Vector()


def _view_like(array: np.ndarray, root: np.ndarray) -> np.ndarray:
    return view_of(root, array.dtype, (*array.shape, *array.strides, offset_in_root(array)))


def _copy_at(address: int, dtype: np.dtype, geometry: tuple[int, ...]) -> np.ndarray:
    rank = len(geometry) // 2
    place = {"data": (address + geometry[-1], True), "typestr": dtype.str, "version": 3}
    place |= {"shape": geometry[:rank], "strides": geometry[rank:-1]}
    return np.array(types.SimpleNamespace(__array_interface__=place))


def _word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def _blank(cls: type) -> Any:
    return (
        cls() if cls in (list, dict, types.CellType, types.SimpleNamespace) else object.__new__(cls)
    )


def _modelled(cls: type, fields: dict[Any, Any], origin: Any, into: Any) -> Any:
    """Only the fields that the program uses are in memory. The origin has the others."""
    kept = {} if origin is None else hidden_fields_of(origin)
    fields = {n: value for n, value in fields.items() if value is not _NOT_KEPT or n not in kept}
    present = {name: value for name, value in (kept | fields).items() if value is not UNSET}
    obj = heap_model(cls).from_fields(cls, present, into)
    if cls.__dictoffset__ or slots_of(cls):
        hidden = kept or hidden_fields_of(obj)
        names = [name for name in fields if name not in hidden and not is_hidden_name(name)]
        set_attributes(obj, {name: fields[name] for name in names})
    return obj
