"""Writes Python objects as the blocks that compiled code reads."""

import collections
import ctypes
import pickle
import struct
from collections.abc import Hashable
from typing import Any

import numpy as np

from manyenv.compiler.abi import ALL_BITS, HEADER, WORD
from manyenv.compiler.analysis.heap_types import ITEM, HeapType
from manyenv.compiler.analysis.layout import BlockLayout, pointed_to
from manyenv.compiler.analysis.types import (
    ArrayType,
    ChoiceType,
    ConstantType,
    RecordType,
    RefType,
    ScalarType,
    Type,
    Variant,
    WideType,
)
from manyenv.compiler.analysis.values import (
    UNSET,
    is_number,
    is_objects,
    offset_in_root,
    root_of,
    signed_bits,
)
from manyenv.compiler.errors import Obstacle, Refused
from manyenv.compiler.library.borrowed import is_borrowed
from manyenv.compiler.library.low_bits import LowBits
from manyenv.compiler.library.objects import attributes_of, hidden_fields_of
from manyenv.compiler.library.primitives import Vector
from manyenv.compiler.program import Program
from manyenv.compiler.rows.binding import Binding, ProgramMismatch, describe
from manyenv.compiler.rows.contents import Kind, atom_key, kind_of
from manyenv.compiler.rows.records import to_items
from manyenv.core.shared_memory import PrivateMap

_put_word = struct.Struct("q").pack_into
_put_float = struct.Struct("d").pack_into
put_header = struct.Struct("IIq").pack_into


class StaticMemory:
    """The blocks that one copy serves for: shared objects, and those that never differ."""

    def __init__(self, program: Program) -> None:
        self.program = program
        layout, size = program.layout, program.layout.static_size
        places = dict(layout.static)
        results = [call.result for call in program.call_outs if call.result is not None]
        slots = [slot for block in layout.blocks for slot in block.target.fields.values()]
        for target in dict.fromkeys(pointed_to(slots + results)):
            for key, obj in target.members.items():
                if key not in places and not layout.is_per_row(obj):
                    places[key] = obj, size + HEADER
                    size += HEADER + layout.size_of(obj)
        self.words = np.zeros(size // WORD, np.int64)
        self.start: int = self.words.ctypes.data
        self.addresses = {key: self.start + offset for key, (_, offset) in places.items()}
        self.objects = {self.start + offset: obj for obj, offset in places.values()}
        self.pinned = {offset: obj for obj, offset in layout.pinned.values()}
        self._variants: dict[tuple[Type, type], list[tuple[int, Variant]]] = {}
        self.choices = {_choice_key(value): i for i, value in enumerate(program.constants)}

    def variants_for(self, slot: Type, cls: type) -> list[tuple[int, Variant]]:
        """Those that can hold values of a class, with their tags."""
        if (slot, cls) not in self._variants:
            pairs = slot.variants.items()
            self._variants[slot, cls] = [pair for pair in pairs if _class_in(pair[1]) is cls]
        return self._variants[slot, cls]

    def fill(self, first_row: Binding) -> None:
        encoder = _StaticEncoder(self, first_row, self.words.nbytes)
        for address, obj in self.objects.items():
            encoder.put_block(address - self.start, obj, self.program.heap.type_of_object(obj), 0)
        self.words[:] = np.frombuffer(encoder.data, np.int64)


class Encoder:
    """Makes an image: `reserved` bytes, and then every block that they point to."""

    def __init__(self, static: StaticMemory, binding: Binding, reserved: int) -> None:
        self.data = bytearray(reserved)
        self.origins: list[Any] = []
        self.placed: dict[int, tuple[Any, int, HeapType]] = {}  # Beyond the reserved bytes, by id.
        self.records: dict[int, Any] = {}  # Mutable objects that were passed by value.
        self.blocks: list[tuple[Any, int, BlockLayout, dict[Any, Any]]] = []  # With their fields.
        self._static, self._binding = static, binding
        self._heap, self._layout = static.program.heap, static.program.layout
        self.relative: list[int] = []  # The words that are offsets into the image.
        self._queue: collections.deque[tuple[Any, int, HeapType, int]] = collections.deque()

    def image(self, address: int | None = None) -> np.ndarray:
        """The words, for use at this address or else where they are."""
        words = np.frombuffer(self.data, np.int64)
        words[self.relative] += words.ctypes.data if address is None else address
        return words

    def put_queued(self) -> bool:
        """Returns whether there was anything to do."""
        any_queued = bool(self._queue)
        while self._queue:
            obj, at, target, origin = self._queue.popleft()
            self.put_block(at, obj, target, origin)
        return any_queued

    def put_block(self, at: int, obj: Any, target: HeapType, origin: int) -> None:
        index = self._layout.index_of(target)
        block = self._layout.blocks[index]
        put_header(self.data, at - HEADER, index, origin, block.size_of(obj))
        fields = block.target.fields
        values = {} if type(obj) in (np.ndarray, Vector) else self.fields_of(obj)
        self.blocks.append((obj, at, block, values))
        if type(obj) is np.ndarray and not is_objects(obj):
            self.data[at : at + obj.nbytes] = memory_of(obj, block.target.written)
        elif type(obj) not in (Vector, np.ndarray):
            check_names(obj, values, block.target)
            for name, offset in block.offsets.items():
                self.put_field(obj, name, fields[name], values.get(name, UNSET), at + offset)
        elif ITEM in fields:
            slot, stride = fields[ITEM], block.stride
            for i, item in enumerate(obj if type(obj) is Vector else obj.ravel("K")):
                if item is not UNSET:
                    self.put_slot(slot, item, at + i * stride)

    def put_field(self, obj: Any, name: Any, slot: Type, value: Any, at: int) -> None:
        try:
            self._put(slot, value, at, at + WORD * len(slot.scalars))
        except ProgramMismatch as mismatch:
            raise ProgramMismatch(f"in `{type(obj).__name__}.{name}`, {mismatch}") from None

    def put_slot(self, slot: Type, value: Any, at: int) -> None:
        self._put(slot, value, at, at + WORD * len(slot.scalars))

    def fields_of(self, obj: Any) -> dict[Any, Any]:
        if kind_of(type(obj)) is Kind.INSTANCE:
            return attributes_of(obj)
        return attributes_of(obj) | self._hidden_fields(obj)

    def _hidden_fields(self, obj: Any) -> dict[Any, Any]:
        return hidden_fields_of(obj)

    def _put(self, slot: Type, value: Any, at: int, pointers_at: int) -> None:
        variant: Any = slot.only
        if variant is None:
            tag, variant = self._choose(slot, value)
            _put_word(self.data, at, tag)
            at += WORD
        kind, cls = type(variant), type(value)
        if kind is ConstantType:
            if value is not variant.value or kind_of(cls) is not Kind.ATOM:
                self._binding.expect(variant.value, value)
        elif kind is ScalarType and cls is variant.cls and is_number(value):
            if cls is float:
                _put_float(self.data, at, value)
            elif cls is int or cls is bool:
                _put_word(self.data, at, value)
            else:
                self.data[at : at + value.itemsize] = value.tobytes()
        elif kind is WideType and (limbs := _wide_bytes(variant, value)) is not None:
            self.data[at : at + len(limbs)] = limbs
        elif kind is RefType and cls is variant.cls:
            self._point(pointers_at, value, variant)
        elif kind is ArrayType and (geometry := _geometry(variant, value)) is not None:
            if not (variant.shared or value.flags.writeable) and variant.target.find().written:
                raise ProgramMismatch(f"{describe(value)} is now read-only")
            struct.pack_into(f"{len(geometry)}q", self.data, at, *geometry)
            if is_borrowed(value):
                self._binding.loans.append(root_of(value))
            else:
                self._point(pointers_at, root_of(value), variant)
        elif kind is ChoiceType and (option := self._option(variant, value)) is not None:
            self._binding.expect(self._static.program.constants[option], value)
            _put_word(self.data, at, option)
        elif kind is RecordType and (items := to_items(variant, value)) is not None:
            if cls is list or cls is dict:
                self.records[id(value)] = value
            for item_slot, item in zip(variant.items, items, strict=True):
                self._put(item_slot, item, at, pointers_at)
                at += WORD * len(item_slot.scalars)
                pointers_at += WORD * item_slot.pointers
        else:
            raise ProgramMismatch(f"{describe(value)} was not expected")

    def _choose(self, slot: Type, value: Any) -> tuple[int, Variant]:
        candidates = self._static.variants_for(slot, int if type(value) is LowBits else type(value))
        if len(candidates) == 1:
            return candidates[0]
        fitting = [pair for pair in candidates if self._fits(pair[1], value)]
        if not fitting:
            raise ProgramMismatch(f"{describe(value)} was not expected")
        if len(fitting) > 1:
            by_reference = self._binding.was_in_heap(value)
            by_reference &= kind_of(type(value)) in (Kind.CONTAINER, Kind.INSTANCE)
            tag = self._heap.tag_of(value)
            if by_reference or isinstance(value, str | tuple):
                fitting.sort(key=lambda pair: pair[0] != tag or not self._holds(pair[1], value))
            else:
                fitting.sort(
                    key=lambda p: (not self._holds(p[1], value), type(p[1]) is not RecordType)
                )
        return fitting[0]

    def _holds(self, variant: Variant, value: Any) -> bool:
        """Whether the items of a tuple or list fit too. If not, it may still go in the heap."""
        if type(variant) is not RecordType or not isinstance(value, tuple | list):
            return True
        return all(
            any(self._fits(v, item) and self._holds(v, item) for v in slot.variants.values())
            for slot, item in zip(variant.items, value, strict=True)
        )

    def _fits(self, variant: Any, value: Any) -> bool:
        kind = type(variant)
        if kind is ConstantType:
            return self._binding.could_be(variant.value, value)
        if kind is WideType:
            return _wide_bytes(variant, value) is not None
        if kind is ArrayType:
            return _geometry(variant, value) is not None
        if kind is RecordType:
            return to_items(variant, value) is not None
        if getattr(variant, "cls", None) is not type(value):
            return False
        if kind is ChoiceType:
            return self._option(variant, value) is not None
        return kind is RefType or is_number(value)

    def _option(self, variant: ChoiceType, value: Any) -> int | None:
        if type(value) is not variant.cls:
            return None
        is_atom = kind_of(variant.cls) is Kind.ATOM
        key = _choice_key(value if is_atom else self._binding.stands_for(value))
        if (option := self._static.choices.get(key)) in variant.options:
            return option
        constants, could_be = self._static.program.constants, self._binding.could_be
        options = sorted(variant.options)
        return next((option for option in options if could_be(constants[option], value)), None)

    def _point(self, at: int, obj: Any, variant: RefType | ArrayType) -> None:
        target = variant.target.find()
        key = id(constant := self._binding.stands_for(obj))
        pinned, address = self._layout.pinned.get(key), self._static.addresses.get(key)
        if pinned is None and address is None:
            is_folded = constant is not None and key in self._heap.folded
            if is_folded and self._heap.known_type(constant) is not target:
                raise ProgramMismatch(f"{describe(obj)} is now also here")
            self._point_within(at, self._place(obj, target))
            return
        if self._heap.type_of_object(constant) is not target:
            raise ProgramMismatch(f"{describe(obj)} is now also here")
        if self._heap.is_shared(constant) and target.written and not variant.shared:
            raise ProgramMismatch(f"{describe(obj)} is now shared among rows")
        self._binding.expect(constant, obj)
        if pinned is None:
            _put_word(self.data, at, address)
        else:
            self._point_within(at, pinned[1])

    def _point_within(self, at: int, offset: int) -> None:
        _put_word(self.data, at, offset)
        self.relative.append(at // WORD)

    def _place(self, obj: Any, target: HeapType) -> int:
        if (found := self.placed.get(id(obj))) is not None:
            if found[2] is not target and not isinstance(obj, str | tuple | frozenset):
                raise ProgramMismatch(f"{describe(obj)} is now in two places")
            if found[2] is target:
                return found[1]
        at = len(self.data) + HEADER
        self.data += bytes(HEADER + self._layout.block_of(target).size_of(obj))
        self.placed[id(obj)] = obj, at, target
        origin = 0
        if kind_of(type(obj)) in (Kind.ARRAY, Kind.INSTANCE, Kind.CONTAINER):
            self._binding.claim(obj)
            if type(obj) is not Vector:
                self.origins.append(obj)
                origin = len(self.origins)
        self._queue.append((obj, at, target, origin))
        return at


class _StaticEncoder(Encoder):
    def _hidden_fields(self, obj: Any) -> dict[Any, Any]:
        return self._heap.hidden_fields(obj)

    def _place(self, obj: Any, target: HeapType) -> int:
        raise ProgramMismatch(f"{describe(obj)} belongs to one env, but is held by what all share")


def check_names(obj: Any, values: dict[Any, Any], target: HeapType) -> None:
    if target.listed and not values.keys() <= target.fields.keys():
        raise ProgramMismatch(f"{describe(obj)} has a new key or attribute")


def _class_in(variant: Any) -> Any:
    if type(variant) is ConstantType:
        return type(variant.value)
    cls = np.ndarray if type(variant) is ArrayType else getattr(variant, "cls", object)
    return vars(cls).get("_stands_for_", cls) if type(variant) is RecordType else cls


def _choice_key(value: Any) -> Hashable:
    return atom_key(value) if kind_of(type(value)) is Kind.ATOM else id(value)


def extent_of(part: Any) -> int:
    return len(part) if type(part) is Vector else part.nbytes


def _wide_bytes(variant: WideType, value: Any) -> bytes | None:
    """None if the value does not have the type."""
    if type(value) is int and signed_bits(value) <= variant.bits:
        bits, valid = value, ALL_BITS
    elif type(value) is LowBits and variant.known is not None and variant.known <= value.count:
        bits, valid = value.bits, value.count
    else:
        return None
    size = WORD * variant.limbs
    limbs = (bits % 2 ** (8 * size)).to_bytes(size, "little")
    return limbs if variant.known is None else limbs + valid.to_bytes(WORD, "little")


def _geometry(variant: ArrayType, array: Any) -> list[int] | None:
    """The numbers that the type leaves open, or None if the array does not have the type."""
    if type(array) is not np.ndarray or array.dtype != variant.dtype:
        return None
    offset = 0 if array.base is None else offset_in_root(array)
    if is_borrowed(array):
        if not variant.target.find().lent or variant.geometry[-1] is not None:
            return None
        offset = array.ctypes.data
    geometry = (*array.shape, *array.strides, offset)
    if geometry == variant.geometry:
        return []
    if len(geometry) != len(variant.geometry):
        return None
    # No element is found by the stride of an axis of length 1, nor any in an empty array.
    unused = (*(False for _ in array.shape), *(n == 1 or not array.size for n in array.shape))
    triples = list(zip(geometry, variant.geometry, (*unused, not array.size), strict=True))
    if not all(known in (None, number) or free for number, known, free in triples):
        return None
    return [number for number, known, _ in triples if known is None]


def memory_of(root: np.ndarray, written: bool) -> bytes:
    base: Any = root.base
    while isinstance(base, memoryview | pickle.PickleBuffer):
        base = memoryview(base).obj
    borrowed = base is not None and type(base) not in (bytes, bytearray, PrivateMap)
    if root.flags.c_contiguous and not (written and borrowed):
        return root.tobytes()
    if not borrowed and root.transpose(np.argsort(root.strides)).flags.f_contiguous:
        return ctypes.string_at(root.ctypes.data, root.nbytes)
    if root.flags.f_contiguous and not written:
        return root.tobytes("F")
    problem = f"{describe(root)} uses the memory of a `{type(root.base).__name__}`"
    raise Refused([Obstacle(None, problem, "keep a copy of it, made with `np.array(...)`")])
